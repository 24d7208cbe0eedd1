// Apps with the frameworks' own middleware on either side of a limiter, and a client that decodes nothing.
import { once } from 'node:events'
import http from 'node:http'
import http2 from 'node:http2'
import https from 'node:https'
import { buffer } from 'node:stream/consumers'
import { Readable } from 'node:stream'
import { Controller, Get, Req, Res, Sse } from '@nestjs/common'
import { cache } from '@spillway/core/adapter'
import { rateLimit as expressLimit } from '@spillway/express'
import { rateLimit as fastifyLimit } from '@spillway/fastify'
import { rateLimit as fetchLimit } from '@spillway/fetch'
import { rateLimit as honoLimit } from '@spillway/hono'
import { rateLimit as koaLimit } from '@spillway/koa'
import { SpillwayModule } from '@spillway/nest'
import { rateLimit as nodeLimit } from '@spillway/node'
import { onTestFinished } from 'vitest'
import { manualClock } from '../../support/clock.js'
import { address, fetchListener } from '../../support/frameworks/fetch.js'
import { createNestApp, decorate, serverOf } from '../../support/frameworks/nest.js'

/** Admits `capacity` requests from an address, then falls back to the cache. */
export const cached = (options = {}, capacity = 1) => ({ rate: '1/day', capacity, onLimit: cache(options) })

export const PUBLIC = { 'cache-control': 'public, max-age=60' }

/** A `serve` setup whose every answer is different: "answer 1", "answer 2"… */
export function numbered(responseTo = () => ({}), lines = ['GET /']) {
  let count = 0
  const handler = (request) => ({ body: `answer ${++count}`, ...responseTo(request, count) })
  return { routes: Object.fromEntries(lines.map((line) => [line, { handler }])) }
}

/** The body of each 200, and the status of any other response. */
export const outcomes = async (app, requests) =>
  (await app.sendAll(requests)).map(({ status, text }) => (status === 200 ? text : status))

/** Whose middleware and routes a framework takes. */
export const familyOf = ({ name }) => name.replace('Nest on ', '').split(' ')[0]

function serverFor(listener, { tls, h2 }) {
  if (h2) return http2.createServer(listener)
  return tls ? https.createServer(tls, listener) : http.createServer(listener)
}

function stackOf(limiter, { outer, inner }) {
  const stack = []
  const app = { use: (middleware) => stack.push(middleware) }
  outer?.(app)
  app.use(limiter)
  inner?.(app)
  return stack
}

function responseWith(body, headers) {
  if (body.pipe)
    return new Response(Readable.toWeb(Readable.from(body, { objectMode: false })), {
      headers,
    })
  return typeof body === 'string' || Buffer.isBuffer(body)
    ? new Response(body, { headers })
    : Response.json(body, { headers })
}

const builders = {
  Express(express, limit, { outer, inner, route, ...transport }) {
    const app = express().set('env', 'test')
    outer?.(app)
    app.use(expressLimit(limit))
    inner?.(app)
    return serverFor(app.get('/', route), transport)
  },
  Koa(Koa, limit, { outer, inner, route, ...transport }) {
    const app = Object.assign(new Koa(), { silent: true })
    outer?.(app)
    app.use(koaLimit(limit))
    inner?.(app)
    return serverFor(app.use(route).callback(), transport)
  },
  async Fastify(Fastify, limit, { outer, inner, route, tls, h2 }) {
    const app = Fastify({ https: tls, http2: h2 })
    await outer?.(app)
    await app.register(fastifyLimit, limit)
    await inner?.(app)
    await app.get('/', route).ready()
    return app.server
  },
  Hono(Hono, limit, { outer, inner, route, ...transport }) {
    const app = new Hono()
    outer?.(app)
    app.use(honoLimit(limit))
    inner?.(app)
    return serverFor(fetchListener(app.get('/', route).fetch), transport)
  },
  /** A guard runs after all middleware. */
  async Nest(Adapter, limit, { outer, inner, route, tls, h2, isSse }) {
    class Routes {
      answer(req, res) {
        return route(req, res)
      }
    }
    Controller()(Routes)
    Req()(Routes.prototype, 'answer', 0)
    Res()(Routes.prototype, 'answer', 1)
    decorate(Routes, 'answer', isSse ? Sse() : Get())
    const platform =
      Adapter.name === 'FastifyAdapter' ? new Adapter({ https: tls, http2: h2 }) : new Adapter()
    for (const mount of [outer, inner]) await mount?.(platform.getInstance())
    const metadata = { imports: [SpillwayModule.forRoot(limit)], controllers: [Routes] }
    return serverOf(await createNestApp(platform, metadata, { httpsOptions: tls, bodyParser: false }))
  },
  'node:http'(_, limit, { route, ...setup }) {
    const stack = stackOf(nodeLimit(limit), setup)
    const run = (at, req, res) => (stack[at] ?? route)(req, res, () => run(at + 1, req, res))
    return serverFor((req, res) => run(0, req, res), setup)
  },
  fetch(_, limit, { route, ...setup }) {
    const stack = stackOf(fetchLimit({ address, ...limit }), setup)
    return serverFor(fetchListener(stack.reduceRight((handler, wrap) => wrap(handler), route)), setup)
  },
}

/** Routes that send whatever `bodyOf(rawRequest, rawResponse)` returns, in each framework's usual way. */
export const sending = (framework, bodyOf, headers = {}) =>
  ({
    Express(req, res) {
      const body = bodyOf(req, res.set(headers))
      if (body.pipe) body.on('error', () => res.destroy()).pipe(res)
      else res.send(body)
    },
    Koa(ctx) {
      ctx.set(headers)
      ctx.body = bodyOf(ctx.req, ctx.res)
    },
    Fastify: (request, reply) => reply.headers(headers).send(bodyOf(request.raw, reply.raw)),
    Hono: ({ env }) => responseWith(bodyOf(env.incoming, env.outgoing), headers),
    fetch: (_, env) => responseWith(bodyOf(env.incoming, env.outgoing), headers),
    'node:http'(req, res) {
      const body = bodyOf(req, res)
      for (const [name, value] of Object.entries({ 'content-type': 'application/json', ...headers }))
        res.setHeader(name, value)
      if (body.pipe) body.pipe(res)
      else res.end(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body))
    },
  })[familyOf(framework)]

/** Holds back `route` for the request that `hangUp(app)` sends, until the server has seen its client leave. */
export function afterHangUp(route) {
  let leaving
  const answered = Promise.withResolvers()
  return {
    async route(...args) {
      const client = leaving
      leaving = undefined
      if (client === undefined) return route(...args)
      const [first, second] = args
      const response = first.env?.outgoing ?? second.outgoing ?? first.res ?? second.raw ?? second
      client.abort()
      await once(response.stream ?? response, 'close')
      setImmediate(answered.resolve)
      return route(...args)
    },
    async hangUp(app, options) {
      leaving = new AbortController()
      await app.open({ ...options, signal: leaving.signal }).catch(() => {})
      await answered.promise
    },
  }
}

/** `outer(app)` and `inner(app)` mount middleware before and after the limiter; `route` answers `GET /`. */
export async function serveNative(framework, limit, setup) {
  const build = builders[framework.name.split(' ')[0]]
  const server = await build(framework.create, { clock: manualClock(), ...limit }, setup)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const target = { host: '127.0.0.1', port: server.address().port, agent: false }
  const session = setup.h2 ? http2.connect(`http://127.0.0.1:${target.port}`) : undefined
  onTestFinished(async () => {
    session?.destroy()
    server.closeAllConnections?.()
    await new Promise((resolve) => server.close(resolve))
  })

  /** Resolves as soon as the head has arrived. */
  async function open({ body, ...options } = {}) {
    if (session) {
      const { method = 'GET', signal } = options
      const head = { ':path': '/', ':method': method, ...options.headers }
      const stream = session.request(head, { endStream: !body, signal })
      if (body) stream.end(body)
      const [headers] = await once(stream, 'response')
      return { status: headers[':status'], headers, stream }
    }
    const request = (setup.tls ? https : http).request({ ...target, ...options }).end(body)
    const [stream] = await once(request, 'response')
    return { status: stream.statusCode, headers: stream.headers, stream }
  }

  async function get(options) {
    const { stream, ...head } = await open(options)
    const bytes = await buffer(stream)
    return { ...head, bytes, text: bytes.toString() }
  }
  return { open, get }
}
