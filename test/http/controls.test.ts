import { createLimiter, memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { forwardedFor, withHeader } from '../support/client.js'
import { policies } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'

const rate = '2/min'
const limits = [
  { name: 'user', key: userOf, rate },
  { name: 'all', key: 'global', rate: '10/min' },
]

describe.each(frameworks)('$name', ({ serve, hasRoutes }) => {
  it('puts the decision on the request', async () => {
    const app = await serve({ rate })
    await app.send()
    const figures = { allowed: true, remaining: 1, retryAfterMs: 0, resetMs: 30_000 }
    expect(JSON.parse(JSON.stringify(app.handled))).toEqual([
      { ...figures, limits: [{ name: 'default', key: '127.0.0.1', capacity: 2, shadow: false, ...figures }] },
    ])
  })

  describe('peek and reset', () => {
    it.each([
      ['an address', 'ip', forwardedFor('203.0.113.7'), '203.0.113.7'],
      ['another spelling of it', 'ip', forwardedFor('203.0.113.7'), '::ffff:203.0.113.7'],
      ['an IPv6 neighbour', 'ip', forwardedFor('2001:db8::1'), '2001:db8:0:1::2'],
      ["a header's value", { header: 'x-api-key' }, withHeader('x-api-key')('secret'), 'secret'],
      ["a function's key", userOf, asUser('alice'), 'alice'],
      ['a long key', userOf, asUser('x'.repeat(500)), 'x'.repeat(500)],
      ['a combination', ['ip', userOf], asUser('alice'), ['127.0.0.1', 'alice']],
      ['the address in place of a missing key', userOf, {}, { address: '127.0.0.1' }],
      ...(hasRoutes ? [['a route', 'route', {}, 'GET /']] : []),
    ])('find a bucket by %s', async (_case, key, request, known) => {
      const app = await serve(null, { routes: { 'GET /': { limit: { rate, key, trustProxy: 1 } } } })
      await app.send(request)
      expect(app.limiter.peek(known)).toMatchObject({ allowed: true, remaining: 1 })
      await app.send(request).expect(200)
      expect(app.limiter.peek(known)).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 30_000 })
      app.limiter.reset(known)
      expect(await app.statuses([request, request, request])).toEqual([200, 200, 429])
    })

    it('leave other clients and a global limit alone, unless it is named', async () => {
      const app = await serve({ limits })
      const left = (key, limit) => app.limiter.peek(key, { limit }).remaining
      await app.sendAll(['a', 'a', 'b'].map(asUser))
      app.limiter.reset('a')
      expect([left('a', 'user'), left('b', 'user'), left('a', 'all')]).toEqual([2, 1, 7])
      app.limiter.reset('b', { limit: 'all' })
      expect([left('b', 'user'), left('b', 'all')]).toEqual([1, 10])
    })

    it('work where the sizes are functions of a request', async () => {
      const app = await serve({ key: userOf, rate: (request) => request.headers['x-rate'] })
      await app.send(asUser('a')).set('x-rate', '5/min')
      expect(app.limiter.peek('a', { rate: '5/min' }).remaining).toBe(4)
      expect(() => app.limiter.peek('a')).toThrow(/rate/)
      app.limiter.reset('a')
      expect(app.limiter.peek('a', { rate: '5/min' }).remaining).toBe(5)
    })

    it('refuse a limit that does not exist', async () => {
      const app = await serve({ limits })
      for (const method of ['peek', 'reset']) {
        expect(() => app.limiter[method]('a', { limit: 'usr' })).toThrow(
          expect.objectContaining({ code: 'SPILLWAY_UNKNOWN_LIMIT' }),
        )
      }
    })
  })

  describe('update', () => {
    it('changes the limit and its headers, and forgives nothing', async () => {
      const app = await serve({ rate })
      await app.sendAll(2)
      app.limiter.update({ rate: '3/min' })
      expect(policies(await app.send().expect(200))).toEqual([{ name: 'default', q: 3, w: 60 }])
      await app.send().expect(429).expect('retry-after', '20')
    })

    it('changes only the limit that it names', async () => {
      const app = await serve({ limits })
      app.limiter.update({ rate: '7/min' }, 'all')
      expect(policies(await app.send(asUser('a'))).map(({ q }) => q)).toEqual([2, 7])
    })

    it('keeps the old limit when the new one is invalid', async () => {
      const app = await serve({ rate })
      expect(() => app.limiter.update({ rate: '9/min', capacity: -1 })).toThrow(/capacity/)
      expect(await app.statuses(3)).toEqual([200, 200, 429])
    })
  })

  describe('a listener', () => {
    it('hears each decision with its request until it unsubscribes', async () => {
      const app = await serve({ rate })
      const heard = []
      const unsubscribe = app.limiter.on('decision', ({ allowed }, request) =>
        heard.push([userOf(request), allowed]),
      )
      await app.sendAll(['a', 'b', 'c'].map(asUser))
      unsubscribe()
      await app.send(asUser('d'))
      expect(heard).toEqual([
        ['a', true],
        ['b', true],
        ['c', false],
      ])
    })

    it.each([
      ['throws', () => JSON.parse('{')],
      ['rejects', async () => JSON.parse('{')],
    ])('that %s harms no request', async (_how, listener) => {
      const app = await serve({ rate })
      app.limiter.on('decision', listener)
      expect(await app.statuses(3)).toEqual([200, 200, 429])
      expect(app.warningCodes()).toEqual(['SPILLWAY_LISTENER_FAILED'])
    })
  })

  it('counts outcomes and keys in stats', async () => {
    const app = await serve({ rate, key: userOf, skip: (request) => userOf(request) === 'monitor' })
    await app.sendAll(['a', 'a', 'a', 'b', 'monitor'].map(asUser))
    expect(app.limiter.stats()).toEqual({
      allowed: 3,
      refused: 1,
      shadowRefused: 0,
      skipped: 1,
      banned: 0,
      waiting: 0,
      slotsInUse: 0,
      queued: 0,
      cached: 0,
      degraded: 0,
      cacheMisses: { absent: 0, expired: 0, vary: 0, method: 0, replayRate: 0 },
      keys: 2,
      evicted: 0,
    })
  })

  it('can be closed twice', async () => {
    const app = await serve({ rate })
    await app.send()
    await app.limiter.close()
    await expect(app.limiter.close()).resolves.toBeUndefined()
  })

  it.each([
    ['a function', userOf, undefined, 'alice'],
    ['a header', { header: 'x-user' }, { header: 'x-user' }, 'alice'],
    ['the address', 'ip', 'ip', '127.0.0.1'],
  ])('shares buckets keyed by %s with createLimiter', async (_kind, httpKey, key, subject) => {
    const shared = { name: 'api', rate, store: memoryStore({ clock: () => 0 }) }
    const app = await serve({ ...shared, key: httpKey })
    await app.send(asUser('alice')).expect(200)
    expect(createLimiter({ ...shared, key }).take(subject)).toMatchObject({ allowed: true, remaining: 0 })
    await app.send(asUser('alice')).expect(429)
  })
})
