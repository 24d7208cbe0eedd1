import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { times, withHeader } from '../support/client.js'
import { limitHeaders, policies, quotas } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, costing, costOf, userOf } from '../support/options.js'

const HOUR = 3_600_000

describe.each(frameworks)('$name', ({ serve }) => {
  describe('a bucket', () => {
    it('allows 100 a minute by default, however many arrive at once', async () => {
      const app = await serve({})
      const responses = await Promise.all(times(105).map(app.send))
      expect(responses.filter(({ status }) => status === 429)).toHaveLength(5)
      expect(app.handled).toHaveLength(100)
      app.clock.advance(600)
      expect(await app.statuses(2)).toEqual([200, 429])
    })

    it('holds a token at the moment it is due, and not before', async () => {
      const app = await serve({ rate: '2.5/s', capacity: 1 })
      await app.send().expect(200)
      app.clock.advance(399)
      await app.send().expect(429)
      app.clock.advance(1)
      await app.send().expect(200)
    })

    it('saves up no more than its capacity', async () => {
      const app = await serve({ rate: '10/s', capacity: 2 })
      await app.send()
      app.clock.advance(HOUR)
      expect(await app.statuses(3)).toEqual([200, 200, 429])
    })

    it('admits a steady retrier at capacity + rate × time', async () => {
      const app = await serve({ rate: '1/s', capacity: 2 })
      for (let elapsed = 0; elapsed <= 10_500; elapsed += 100) {
        await app.send()
        app.clock.advance(100)
      }
      expect(app.handled).toHaveLength(12)
    })

    it('starts filling from `initial` at its first request, even a refused one', async () => {
      const app = await serve({ rate: '1/s', capacity: 5, initial: 0 })
      app.clock.advance(HOUR)
      await app.send().expect(429)
      app.clock.advance(2000)
      expect(await app.statuses(3)).toEqual([200, 200, 429])
    })

    it('ignores jumps of the wall clock', async () => {
      const app = await serve({ rate: '1/min', capacity: 5, clock: undefined })
      vi.useFakeTimers({ toFake: ['Date'] })
      onTestFinished(() => vi.useRealTimers())
      expect(await app.statuses(2)).toEqual([200, 200])
      vi.setSystemTime(Date.now() - HOUR)
      expect(await app.statuses(3)).toEqual([200, 200, 200])
      vi.setSystemTime(Date.now() + 2 * HOUR)
      await app.send().expect(429)
    })

    it('neither locks out nor refills when its own clock steps back and returns', async () => {
      const app = await serve({ rate: '1/s', capacity: 5 })
      app.clock.advance(2 * HOUR)
      await app.sendAll(2)
      app.clock.advance(-HOUR)
      expect(await app.statuses(3)).toEqual([200, 200, 200])
      app.clock.advance(HOUR)
      await app.send().expect(429).expect('retry-after', '1')
    })

    it('refuses everything at capacity 0, free requests too', async () => {
      const app = await serve({ rate: '1/s', capacity: 0, cost: costOf })
      expect(await app.statuses([costing(1), costing(0)])).toEqual([429, 429])
    })

    it('never refills at rate 0', async () => {
      const app = await serve({ rate: '0/s', capacity: 1 })
      await app.send().expect(200)
      app.clock.advance(24 * HOUR)
      await app.send().expect(429)
    })
  })

  describe('cost', () => {
    it('is not charged when it is refused', async () => {
      const app = await serve({ rate: '10/day', cost: costOf })
      expect(await app.statuses([8, 5, 1_000_000, 2, 1].map(costing))).toEqual([200, 429, 429, 200, 429])
    })

    it('adds fractions up exactly', async () => {
      const app = await serve({ rate: '1/day', cost: 0.1 })
      expect(await app.statuses(11)).toEqual([...times(10, 200), 429])
    })

    it('lets a free request through an empty bucket', async () => {
      const app = await serve({ rate: '1/day', cost: costOf })
      expect(await app.statuses([1, 0, 1].map(costing))).toEqual([200, 200, 429])
    })

    it("is the limit's own where it has one", async () => {
      const app = await serve({
        cost: 4,
        limits: [
          { name: 'points', rate: '10/day' },
          { name: 'calls', rate: '10/day', cost: 1 },
        ],
      })
      expect(quotas(await app.send())).toMatchObject([
        { name: 'points', a: 6 },
        { name: 'calls', a: 9 },
      ])
    })
  })

  describe('several limits', () => {
    const user = { name: 'user', key: userOf, rate: '2/day' }

    it('charge a common limit nothing for a client that is over its own', async () => {
      const app = await serve({ limits: [{ name: 'all', key: 'global', rate: '10/day' }, user] })
      await app.sendAll(times(20, asUser('a')))
      const responses = await app.sendAll(times(2, asUser('b')))
      expect(app.handled).toHaveLength(4)
      expect(quotas(responses[1])).toMatchObject([
        { name: 'all', a: 6 },
        { name: 'user', a: 0 },
      ])
    })

    it('charge a client nothing when the common limit refuses', async () => {
      const app = await serve({ limits: [user, { name: 'all', key: 'global', rate: '1/s' }] })
      expect(await app.statuses(times(3, asUser('a')))).toEqual([200, 429, 429])
      app.clock.advance(1000)
      await app.send(asUser('a')).expect(200)
    })
  })

  describe.each([
    ['synchronous', (read) => read],
    ['asynchronous', (read) => async (request) => read(request)],
  ])('%s functions of the request', (_kind, wrap) => {
    const plans = { free: '1/day', pro: { tokens: 1, per: '1d', capacity: 3 }, staff: 'unlimited' }
    const onPlan = withHeader('x-plan')
    const rate = wrap((request) => plans[request.headers['x-plan']])

    it('give a larger plan at once, and forgive nothing that was spent', async () => {
      const app = await serve({ rate })
      const statuses = await app.statuses(['free', 'free', 'pro', 'pro', 'pro', 'free'].map(onPlan))
      expect(statuses).toEqual([200, 429, 200, 200, 429, 429])
    })

    it('leave an unlimited plan uncounted', async () => {
      const app = await serve({ rate })
      const responses = await app.sendAll(['staff', 'staff', 'free'].map(onPlan))
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 200])
      expect(limitHeaders(responses[0])).toEqual({})
    })

    it("keep concurrent requests' capacities, costs and keys apart", async () => {
      const app = await serve({
        rate: '1/day',
        capacity: wrap((request) => 10 * userOf(request).length),
        cost: wrap((request) => userOf(request).length),
        key: wrap(userOf),
      })
      const responses = await Promise.all(['a', 'bb', 'ccc'].map(asUser).map(app.send))
      expect(responses.map((response) => policies(response)[0].q)).toEqual([10, 20, 30])
      expect(responses.map((response) => quotas(response)[0].a)).toEqual([9, 18, 27])
    })
  })

  describe('shadow', () => {
    it('counts and reports, but refuses nothing and sends no headers', async () => {
      const app = await serve({ rate: '1/day', shadow: true })
      const responses = await app.sendAll(3)
      expect(responses.map(limitHeaders)).toEqual([{}, {}, {}])
      expect(app.handled.map(({ allowed }) => allowed)).toEqual([true, true, true])
      expect(app.handled.map(({ limits }) => limits[0].allowed)).toEqual([true, false, false])
      expect(app.limiter.stats()).toMatchObject({ allowed: 3, refused: 0, shadowRefused: 2 })
    })

    it('leaves the limit beside it in force', async () => {
      const app = await serve({
        limits: [
          { name: 'trial', rate: '1/day', shadow: true, status: 503 },
          { name: 'live', rate: '2/min' },
        ],
      })
      expect(await app.statuses(2)).toEqual([200, 200])
      const refusal = await app.send().expect(429).expect('retry-after', '30')
      expect(refusal.body['violated-policies']).toEqual(['live'])
      expect(quotas(refusal)).toMatchObject([{ name: 'live' }])
    })
  })
})
