import { createLimiter, memoryStore } from '@spillway/core'
import { sharedStore } from '@spillway/core/driver'
import { describe, expect, it, onTestFinished } from 'vitest'

const NOW = Date.UTC(2027, 0, 1)
const limiterWith = (options) =>
  createLimiter({ rate: '10/day', store: memoryStore({ clock: () => NOW }), ...options })

describe('usage', () => {
  it.each([
    ['token-bucket', 10, 6, 0.4],
    ['leaky-bucket', 1, 0, 0.4],
    ['stepped', 10, 6, 1],
    ['fixed-window', 10, 6, 1],
    ['sliding-window', 10, 6, 2],
    ['calendar', 10, 6, 1],
  ])('under %s charges nothing', (algorithm, capacity, remaining, days) => {
    const limiter = limiterWith({ algorithm })
    limiter.take('k', 4)
    const resetsAt = new Date(NOW + days * 86_400_000)
    const expected = [{ name: 'default', key: 'k', capacity, used: 4, remaining, resetsAt }]
    expect([limiter.usage('k'), limiter.usage('k')]).toEqual([expected, expected])
  })

  it.each([
    [{}, 0.0149, 9.9851],
    [{ algorithm: 'sliding-window' }, 0.125, 9.875],
    [{ scale: () => 0.5 }, 0.125, 4.875],
    [{ rate: undefined, concurrent: 2 }, 0.5, 1.5],
  ])('is exact to a millionth under %o', (options, used, remaining) => {
    const limiter = limiterWith(options)
    const decision = limiter.take('k', used)
    expect(limiter.usage('k')).toMatchObject([{ used, remaining }])
    decision.release()
  })

  it('counts a reserve as left, leaves out an unlimited limit, and reads neither cost nor skip', () => {
    const fail = () => JSON.parse('{')
    const limits = [
      { name: 'a', rate: '10/day', reserve: 0.5, cost: fail },
      { name: 'b', rate: 'unlimited' },
    ]
    expect(limiterWith({ rate: undefined, limits, skip: fail }).usage('k')).toMatchObject([
      { used: 0, remaining: 10 },
    ])
  })
})

describe('charge', () => {
  it('adds up, says when the bucket is in debt, and is corrected by settle', () => {
    const limiter = limiterWith({})
    const { charge, settle } = limiter.take('k', 2)
    expect([charge(3), charge(5), charge(0.5)]).toEqual([
      { allowed: true, remaining: 5 },
      { allowed: true, remaining: 0 },
      { allowed: false, remaining: 0 },
    ])
    expect(limiter.usage('k')[0].used).toBe(10.5)
    settle(4)
    expect(charge(1)).toEqual({ allowed: true, remaining: 5 })
  })

  it('charges the limit that it names, even after a refusal', () => {
    const limits = [
      { name: 'calls', rate: '0/day' },
      { name: 'tokens', rate: '10/day' },
    ]
    const decision = limiterWith({ rate: undefined, limits }).take('k')
    expect(decision.charge(4, 'tokens').remaining).toBe(6)
    expect(() => decision.charge(1)).toThrow("'calls', 'tokens'")
    expect(() => decision.charge(-1, 'tokens')).toThrow('cost')
  })

  it.each([{ shadow: true }, { rate: 'unlimited' }, { skip: () => true }])(
    'stops nothing under %o',
    (options) => {
      expect(limiterWith(options).take('k').charge(99)).toEqual({ allowed: true, remaining: Infinity })
    },
  )
})

describe("a limit's onError", () => {
  function inOutage(onError, policies) {
    const down = { name: 'down', laneOf: () => 0, run: () => Promise.reject(new Error('Down.')) }
    const ban = { after: 99, within: '1min', for: '1h' }
    const limits = policies.map((own, index) => ({
      name: `limit${index}`,
      rate: `${index + 1}/day`,
      onError: own,
      ban,
    }))
    const limiter = createLimiter({ name: 'api', store: sharedStore(down, { onError }), limits })
    limiter.on('storeError', () => {})
    onTestFinished(() => limiter.close())
    return limiter
  }

  it.each([
    ['local', [undefined, 'deny'], 0],
    ['allow', [undefined, 'deny'], 0],
    ['local', ['allow', undefined], 2],
    ['deny', ['allow', 'local'], 2],
    ['allow', ['local', undefined], 1],
    ['deny', ['allow', 'allow'], 5],
  ])("over the store's %s, as %j, admits %i of 5", async (onError, policies, count) => {
    const limiter = inOutage(onError, policies)
    const decisions = await Array.fromAsync({ length: 5 }, () => limiter.take('k'))
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(count)
  })
})

it('settles what a refused decision was charged later, and nothing otherwise', () => {
  const limiter = createLimiter({ rate: '1/day', capacity: 100 })
  limiter.take('k', 50)
  limiter.take('k', 60).settle(5)
  const refused = limiter.take('k', 60)
  refused.charge(30)
  refused.settle(5)
  expect(limiter.usage('k')[0].used).toBeCloseTo(55, 2)
})
