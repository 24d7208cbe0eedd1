import { describe, expect, it } from 'vitest'
import { forwardedFor, times, withHeader } from '../support/client.js'
import { limitHeaders } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'

const rate = '1/day'
const withApiKey = withHeader('x-api-key')
const reportedKeys = (app) => app.handled.map(({ limits }) => limits[0].key)

describe.each(frameworks)('$name', ({ serve, hasRoutes, hasProxySetting }) => {
  describe('a header key', () => {
    it.each(['x-api-key', 'X-API-Key'])('gives each value of %s a bucket', async (header) => {
      const app = await serve({ rate, key: { header } })
      expect(await app.statuses(['a', 'b', 'A', 'a'].map(withApiKey))).toEqual([200, 200, 200, 429])
    })

    it.each([[{ header: 'x-api-key' }], [['ip', { header: 'x-api-key' }]]])(
      'is never reported in the clear from %j',
      async (key) => {
        const app = await serve({ rate, key })
        await app.send(withApiKey('top-secret'))
        expect(reportedKeys(app)).toEqual([expect.not.stringContaining('top-secret')])
      },
    )
  })

  describe('a function key', () => {
    it('treats the names of built-in properties as any other text', async () => {
      const app = await serve({ rate, key: userOf })
      const requests = ['__proto__', 'constructor', 'undefined', 'null', '0'].map(asUser)
      expect(await app.statuses(requests)).toEqual(times(5, 200))
      expect(await app.statuses(requests)).toEqual(times(5, 429))
    })

    it('may be a number, 0 too', async () => {
      const app = await serve({ rate, key: (request) => (userOf(request) ? Number(userOf(request)) : null) })
      expect(await app.statuses([asUser('0'), asUser('1'), {}, asUser('0')])).toEqual([200, 200, 200, 429])
    })

    it('is hashed when long, and still told apart by its last character', async () => {
      const app = await serve({ rate, key: userOf })
      const requests = ['a', 'b', 'a'].map((end) => asUser('x'.repeat(4000) + end))
      expect(await app.statuses(requests)).toEqual([200, 200, 429])
      expect(reportedKeys(app)[0].length).toBeLessThanOrEqual(128)
    })

    it("cannot drain an address's bucket by spelling its key", async () => {
      const app = await serve({ rate, key: (request) => request.query.user })
      await app.send().expect(200)
      const lookalikes = new Set(['127.0.0.1', 'ip:127.0.0.1', ...reportedKeys(app)])
      for (const user of lookalikes) await app.send().query({ user }).expect(200)
    })
  })

  describe('a missing key', () => {
    it.each([
      ['an absent header', { header: 'x-api-key' }],
      ['an empty header', { header: 'x-empty' }],
      ['a header named like a built-in property', { header: 'constructor' }],
      ['undefined', () => undefined],
      ['null', () => null],
      ['empty text', () => ''],
      ['a promise of nothing', async () => undefined],
      ['part of a combination', ['global', () => undefined]],
    ])('falls back to the address: %s', async (_case, key) => {
      const app = await serve({ rate, key, trustProxy: 1 })
      const requests = ['203.0.113.7', '203.0.113.8', '203.0.113.7'].map((address) => ({
        headers: { 'x-forwarded-for': address, 'x-empty': '' },
      }))
      expect(await app.statuses(requests)).toEqual([200, 200, 429])
    })

    it('warns once when the function has never returned a key', async () => {
      const app = await serve({ key: userOf })
      await app.sendAll(3)
      expect(app.warningCodes()).toEqual(['SPILLWAY_KEY_MISSING'])
    })

    it.each([[{ header: 'x-api-kye' }], [['ip', { header: 'x-api-kye' }]]])(
      'warns once, with its name, when no request has had the header of %j',
      async (key) => {
        const app = await serve({ key })
        await app.sendAll(['a', 'b'].map(withApiKey))
        expect(app.warnings()).toEqual([
          { code: 'SPILLWAY_KEY_MISSING', message: expect.stringContaining("'x-api-kye'") },
        ])
      },
    )

    it('is no cause for a warning once a request has had the header', async () => {
      const app = await serve({ key: { header: 'x-api-key' } })
      await app.sendAll([withApiKey('a'), {}, {}])
      expect(app.warnings()).toEqual([])
    })

    it('is no cause for a warning once the function has returned one', async () => {
      const app = await serve({ key: userOf })
      await app.sendAll([asUser('a'), {}, {}])
      expect(app.warnings()).toEqual([])
    })
  })

  it('shares a global key between all clients', async () => {
    const app = await serve({ rate, key: 'global', trustProxy: 1 })
    expect(await app.statuses(['203.0.113.7', '203.0.113.8'].map(forwardedFor))).toEqual([200, 429])
  })

  describe('a combination', () => {
    const key = [(request) => request.query.left, (request) => request.query.right]
    const pair = ([left, right]) => `/?${new URLSearchParams({ left, right })}`

    it('has a bucket for each set of parts', async () => {
      const app = await serve({ rate, key })
      expect(await app.statuses(['ax', 'ay', 'bx', 'xa', 'ax'].map(pair))).toEqual([200, 200, 200, 200, 429])
    })

    it('keeps its parts apart whatever characters they hold', async () => {
      const app = await serve({ rate, key })
      const requests = ['', ':', '|', ',', ' ', '\0', '\x1f', '\\', '","', '1:'].flatMap((separator) => [
        pair([`a${separator}b`, 'c']),
        pair(['a', `b${separator}c`]),
      ])
      expect(await app.statuses(requests)).toEqual(times(requests.length, 200))
    })
  })

  if (!hasRoutes) {
    it('refuses a route key at set-up', async () => {
      await expect(serve({ key: ['ip', 'route'] })).rejects.toMatchObject({ code: 'SPILLWAY_NO_ROUTE' })
    })
  } else
    describe('a route key', () => {
      const limit = { rate, key: 'route' }

      it('is the method and the pattern', async () => {
        const app = await serve(null, { routes: { 'GET /users/:id': { limit } } })
        await app.send('/users/1')
        expect(reportedKeys(app)).toEqual(['GET /users/:id'])
      })

      it('is the same for every spelling of the URL, and for HEAD', async () => {
        const app = await serve(null, { routes: { 'GET /teams/:team /users/:id': { limit } } })
        await app.send('/teams/a/users/1').expect(200)
        const spellings = [
          '/teams/a/users/2',
          '/teams/b/users/1',
          '/TEAMS/a/Users/1',
          '/teams/a/users/1/',
          '/teams/%61/users/%31?x=1',
          { method: 'HEAD', path: '/teams/a/users/1' },
        ]
        expect(await app.statuses(spellings)).toEqual(times(6, 429))
        expect(await app.sendRaw('GET http://localhost/teams/a/users/1 HTTP/1.1')).toBe(429)
      })

      it('differs between methods, paths and routers', async () => {
        const app = await serve(null, {
          routes: {
            'GET /a': { limit },
            'POST /a': { limit },
            'GET /b': { limit },
            'GET /users /:id': { limit },
            'GET /orders /:id': { limit },
          },
        })
        const requests = ['/a', { method: 'POST', path: '/a' }, '/b', '/users/1', '/orders/1']
        expect(await app.statuses(requests)).toEqual(times(5, 200))
        expect(await app.statuses(requests)).toEqual(times(5, 429))
      })
    })

  it("guards a route's handler under every spelling of its URL", async () => {
    const app = await serve(null, { routes: { 'POST /login': { limit: { rate } } } })
    const requests = ['/login', '/LOGIN', '/login/', '/login?x=1'].map((path) => ({ method: 'POST', path }))
    expect(await app.statuses(requests)).toEqual([200, 429, 429, 429])
    expect(app.handled).toHaveLength(1)
  })

  describe('skip', () => {
    const isMonitor = (request) => userOf(request) === 'monitor'

    it.each([
      ['a function', isMonitor],
      ['an asynchronous function', async (request) => isMonitor(request)],
    ])('as %s lets a request by, uncharged and without headers', async (_kind, skip) => {
      const app = await serve({ rate, skip })
      expect(limitHeaders(await app.send(asUser('monitor')))).toEqual({})
      expect(await app.statuses([{}, {}, asUser('monitor')])).toEqual([200, 429, 200])
      expect(app.handled[0]).toMatchObject({ allowed: true, remaining: Infinity, limits: [] })
    })

    it.each([
      ['203.0.113.7', 200],
      ['::ffff:203.0.113.7', 200],
      ['203.0.113.8', 429],
      ['198.51.100.200', 200],
      ['2001:DB8::1', 200],
      ['2001:db8::2', 429],
      ['203.0.113.7, 203.0.113.8', 429],
    ])('as a list answers %s with %i', async (address, status) => {
      const skip = ['203.0.113.7', '198.51.100.0/24', '2001:db8::1']
      const app = await serve({ rate, capacity: 0, trustProxy: 1, skip })
      await app.send(forwardedFor(address)).expect(status)
    })

    it('as a list believes no untrusted header', async () => {
      const app = await serve({ rate, capacity: 0, skip: ['203.0.113.7'] })
      await app.send(forwardedFor('203.0.113.7')).expect(429)
    })

    if (hasProxySetting)
      it('as a list believes no forged hop where the framework trusts them all', async () => {
        const app = await serve({ rate, capacity: 0, skip: ['127.0.0.1'] }, { trust: 'all' })
        await app.send().expect(200)
        await app.send(forwardedFor('127.0.0.1, 203.0.113.7')).expect(429)
      })
  })
})
