import { parseDictionary } from 'structured-headers'
import { describe, expect, it } from 'vitest'
import { limitHeaders, policies, quotas } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { costing, costOf } from '../support/options.js'

const twoLimits = [
  { name: 'day', rate: '1000/day' },
  { name: 'burst', rate: '1/s', capacity: 5 },
]

// What each format says of `3/min` after one request, and then on the refusal of the fourth.
const formats = {
  'draft-12': [
    { 'ratelimit-policy': '"default";q=3;w=60', ratelimit: '"default";a=2;w=40' },
    { ratelimit: '"default";a=0;w=20' },
  ],
  'draft-8': [
    { 'ratelimit-policy': '"default";q=3;w=60', ratelimit: '"default";r=2;t=40' },
    { ratelimit: '"default";r=0;t=20' },
  ],
  'draft-7': [
    { 'ratelimit-policy': '3;w=60', ratelimit: 'limit=3, remaining=2, reset=20' },
    { ratelimit: 'limit=3, remaining=0, reset=20' },
  ],
  'draft-6': [
    {
      'ratelimit-policy': '3;w=60',
      'ratelimit-limit': '3',
      'ratelimit-remaining': '2',
      'ratelimit-reset': '20',
    },
    { 'ratelimit-remaining': '0' },
  ],
  'legacy-delta': [
    { 'x-ratelimit-limit': '3', 'x-ratelimit-remaining': '2', 'x-ratelimit-reset': '20' },
    { 'x-ratelimit-remaining': '0' },
  ],
}

describe.each(frameworks)('$name', ({ serve, name, isMiddleware, hasErrorHandler }) => {
  describe('the default headers', () => {
    it('give the policy and what is left', async () => {
      const app = await serve({})
      expect(limitHeaders(await app.send())).toEqual({
        'ratelimit-policy': '"default";q=100;w=60',
        ratelimit: '"default";a=99;w=60',
      })
    })

    it('count whole tokens, and give the wait once none is left', async () => {
      const app = await serve({ rate: '1/10s', capacity: 3, cost: costOf })
      const responses = await app.sendAll([0.5, 1, 1].map(costing))
      expect(responses.flatMap(quotas)).toMatchObject([
        { a: 2, w: 20 },
        { a: 1, w: 10 },
        { a: 0, w: 5 },
      ])
    })

    it('give the wait for the whole cost on a refusal', async () => {
      const app = await serve({ rate: '1/s', capacity: 10, cost: 8 })
      const [, refusal] = await app.sendAll(2)
      expect(quotas(refusal)).toEqual([{ name: 'default', a: 2, w: 6 }])
    })

    it('have an item for each limit', async () => {
      const response = await (await serve({ limits: twoLimits })).send()
      expect(policies(response)).toEqual([
        { name: 'day', q: 1000, w: 86_400 },
        { name: 'burst', q: 5, w: 5 },
      ])
      expect(quotas(response)).toEqual([
        { name: 'day', a: 999, w: 86_314 },
        { name: 'burst', a: 4, w: 4 },
      ])
    })

    it('escape a name', async () => {
      const name = 'a "b", c\\d;q=1'
      const response = await (await serve({ name })).send()
      expect([...policies(response), ...quotas(response)]).toMatchObject([{ name }, { name }])
    })

    it('leave out the window at rate 0', async () => {
      const responses = await (await serve({ rate: '0/s', capacity: 1 })).sendAll(2)
      expect(responses.map(limitHeaders)).toEqual(
        Array(2).fill({ 'ratelimit-policy': '"default";q=1', ratelimit: '"default";a=0' }),
      )
    })

    it('never give a policy a window under a second', async () => {
      const app = await serve({ rate: '1000/s', capacity: 1 })
      expect(policies(await app.send())).toEqual([{ name: 'default', q: 1, w: 1 }])
    })

    if (isMiddleware)
      it('are on a 404', async () => {
        const app = await serve({})
        expect(quotas(await app.send('/missing').expect(404))).toMatchObject([{ a: 99 }])
      })
  })

  describe('a format', () => {
    it.each(Object.entries(formats))('%s says the same in its own words', async (headers, [first, last]) => {
      const responses = await (await serve({ rate: '3/min', headers })).sendAll(4)
      expect(limitHeaders(responses[0])).toEqual(first)
      expect(limitHeaders(responses[3])).toEqual({ ...first, ...last, 'retry-after': '20' })
    })

    it('legacy gives the reset in epoch seconds, whatever the clock option reads', async () => {
      const app = await serve({ rate: '3/min', headers: 'legacy' })
      const sent = Date.now() / 1000
      const response = await app.send().expect('x-ratelimit-limit', '3').expect('x-ratelimit-remaining', '2')
      const reset = Number(response.headers['x-ratelimit-reset'])
      expect(reset).toBeGreaterThanOrEqual(sent + 20)
      expect(reset).toBeLessThanOrEqual(Math.ceil(Date.now() / 1000) + 20)
    })

    it('can stand beside another', async () => {
      const app = await serve({ rate: '3/min', headers: ['draft-12', 'legacy-delta'] })
      expect(limitHeaders(await app.send())).toEqual({
        ...formats['draft-12'][0],
        ...formats['legacy-delta'][0],
      })
    })

    it('with room for one limit shows the tightest', async () => {
      const app = await serve({ limits: twoLimits, headers: ['draft-7', 'legacy-delta'] })
      const response = await app.send().expect('x-ratelimit-limit', '5').expect('x-ratelimit-remaining', '4')
      expect(parseDictionary(response.headers.ratelimit).get('remaining')[0]).toBe(4)
    })

    it('with room for one limit shows the one that refused', async () => {
      const app = await serve({
        headers: 'legacy-delta',
        limits: [
          { name: 'calls', rate: '2/min' },
          { name: 'points', rate: '100/min', cost: 60 },
        ],
      })
      await app.send()
      await app.send().expect(429).expect('x-ratelimit-limit', '100').expect('x-ratelimit-reset', '12')
    })

    it.each([...Object.keys(formats), 'legacy'])(
      '%s holds only legal integers at the extremes',
      async (headers) => {
        const extremes = [
          { rate: '1/3650d', capacity: 1e12, initial: 0 },
          { rate: '0.001/3650d', capacity: 1e12, cost: 1e12 },
          { rate: { tokens: 1e12, per: 1 } },
          { rate: '0.5/s', capacity: 2.5, cost: 1.7 },
          { rate: '0/s', capacity: 1 },
          { rate: '0/s' },
          { rate: '1/s', capacity: 0 },
          { rate: '1/s', cost: 1e300 },
        ]
        const routes = Object.fromEntries(
          extremes.map((limit, index) => [`GET /${index}`, { limit: { ...limit, headers } }]),
        )
        const app = await serve(null, { routes })
        for (const response of await app.sendAll(
          extremes.flatMap((_, index) => [`/${index}`, `/${index}`]),
        )) {
          const fields = Object.values(limitHeaders(response)).join(', ')
          const numbers = fields.replaceAll(/"default";|\w+=/g, '').split(/;|, /)
          for (const number of numbers) expect(number, fields).toMatch(/^\d{1,15}$/)
        }
      },
    )
  })

  describe('headers: false', () => {
    it('keeps only Retry-After', async () => {
      const responses = await (await serve({ rate: '1/min', headers: false })).sendAll(2)
      expect(responses.map(limitHeaders)).toEqual([{}, { 'retry-after': '60' }])
    })

    it('on one limit hides that limit, which still refuses', async () => {
      const app = await serve({ limits: [...twoLimits, { name: 'hidden', rate: '1/min', headers: false }] })
      await app.send()
      const refusal = await app.send().expect(429).expect('retry-after', '60')
      expect(policies(refusal).map(({ name }) => name)).toEqual(['day', 'burst'])
      expect(quotas(refusal).map(({ name }) => name)).toEqual(['day', 'burst'])
    })
  })

  if (hasErrorHandler)
    it.each([403, 500])(
      "keeps the headers on a %i from the framework's default error handler",
      async (status) => {
        const handler = () => {
          throw Object.assign(new Error('No'), {
            status,
            statusCode: status,
            expose: true,
            headers: { 'x-reason': 'test' },
          })
        }
        const app = await serve(
          { rate: '3/min', headers: ['draft-12', 'legacy-delta'] },
          { routes: { 'GET /': { handler } } },
        )
        const response = await app.send().expect(status)
        if (/^(Express|Koa|Fastify)/.test(name)) expect(response.headers['x-reason']).toBe('test')
        expect(limitHeaders(response)).toEqual({ ...formats['draft-12'][0], ...formats['legacy-delta'][0] })
      },
    )

  if (hasErrorHandler)
    it('gives each request its own headers when one error object is thrown again', async () => {
      const error = Object.assign(new Error('No'), { status: 403 })
      const app = await serve(
        { rate: '3/min' },
        { routes: { 'GET /': { handler: () => Promise.reject(error) } } },
      )
      expect((await app.sendAll(2)).flatMap(quotas)).toMatchObject([{ a: 2 }, { a: 1 }])
    })
})
