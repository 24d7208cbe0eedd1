import { memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { policies, quotas } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'

describe.each(frameworks)('$name', ({ serve, isMiddleware, hasErrorHandler }) => {
  const stack = (outer, inner, handler) =>
    serve(outer, { routes: { 'GET /': { limit: inner, handler }, 'GET /other': {} } })
  const site = { name: 'site', rate: '20/min' }
  const page = { name: 'page', rate: '1/min' }

  describe('stacked limiters', () => {
    it('are independent, and each charges a request once', async () => {
      const app = await stack(site, page)
      const [first, refusal, other] = await app.sendAll(['/', '/', '/other'])
      expect([first.status, refusal.status, other.status]).toEqual([200, 429, 200])
      expect(refusal.body['violated-policies']).toEqual(['page'])
      expect(quotas(other)).toMatchObject([{ name: 'site', a: 17 }])
    })

    it('stop at the first refusal', async () => {
      const app = await stack(page, site)
      expect(await app.statuses(3)).toEqual([200, 429, 429])
      expect(app.limiterOf(site).peek('127.0.0.1').remaining).toBe(19)
      if (isMiddleware) expect(app.limiterOf(site).stats()).toMatchObject({ allowed: 1, refused: 0 })
    })

    it("add to each other's items, on a refusal too", async () => {
      const app = await stack(site, page)
      for (const response of await app.sendAll(2)) {
        expect(policies(response)).toEqual([
          { name: 'site', q: 20, w: 60 },
          { name: 'page', q: 1, w: 60 },
        ])
        expect(quotas(response).map(({ name }) => name)).toEqual(['site', 'page'])
      }
    })

    if (hasErrorHandler)
      it('keep all their items when the route throws', async () => {
        const app = await stack(site, page, () => Promise.reject(new Error('Broken')))
        expect(quotas(await app.send().expect(500))).toMatchObject([{ name: 'site' }, { name: 'page' }])
      })

    describe.each([
      ['first', '2/min', '9/min'],
      ['last', '9/min', '2/min'],
    ])('with the tightest %s', (_position, outer, inner) => {
      it('show only it where they share a name', async () => {
        const response = await (await stack({ rate: outer }, { rate: inner })).send()
        expect(policies(response)).toEqual([{ name: 'default', q: 2, w: 60 }])
        expect(quotas(response)).toEqual([{ name: 'default', a: 1, w: 30 }])
      })

      it('show only it where the format has room for one', async () => {
        const headers = 'legacy-delta'
        const app = await stack({ name: 'a', rate: outer, headers }, { name: 'b', rate: inner, headers })
        await app.send().expect('x-ratelimit-limit', '2').expect('x-ratelimit-remaining', '1')
      })
    })

    it("leave the last one's decision on the request, and each knows its own", async () => {
      const app = await stack(site, page, (request) => ({
        body: [site, page].map((options) => app.limiterOf(options).decision(request).remaining),
      }))
      await app.send().expect(200, [19, 0])
      expect(app.handled).toMatchObject([{ limits: [{ name: 'page' }] }])
    })
  })

  it.each([
    ['synchronous', 1],
    ['asynchronous', async () => 1],
  ])('charges a request once when one %s limiter is mounted twice', async (_kind, cost) => {
    const limit = { rate: '2/min', cost }
    const app = await serve(null, { routes: { 'GET /': { limit: [limit, site, limit] } } })
    const responses = await app.sendAll(3)
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 429])
    expect(quotas(responses[0]).map(({ name }) => name)).toEqual(['default', 'site'])
  })

  it.each([
    ['no name', [undefined, undefined], 200],
    ['different names', ['a', 'b'], 200],
    ['the same name', ['a', 'a'], 429],
  ])('on one store, shares buckets by name alone: %s', async (_case, names, status) => {
    const store = memoryStore()
    const [a, b] = names.map((name) => ({ limit: { name, store, rate: '1/day' } }))
    const app = await serve(null, { routes: { 'GET /a': a, 'GET /b': b } })
    expect(await app.statuses(['/a', '/b'])).toEqual([200, status])
  })
})
