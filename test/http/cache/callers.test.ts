// A response must never reach anyone but the caller it was made for.
import { cache, pass } from '@spillway/core/adapter'
import { describe, expect, it } from 'vitest'
import { forwardedFor, withHeader } from '../../support/client.js'
import { loopbackCertificate } from '../../support/certificate.js'
import { frameworks } from '../../support/frameworks.js'
import { asUser, userOf } from '../../support/options.js'
import { cached, familyOf, numbered, outcomes, PUBLIC, sending, serveNative } from './apps.js'

const [alice, bob] = ['alice', 'bob'].map(asUser)
const ONLY_THE_FIRST = ['answer 1', 429, 'answer 1']
const withHeaders = (headers) => numbered(() => ({ headers }))

describe.each(frameworks)('$name', (framework) => {
  const { serve } = framework
  const family = familyOf(framework)

  it('gives a neighbour neither the body nor the cookie', async () => {
    const app = await serve(cached({ shared: true }), withHeaders({ ...PUBLIC, 'set-cookie': 'id=alice' }))
    const [, ...later] = await app.sendAll([alice, bob, alice])
    expect(later.map(({ status, headers }) => [status, headers['set-cookie']])).toEqual([
      [429, undefined],
      [429, undefined],
    ])
  })

  it.each(['authorization', 'cookie', 'x-api-key', 'x-anything', 'baggage', 'host', 'x-forwarded-host'])(
    'tells callers apart by %s',
    async (name) => {
      const app = await serve(cached(), numbered())
      const [a, b] = ['a', 'b'].map(withHeader(name))
      expect(await outcomes(app, [a, b, a, {}])).toEqual([...ONLY_THE_FIRST, 429])
    },
  )

  it('counts credentials that middleware has removed', async () => {
    const before = (_request, raw) => delete raw.headers['x-user']
    const app = await serve(cached(), { ...numbered(), before })
    expect(await outcomes(app, [alice, bob, alice])).toEqual(ONLY_THE_FIRST)
  })

  it('counts a repeated header that Node drops', async () => {
    const app = await serve(cached())
    const send = (last) => app.sendRaw('GET / HTTP/1.1', ['Authorization: app', `Authorization: ${last}`])
    expect([await send('a'), await send('b'), await send('a')]).toEqual([200, 429, 200])
  })

  it('tells apart addresses that share an IPv6 subnet and its bucket', async () => {
    const app = await serve(cached(), { ...numbered(), trust: 'loopback' })
    const requests = ['2001:db8::1', '2001:db8::2', '2001:db8::1'].map(forwardedFor)
    expect(await outcomes(app, requests)).toEqual(ONLY_THE_FIRST)
  })

  it('tells apart keys, even those made from an ignored header', async () => {
    const limits = [
      { name: 'all', key: 'global', rate: '1/day' },
      { name: 'user', key: userOf, rate: '9/day' },
    ]
    const app = await serve({ limits, onLimit: cache({ ignoreHeaders: 'x-user' }) }, numbered())
    expect(await outcomes(app, [alice, bob, alice])).toEqual(ONLY_THE_FIRST)
  })

  // A fetch handler cannot see the connection.
  if (family !== 'fetch')
    it('tells apart client certificates', async () => {
      const [server, first, second] = ['server', 'alice', 'bob'].map(loopbackCertificate)
      const app = await serveNative(framework, cached(), {
        tls: { ...server, requestCert: true, rejectUnauthorized: false },
        route: sending(framework, (raw) => raw.socket.getPeerCertificate().subject.CN),
      })
      const seen = []
      for (const client of [first, second, {}, first])
        seen.push(await app.get({ ...client, ca: server.cert }))
      expect(seen.map(({ status }) => status)).toEqual([200, 429, 429, 200])
      expect(seen[3].text).toBe('alice')
    })

  it.each([
    'traceparent',
    'x-request-id',
    'x-appgw-trace-id',
    'x-arr-log-id',
    'x-vercel-proxy-signature',
    'x-railway-request-id',
    'if-none-match',
    'x-nonce',
  ])('ignores %s', async (name) => {
    const app = await serve(cached({ ignoreHeaders: ['X-Nonce'] }), numbered())
    expect(await outcomes(app, ['a', 'b'].map(withHeader(name)))).toEqual(['answer 1', 'answer 1'])
  })

  it.each([
    [false, 'public', 429],
    [true, 'max-age=60', 429],
    [true, 'private', 429],
    [true, 'public, private', 429],
    [true, 'public, private="x-user"', 429],
    [true, 'community="public"', 429],
    [true, 'public, max-age=0', 429],
    [true, 'Public', 'answer 1'],
  ])('with shared: %s and Cache-Control: %s, gives another caller %s', async (shared, control, expected) => {
    const app = await serve(cached({ shared }), withHeaders({ 'cache-control': control }))
    expect(await outcomes(app, [alice, bob, alice])).toEqual(['answer 1', expected, 'answer 1'])
  })

  it.each(['host', 'x-forwarded-host', 'x-forwarded-proto'])('shares nothing across %s', async (name) => {
    const app = await serve(cached({ shared: true }), withHeaders(PUBLIC))
    expect(await outcomes(app, ['a', 'b', 'a'].map(withHeader(name)))).toEqual(ONLY_THE_FIRST)
  })

  it.each(['', 'x'.repeat(3000)])('tells apart URLs (%#)', async (padding) => {
    const app = await serve(cached({ shared: true }), withHeaders(PUBLIC))
    const paths = ['a', 'b', 'a'].map((user) => `/?${padding}user=${user}`)
    expect(await outcomes(app, paths)).toEqual(ONLY_THE_FIRST)
  })

  it('honours Vary on an ignored header', async () => {
    const app = await serve(cached(), withHeaders({ vary: 'X-Request-Id' }))
    expect(await outcomes(app, ['a', 'b', 'a'].map(withHeader('x-request-id')))).toEqual(ONLY_THE_FIRST)
    expect(app.limiter.stats().cacheMisses.vary).toBe(1)
  })

  it('keeps each variant of a shared response', async () => {
    const app = await serve(cached({ shared: true }, 2), withHeaders({ ...PUBLIC, vary: 'X-User' }))
    const seen = await outcomes(app, [alice, bob, alice, bob, asUser('carol'), {}])
    expect(seen).toEqual(['answer 1', 'answer 2', 'answer 1', 'answer 2', 429, 429])
  })

  it('honours Vary on a header that middleware derives', async () => {
    const before = (_request, raw) => (raw.headers['x-tenant'] = raw.headers['x-user'])
    const app = await serve(cached({ shared: true }), {
      ...withHeaders({ ...PUBLIC, vary: 'x-tenant' }),
      before,
    })
    expect(await outcomes(app, [alice, bob, alice])).toEqual(ONLY_THE_FIRST)
  })

  /** Middleware that calls `change(set, rawRequest)` on the way in, or at the last moment on the way out. */
  const middleware = (moment, change) => (app) => {
    if (family === 'Fastify') {
      return app.addHook(moment === 'early' ? 'onRequest' : 'onSend', async (request, reply) => {
        change((name, value) => reply.header(name, value), request.raw)
      })
    }
    if (family === 'Hono') {
      return app.use(async (c, next) => {
        const apply = () => change((name, value) => c.res.headers.append(name, value), c.env.incoming)
        if (moment === 'early') apply()
        await next()
        if (moment === 'late') apply()
      })
    }
    if (family === 'fetch') {
      const around = (handler) => async (request, env) => {
        const response = await handler(request, env)
        change((name, value) => response.headers.append(name, value), env.incoming)
        return response
      }
      return app.use(around)
    }
    const apply = (req, res) => change((name, value) => res.appendHeader(name, value), req)
    if (family === 'Koa') {
      return app.use(async ({ req, res }, next) => {
        if (moment === 'early') apply(req, res)
        await next()
        if (moment === 'late' && !res.headersSent) apply(req, res)
      })
    }
    app.use((req, res, next) => {
      const { writeHead } = res
      if (moment === 'early') apply(req, res)
      else res.writeHead = (...args) => (apply(req, res), writeHead.apply(res, args))
      next()
    })
  }
  const servePublic = (outer, headers = {}) =>
    serveNative(framework, cached({ shared: true }), {
      outer,
      route: sending(framework, () => 'news', { ...PUBLIC, ...headers }),
    })

  it.each([
    ['set-cookie', 'id=alice'],
    ['cache-control', 'no-store'],
    ['cache-control', 'private'],
    ['vary', 'x-user'],
  ])('heeds %s: %s added late by outer middleware', async (name, value) => {
    const app = await servePublic(
      middleware('late', (set, raw) => userOf(raw) === 'alice' && set(name, value)),
    )
    expect((await app.get(alice)).status).toBe(200)
    expect((await app.get(bob)).status).toBe(429)
  })

  it.each(['early', 'late'])(
    'does not share a header that middleware set %s for one user',
    async (moment) => {
      const outer = middleware(moment, (set, raw) => userOf(raw) && set('x-csrf-token', userOf(raw)))
      const app = await servePublic(outer, { 'x-frame-options': 'DENY' })
      await app.get(alice)
      const stranger = await app.get()
      expect(stranger).toMatchObject({ text: 'news', headers: { ...PUBLIC, 'x-frame-options': 'DENY' } })
      expect(JSON.stringify([stranger.headers, (await app.get(bob)).headers])).not.toContain('alice')
      expect((await app.get(alice)).headers['x-csrf-token']).toBe('alice')
    },
  )

  if (family === 'Express') {
    it('keeps what middleware appends to a list of values out of the entry', async () => {
      const outer = middleware('late', (set, raw) => set('content-language', userOf(raw)))
      const app = await servePublic(outer, { 'content-language': ['en', 'fr'] })
      for (const user of ['alice', 'bob', 'carol'])
        expect((await app.get(asUser(user))).headers['content-language']).toBe(`en, fr, ${user}`)
    })
  }

  it('keeps callers apart when stacked limiters share one cache', async () => {
    const onLimit = cache()
    const limits = [
      { rate: '3/day', onLimit },
      { rate: '1/day', onLimit },
    ]
    const app = await serve(limits, numbered())
    expect(await outcomes(app, [alice, bob, alice, bob, alice])).toEqual([...ONLY_THE_FIRST, 429, 'answer 1'])
  })

  it('does not record what a later limiter degraded', async () => {
    const app = await serve([cached({}, 2), { name: 'inner', rate: '1/day', onLimit: pass() }], numbered())
    expect(await outcomes(app, 3)).toEqual(['answer 1', 'answer 2', 'answer 1'])
  })
})
