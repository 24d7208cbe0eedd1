// What is particular to handlers that take a Request and return a Response, with and without Hono.
import { createServer } from 'node:http'
import { setImmediate } from 'node:timers/promises'
import { cache, pass, queue, rateLimit, respond } from '@spillway/fetch'
import { rateLimit as honoLimit } from '@spillway/hono'
import { HTTPException } from 'hono/http-exception'
import { timeout } from 'hono/timeout'
import { describe, expect, it, vi } from 'vitest'
import { honoVersions } from '../support/frameworks.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'

const rate = '1/day'
const address = () => '192.0.2.1'
const request = (init = {}, path = '/') => new Request(`https://example.com${path}`, init)
const from = (chain) => request({ headers: { 'x-forwarded-for': chain } })
const ok = () => new Response('ok')
const statusesOf = async (serve, requests) =>
  Array.fromAsync(requests, async (each) => (await serve(each)).status)

/** Each makes `{ serve(request), limit }` from options and a handler. */
const styles = [
  {
    name: 'fetch',
    limited(options, handler) {
      const limit = rateLimit({ address, ...options })
      return {
        limit,
        serve: (given) => limit(handler)(given).catch(() => new Response(null, { status: 500 })),
      }
    },
  },
  ...honoVersions.map(({ name, create: Hono }) => ({
    name,
    limited(options, handler) {
      const limit = honoLimit({ address, ...options })
      const app = new Hono().use(limit).all('*', (c) => handler(c.req.raw))
      return { limit, serve: app.onError((_, c) => c.body(null, 500)).fetch }
    },
  })),
]

describe.each(styles)('$name', ({ limited }) => {
  it('adds its headers to an immutable response, and replaces those of a server further on', async () => {
    const upstream = await listen(createServer((_, res) => res.setHeader('ratelimit', 'theirs').end('far')))
    const handler = ({ url }) => (url.endsWith('/far') ? fetch(upstream.url) : Response.redirect(url))
    const { serve } = limited({ rate: '3/min', clock: () => 0 }, handler)
    const [far, moved] = [await serve(request({}, '/far')), await serve(request())]
    expect([await far.text(), far.headers.get('ratelimit')]).toEqual(['far', '"default";a=2;w=40'])
    expect([moved.status, moved.headers.get('location')]).toEqual([302, 'https://example.com/'])
    expect(moved.headers.get('ratelimit')).toBe('"default";a=1;w=20')
  })

  it('leaves a network error as it is', async () => {
    const { serve } = limited({ onLimit: cache() }, () => Response.error())
    expect((await serve(request())).type).toBe('error')
  })

  it('reads a stream no sooner than its client, and passes a cancellation on', async () => {
    const source = { pull: vi.fn((controller) => controller.enqueue(new Uint8Array(1))), cancel: vi.fn() }
    const handler = () => new Response(new ReadableStream(source, { highWaterMark: 0 }))
    const { serve } = limited({ rate, onLimit: cache() }, handler)
    const reader = (await serve(request())).body.getReader()
    await reader.read()
    await setImmediate()
    expect(source.pull).toHaveBeenCalledOnce()
    await reader.cancel('enough')
    expect(source.cancel).toHaveBeenCalledWith('enough')
    expect((await serve(request())).status).toBe(429)
  })

  it('replays no stream that failed', async () => {
    const pull = (controller) => controller.error(new Error('Broken'))
    const { serve } = limited({ rate, onLimit: cache() }, () => new Response(new ReadableStream({ pull })))
    await expect((await serve(request())).text()).rejects.toThrow('Broken')
    expect((await serve(request())).status).toBe(429)
  })

  it('counts a thrown error as a failure, and refunds before it returns', async () => {
    const { serve } = limited({ rate, refundWhen: 'failure' }, () => Promise.reject(new Error('Broken')))
    expect(await statusesOf(serve, [request(), request()])).toEqual([500, 500])
  })

  it('refunds nothing to a client that has left', async () => {
    const controller = new AbortController()
    const handler = () => (controller.abort(), new Response(null, { status: 401 }))
    const { serve } = limited({ rate, refundWhen: 'failure' }, handler)
    expect(await statusesOf(serve, [request({ signal: controller.signal }), request()])).toEqual([401, 429])
  })

  it('drops a waiter whose client leaves', async () => {
    const handler = vi.fn(ok)
    const { serve, limit } = limited(
      { rate: '1/h', initial: 0, onLimit: queue({ maxWait: '1 day' }) },
      handler,
    )
    const controller = new AbortController()
    const [leaving, staying] = [serve(request({ signal: controller.signal })), serve(request())]
    controller.abort()
    expect([(await leaving).status, limit.stats().waiting]).toEqual([499, 1])
    limit.update({ rate: 'unlimited' })
    expect((await staying).status).toBe(200)
    expect(handler).toHaveBeenCalledOnce()
  })

  it('counts proxies where there is no connection, and fails a request that came through none', async () => {
    const { serve } = limited({ rate, address: undefined, trustProxy: 1 }, ok)
    const requests = [...['1.1.1.1, 192.0.2.1', '2.2.2.2, 192.0.2.1', '192.0.2.2'].map(from), request()]
    expect(await statusesOf(serve, requests)).toEqual([200, 429, 200, 500])
  })

  it('holds a slot until the body has been read, cancelled or left', async () => {
    // A byte stream, as the body of an upstream's response is.
    const { serve, limit } = limited({ concurrent: 3 }, () => new Response(new Blob(['ok']).stream()))
    const controller = new AbortController()
    const [read, cancelled] = await Promise.all(
      [request(), request(), request({ signal: controller.signal })].map((each) => serve(each)),
    )
    expect(limit.stats().slotsInUse).toBe(3)
    await Promise.all([read.text(), cancelled.body.cancel(), controller.abort()])
    await serve(request({ method: 'HEAD' }))
    await vi.waitFor(() => expect(limit.stats().slotsInUse).toBe(0))
  })

  it('does not warn of proxies where the address function has seen through them', async () => {
    const warnings = captureWarnings()
    const { serve } = limited({}, ok)
    await statusesOf(serve, [
      from('198.51.100.1, 192.0.2.1'),
      request({ headers: { 'x-real-ip': '192.0.2.1' } }),
    ])
    expect(warnings()).toEqual([])
  })
})

describe('spillway/fetch', () => {
  it.each([
    {},
    { trustProxy: false },
    { trustProxy: ['10.0.0.0/8'] },
    { trustProxy: { header: 'x-real-ip', from: '10.0.0.1' } },
    { key: 'global', skip: ['10.0.0.1'] },
    { limits: [{ name: 'a', key: 'global' }, { name: 'b' }] },
  ])('throws at set-up where %j can never have an address', (options) => {
    expect(() => rateLimit(options)).toThrow(expect.objectContaining({ code: 'SPILLWAY_NO_ADDRESS' }))
  })

  it('needs no address for a request that has its key', async () => {
    const serve = rateLimit({ key: { header: 'x-api-key' } })(ok)
    expect((await serve(request({ headers: { 'x-api-key': 'a' } }))).status).toBe(200)
    await expect(serve(from('192.0.2.1'))).rejects.toMatchObject({ code: 'SPILLWAY_NO_ADDRESS' })
  })

  it('passes further arguments to the address function and the handler', async () => {
    const serve = rateLimit({ rate, address: (_, { peer }) => peer })((_, { peer }) => new Response(peer))
    const answers = await Promise.all(['192.0.2.1', '192.0.2.2'].map((peer) => serve(request(), { peer })))
    expect(await Promise.all(answers.map((answer) => answer.text()))).toEqual(['192.0.2.1', '192.0.2.2'])
  })

  it('charges a Request again when it is served again', async () => {
    const limit = rateLimit({ rate: '2/day', address })
    const same = request()
    expect(await statusesOf(limit(limit(ok)), [same, same, same])).toEqual([200, 200, 429])
  })

  it('returns what is no response as it is, and adds its headers to one that is thrown', async () => {
    const limit = rateLimit({ address })
    expect(await limit(() => {})(request())).toBeUndefined()
    const thrown = await limit(() => Promise.reject(Response.redirect('https://example.com')))(
      request(),
    ).catch((e) => e)
    expect(thrown.headers.has('ratelimit')).toBe(true)
  })

  it('runs no route when respond gives no response', async () => {
    const limit = rateLimit({ rate, capacity: 0, address, onLimit: respond(() => {}) })
    await expect(limit.check(request())).rejects.toThrow('must return a Response')
  })

  describe('check', () => {
    it('gives the headers and the decision, and a response on a refusal', async () => {
      const limit = rateLimit({ rate: '1/min', address, clock: () => 0 })
      const [first, second] = [await limit.check(request()), await limit.check(request())]
      expect(first).toMatchObject({ response: undefined, decision: { allowed: true } })
      expect(first.headers.get('ratelimit')).toBe('"default";a=0;w=60')
      expect([second.response.status, second.headers.get('retry-after')]).toEqual([429, '60'])
    })

    it('lets pass() through, with its refusal', async () => {
      const limit = rateLimit({ rate, capacity: 0, address, onLimit: pass() })
      expect(await limit.check(request())).toMatchObject({
        response: undefined,
        decision: { allowed: false },
      })
    })

    it.each([{ onLimit: cache() }, { refundWhen: 'failure' }, { concurrent: 1 }])(
      'refuses %o, which needs the response',
      async (options) => {
        await expect(rateLimit({ address, ...options }).check(request())).rejects.toThrow(
          'never sees your response',
        )
      },
    )
  })
})

describe.each(honoVersions)('$name', ({ create: Hono }) => {
  it.each([
    ['Bun', { requestIP: () => ({ address: '192.0.2.7' }) }],
    ['Bun, beside other bindings', { server: { requestIP: () => ({ address: '192.0.2.7' }) } }],
    ['Deno', { remoteAddr: { hostname: '192.0.2.7' } }],
  ])('reads the address from what %s passes', async (_, env) => {
    const app = new Hono().use(honoLimit()).get('/', (c) => c.text(c.get('rateLimit').limits[0].key))
    expect(await (await app.request('/', {}, env)).text()).toBe('192.0.2.7')
  })

  it('has an error for a runtime that passes none', async () => {
    const app = new Hono().use(honoLimit()).onError(({ code }, c) => c.text(code, 500))
    expect(await (await app.request('/')).text()).toBe('SPILLWAY_NO_ADDRESS')
  })

  it('finds the route from app-wide middleware', async () => {
    const limit = honoLimit({ key: 'route' })
    const keys = []
    limit.on('decision', ({ limits }) => keys.push(limits[0].key))
    const app = new Hono().use(limit, (_, next) => next())
    app.get('/users/:id', ok).all('/any', ok)
    for (const path of ['/users/7', '/any', '/missing']) await app.request(path)
    expect(keys).toEqual(['GET /users/:id', 'GET /any', 'GET (not found)'])
  })

  it("keeps earlier middleware's headers on a refusal, but not its caching", async () => {
    const app = new Hono().use((c, next) => {
      c.header('x-request-id', '7')
      c.header('cache-control', 'public, max-age=60')
      return next()
    })
    const { headers } = await app.use(honoLimit({ rate, capacity: 0, address })).request('/')
    expect([headers.get('x-request-id'), headers.get('cache-control')]).toEqual(['7', 'no-store'])
  })

  it('neither runs nor charges a waiter that has timed out', async () => {
    const limit = honoLimit({ rate: '1/50ms', initial: 0, address, onLimit: queue() })
    const handler = vi.fn(ok)
    const app = new Hono().use(timeout(1, new HTTPException(504)), limit).get('/', handler)
    expect((await app.onError((_, c) => c.body(null, 504)).request('/')).status).toBe(504)
    await vi.waitFor(() => expect(limit.stats().waiting).toBe(0))
    expect(handler).not.toHaveBeenCalled()
    expect(limit.peek('192.0.2.1').remaining).toBe(1)
  })
})

it('rejects, and does not throw, when the address function fails', async () => {
  const limit = rateLimit({ address: () => JSON.parse('') })
  await expect(limit(ok)(request())).rejects.toThrow(SyntaxError)
})
