// Every request of a test is a stream of one connection, so a stream's end must not be taken for the connection's.
import { once } from 'node:events'
import http2 from 'node:http2'
import { text } from 'node:stream/consumers'
import { cache, queue, rateLimit as fastifyLimit, respond } from '@spillway/fastify'
import { rateLimit as koaLimit } from '@spillway/koa'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { loopbackCertificate } from '../support/certificate.js'
import { manualClock } from '../support/clock.js'
import { dialectOf } from '../support/dialects.js'
import { fastify, koaVersions } from '../support/frameworks.js'
import { waitUntil } from '../support/wait.js'

const certificate = loopbackCertificate()

async function koaApp(Koa, options, route, tls) {
  const limiter = koaLimit(options)
  const app = new Koa().use(limiter).use(async (ctx) => Object.assign(ctx, await route(ctx.req)))
  const server = tls ? http2.createSecureServer(tls, app.callback()) : http2.createServer(app.callback())
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const close = () => limiter.close().then(() => new Promise((resolve) => server.close(resolve)))
  return { limiter, server, close }
}

async function fastifyApp(Fastify, options, route, tls) {
  const app = Fastify({ http2: true, https: tls })
  await app.register(fastifyLimit, options)
  app.get('/*', async (request, reply) => {
    const { status, body } = await route(request.raw)
    return reply.code(status).send(body)
  })
  await app.listen({ host: '127.0.0.1', port: 0 })
  return { limiter: app.rateLimit, server: app.server, close: () => app.close() }
}

const setups = [
  ...koaVersions.map((koa) => ({ ...koa, build: koaApp })),
  { ...fastify, build: fastifyApp },
].flatMap((setup) => [
  { ...setup, scheme: 'http' },
  { ...setup, scheme: 'https', tls: certificate },
])

const WAIT_OPTIONS = { timeout: 20_000, interval: 5 }

describe.each(setups)('$name over HTTP/2 and $scheme', ({ name, create, build, scheme, tls }) => {
  /** `/fail` answers 500, and `/hang` answers once its stream has closed. */
  async function serve(options) {
    const [started, ended] = [[], []]
    async function route(raw) {
      const body = `answer ${started.push(raw.url)}`
      if (raw.url === '/hang') await once(raw.stream, 'close')
      ended.push(raw.url)
      return { status: raw.url === '/fail' ? 500 : 200, body }
    }
    const warnings = vi.spyOn(process, 'emitWarning')
    const app = await build(create, { rate: '1/min', clock: manualClock(), ...options }, route, tls)
    const session = http2.connect(`${scheme}://127.0.0.1:${app.server.address().port}`, { ca: tls?.cert })
    onTestFinished(async () => {
      session.destroy()
      await app.close()
      const emitted = [...warnings.mock.calls]
      warnings.mockRestore()
      // Node warns of headers that HTTP/2 forbids.
      expect(emitted).toEqual([])
    })

    const open = (path = '/', headers = {}) => session.request({ ':path': path, ...headers })
    async function send(...request) {
      const stream = open(...request)
      const [headers] = await once(stream, 'response')
      return { status: headers[':status'], headers, body: await text(stream) }
    }
    const statusOf = async (...request) => (await send(...request)).status
    const untilWaiting = (count) =>
      waitUntil(() => expect(app.limiter.stats().waiting).toBe(count), WAIT_OPTIONS)
    return { ...app, session, started, ended, open, send, statusOf, untilWaiting }
  }

  const cancel = (stream) => stream.close(http2.constants.NGHTTP2_CANCEL)

  it('rejects with the headers and the problem, by the address of the connection', async () => {
    const app = await serve()
    expect((await app.send()).headers.ratelimit).toBe('"default";a=0;w=60')
    const { status, headers, body } = await app.send()
    expect([status, headers['retry-after'], JSON.parse(body).status]).toEqual([429, '60', 429])
    expect(app.limiter.peek('127.0.0.1').allowed).toBe(false)
  })

  it('tells forwarded clients on one connection apart', async () => {
    const app = await serve({ trustProxy: 1 })
    const from = (chain) => app.statusOf('/', { 'x-forwarded-for': chain })
    expect(await from('203.0.113.1')).toBe(200)
    expect(await from('203.0.113.2')).toBe(200)
    expect(await from('198.51.100.1, 203.0.113.1')).toBe(429)
  })

  it("gives a cancelled stream's place to the next waiter", async () => {
    const app = await serve({ onLimit: queue({ maxWait: '1h' }) })
    await app.send('/first')
    const cancelled = app.open('/cancelled')
    const next = app.statusOf('/next')
    await app.untilWaiting(2)
    cancel(cancelled)
    await app.untilWaiting(1)
    app.limiter.reset('127.0.0.1')
    expect(await next).toBe(200)
    expect(app.started).toEqual(['/first', '/next'])
  })

  it('does not queue a stream that was cancelled while its key was looked up', async () => {
    let isLookingUp = false
    const when = vi.fn(() => true)
    async function key({ req, raw = req }) {
      isLookingUp = raw.url === '/slow'
      if (isLookingUp) await once(raw.stream, 'close')
      return 'alice'
    }
    const app = await serve({ key, onLimit: queue({ maxWait: '1h', when }) })
    await app.send()
    const stream = app.open('/slow')
    await waitUntil(() => expect(isLookingUp).toBe(true), WAIT_OPTIONS)
    cancel(stream)
    await waitUntil(() => expect(when).toHaveBeenCalled(), WAIT_OPTIONS)
    expect(app.limiter.stats().queued).toBe(0)
  })

  it('empties the queue when the connection is lost', async () => {
    const app = await serve({ onLimit: queue({ maxWait: '1h' }) })
    await app.send()
    for (const stream of [app.open(), app.open()]) stream.on('error', () => {})
    await app.untilWaiting(2)
    app.session.destroy()
    await app.untilWaiting(0)
    expect(app.started).toHaveLength(1)
  })

  it('replays a response to its own caller, URL and authority alone', async () => {
    const app = await serve({ onLimit: cache() })
    await app.send()
    expect(await app.send()).toMatchObject({ body: 'answer 1', headers: { 'cache-status': 'spillway;hit' } })
    expect(await app.statusOf('/other')).toBe(429)
    expect(await app.statusOf('/', { cookie: 'user=bob' })).toBe(429)
    expect(await app.statusOf('/', { ':authority': 'other.example' })).toBe(429)
  })

  it('answers with a handler', async () => {
    const app = await serve({ onLimit: respond((...args) => dialectOf(name).send(args, 203, 'simple')) })
    await app.send()
    expect(await app.send()).toMatchObject({ status: 203, body: 'simple' })
  })

  it('refunds by the response', async () => {
    const app = await serve({ refundWhen: 'failure' })
    expect(await app.statusOf('/fail')).toBe(500)
    await waitUntil(() => expect(app.limiter.peek('127.0.0.1').allowed).toBe(true), WAIT_OPTIONS)
    expect([await app.statusOf(), await app.statusOf()]).toEqual([200, 429])
  })

  it('gives a cancelled stream no refund', async () => {
    const app = await serve({ refundWhen: 'success' })
    const stream = app.open('/hang')
    await waitUntil(() => expect(app.started).toHaveLength(1), WAIT_OPTIONS)
    cancel(stream)
    await waitUntil(() => expect(app.ended).toHaveLength(1), WAIT_OPTIONS)
    expect(await app.statusOf()).toBe(429)
  })

  it('answers waiters with 503 at shutdown, and closes', async () => {
    const app = await serve({ onLimit: queue({ maxWait: '1h' }) })
    await app.send()
    const waiter = app.statusOf()
    await app.untilWaiting(1)
    const closed = app.close()
    expect(await waiter).toBe(503)
    app.session.close()
    await closed
  })
})
