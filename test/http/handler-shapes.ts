// Handlers of each shape, in each framework's usual way. `work` runs until the test ends it, or `signal` aborts.
import { once } from 'node:events'
import { finished, pipeline, promises, Readable } from 'node:stream'
import { streamSSE } from 'hono/streaming'
import { concat, defer, finalize, from, interval, map, Observable, of, Subject } from 'rxjs'

const encode = (text) => new TextEncoder().encode(text)

async function* generateParts(work) {
  yield encode('first')
  await work.run()
  yield encode('last')
}

/** A source that works until it is destroyed or the work ends. */
function createSource(work) {
  const controller = new AbortController()
  const source = new Readable({ read() {}, destroy: (error, done) => (controller.abort(), done(error)) })
  source.push('first')
  work.run(controller.signal).then(() => source.push(null), ignoreError)
  return source
}

function createDisconnectSignal(res) {
  const controller = new AbortController()
  if (res.closed) controller.abort()
  res.on('close', () => controller.abort())
  return controller.signal
}

/** `pipeline` throws if the response has closed, and the app then ends the response. */
function sendStream(source, res) {
  try {
    pipeline(source, res, ignoreError)
  } catch {
    source.destroy()
    res.destroy()
  }
}

function ignoreError() {}

/** Handlers of `(req, res)`, Node's own objects. Each returns what such a handler would. */
const NODE_SHAPES = {
  buffered: async (work, _req, res) => void res.end(await work.run()),
  'buffered, in a callback': (work, _req, res) => void work.run().then((text) => res.end(text)),
  async 'written in parts'(work, _req, res) {
    res.write('first')
    res.end(await work.run())
  },
  'written in parts, in callbacks'(work, _req, res) {
    res.flushHeaders()
    setTimeout(() => res.write('second'), 10)
    void work.run().then((text) => res.end(text))
  },
  piped(work, _req, res) {
    const source = createSource(work)
    finished(source.pipe(res), () => source.destroy())
  },
  'in a pipeline': (work, _req, res) => sendStream(createSource(work), res),
  'in a pipeline from a generator': (work, _req, res) => sendStream(Readable.from(generateParts(work)), res),
  async 'in a pipeline after the work'(work, _req, res) {
    await promises.pipeline(Readable.from([await work.run()]), res).catch(ignoreError)
  },
  'an event stream'(work, _req, res) {
    res.write('data: first\n\n')
    work.run(createDisconnectSignal(res)).then(() => res.end(), ignoreError)
  },
  'a long poll': (work, _req, res) =>
    void work.run(createDisconnectSignal(res)).then((text) => res.end(text), ignoreError),
  async 'cancelled by a signal'(work, req, res) {
    await work.run(req.signal).then((text) => res.end(text), ignoreError)
  },
  async 'returning without an answer'(work, req, res) {
    const text = await work.run()
    if (!req.socket.destroyed) res.end(text)
  },
}

/** Handlers of a `Request`, which return a `Response`. */
const FETCH_SHAPES = {
  buffered: async (work) => new Response(await work.run()),
  'written in parts'(work) {
    async function start(controller) {
      controller.enqueue(encode('first'))
      controller.enqueue(encode(await work.run()))
      controller.close()
    }
    return new Response(new ReadableStream({ start }))
  },
  'written in parts, in callbacks'(work) {
    function start(controller) {
      controller.enqueue(encode('first'))
      work
        .run()
        .then(() => controller.close())
        .catch(ignoreError)
    }
    return new Response(new ReadableStream({ start }))
  },
  piped: (work) => new Response(Readable.toWeb(createSource(work))),
  'piped from a generator': (work) => new Response(ReadableStream.from(generateParts(work))),
  'an event stream'(work) {
    const aborter = new AbortController()
    function start(controller) {
      controller.enqueue(encode('data: first\n\n'))
      work.run(aborter.signal).then(() => controller.close(), ignoreError)
    }
    return new Response(new ReadableStream({ start, cancel: () => aborter.abort() }))
  },
  'an event stream that stops by a signal'(work, { signal }) {
    function start(controller) {
      controller.enqueue(encode('data: first\n\n'))
      work.run(signal).then(() => controller.close(), ignoreError)
    }
    return new Response(new ReadableStream({ start }))
  },
  'a long poll, cancelled by a signal': async (work, { signal }) => new Response(await work.run(signal)),
}

const mapShapes = (shapes, adapt) =>
  Object.fromEntries(Object.entries(shapes).map(([name, shape]) => [name, (work) => adapt(shape, work)]))

const thrown = (work) => async () => {
  throw new Error(await work.run())
}

/** For each family, `(work) => route` by the shape's name. */
export const SHAPES = {
  'node:http': mapShapes(NODE_SHAPES, (shape, work) => (req, res) => shape(work, req, res)),
  Express: mapShapes(NODE_SHAPES, (shape, work) => (req, res) => shape(work, req, res)),
  Koa: {
    ...mapShapes(NODE_SHAPES, (shape, work) => (ctx) => {
      ctx.respond = false
      ctx.status = 200
      return shape(work, ctx.req, ctx.res)
    }),
    'a body': (work) => async (ctx) => void (ctx.body = await work.run()),
    'a stream body': (work) => (ctx) => void (ctx.body = Readable.from(generateParts(work))),
    thrown,
  },
  Fastify: {
    ...mapShapes(
      NODE_SHAPES,
      (shape, work) => (request, reply) => shape(work, request.raw, reply.hijack().raw),
    ),
    'a stream body': (work) => (_, reply) => reply.send(Readable.from(generateParts(work))),
    'returning its reply': (work) => async (_, reply) => {
      void work.run().then((text) => reply.send(text))
      return reply
    },
    thrown,
  },
  Hono: {
    ...mapShapes(FETCH_SHAPES, (shape, work) => (c) => shape(work, c.req.raw)),
    thrown,
  },
  fetch: { ...mapShapes(FETCH_SHAPES, (shape, work) => (request) => shape(work, request)), thrown },
}

/** For one version of a framework. Express 4 ignores a rejection, and `hono/streaming` is that of Hono 5. */
export const VERSION_SHAPES = {
  'Express 5': { thrown },
  'Nest on Express': { thrown },
  'Hono 5': {
    streamSSE: (work) => (c) =>
      streamSSE(c, async (stream) => {
        await stream.writeSSE({ data: 'first' })
        await stream.writeSSE({ data: await work.run() })
      }),
    'streamSSE with onAbort': (work) => (c) =>
      streamSSE(c, async (stream) => {
        const controller = new AbortController()
        stream.onAbort(() => controller.abort())
        await work.run(controller.signal).catch(() => new Promise(ignoreError))
      }),
  },
}

/** Nest's `@Sse` handlers, of `work`. */
export const OBSERVABLE_SHAPES = {
  'a promise': (work) =>
    concat(
      of('first'),
      defer(() => work.run()),
    ),
  'a generator': (work) => from(generateParts(work)).pipe(map(String)),
  'a producer without a teardown': (work) =>
    new Observable((subscriber) => {
      subscriber.next('first')
      void work.run().then(() => subscriber.complete())
    }),
  'a producer with a teardown': (work) =>
    new Observable((subscriber) => {
      void work.run().then(() => subscriber.complete())
      return work.end
    }),
  'an interval': (work) => (void work.run(), interval(5).pipe(map(String), finalize(work.end))),
  'a subject': (work) => (void work.run(), new Subject().pipe(finalize(work.end))),
  'an asynchronous setup': async (work) => of(await work.run()),
}

/** One request's work, which the test ends. */
export function createWork() {
  const ended = new EventTarget()
  const work = {
    state: 'new',
    end: () => void ended.dispatchEvent(new Event('end')),
    async run(signal) {
      work.state = 'running'
      await once(ended, 'end', { signal }).finally(() => (work.state = 'ended'))
      return 'last'
    },
  }
  return work
}
