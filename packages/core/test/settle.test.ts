import { createLimiter } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { admitted, errorFrom, manualLimiter, SECOND } from './support/fixtures.js'
import { advanceFakeTimers, waitingLimiter } from './support/waiting.js'

describe('settle', () => {
  it('may leave debt, which time pays off', () => {
    const { limiter } = manualLimiter({ rate: '10/s' })
    limiter.take('a').settle(30)
    expect(limiter.take('a')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 2100 })
  })

  it.each(['token-bucket', 'stepped', 'fixed-window', 'sliding-window'])(
    'gives a %s nothing beyond its capacity when it comes late',
    (algorithm) => {
      const { limiter, advance } = manualLimiter({ rate: '2/s', algorithm })
      const decisions = [limiter.take('a'), limiter.take('a')]
      advance(3 * SECOND)
      for (const decision of decisions) decision.settle(0)
      expect(admitted(limiter, 'a', 5)).toBe(2)
    },
  )

  it.each(['stepped', 'fixed-window', 'sliding-window'])('does not credit a later %s period', (algorithm) => {
    const { limiter, advance } = manualLimiter({ rate: '2/s', algorithm })
    const late = limiter.take('a', 2)
    advance(3 * SECOND)
    limiter.take('a', 2)
    late.settle(0)
    expect(admitted(limiter, 'a', 5)).toBe(0)
  })

  it('throws on a bad cost or name, and can still be called', () => {
    const limits = ['calls', 'rows'].map((name) => ({ name, rate: '10/s' }))
    const { limiter } = manualLimiter({ limits })
    const decision = limiter.take('a')
    for (const cost of [NaN, -1, Infinity, undefined])
      expect(errorFrom(() => decision.settle(cost, 'rows')).option).toBe('actualCost')
    for (const name of [undefined, 'other'])
      expect(errorFrom(() => decision.settle(1, name)).code).toBe('SPILLWAY_UNKNOWN_LIMIT')
    decision.settle(4, 'rows')
    expect(limiter.peek('a').limits.map(({ remaining }) => remaining)).toEqual([9, 6])
  })

  it('does not undo an update that came between', () => {
    const { limiter, advance } = manualLimiter({ rate: '10/s' })
    const decision = limiter.take('a')
    limiter.update({ rate: '1/s', capacity: 10 })
    limiter.take('a', 0) // a bucket moves to a new rate at its next request
    decision.settle(10)
    advance(SECOND)
    expect(admitted(limiter, 'a', 10)).toBe(1)
  })

  it('wakes a waiter with a refund', async () => {
    const { limiter, join, log } = waitingLimiter({ rate: '1/h' })
    const decision = limiter.take('key')
    join('a')
    decision.settle(0)
    await advanceFakeTimers(0)
    expect(log).toEqual(['a allowed 0'])
  })
})

it('works apart from its decision, and whatever became of the list of limits', () => {
  const limits = ['b', 'a'].map((name, index) => ({
    name,
    key: () => name,
    rate: '0/s',
    capacity: 10 + index,
  }))
  const limiter = createLimiter({ limits })
  const { settle, limits: reported } = limiter.take('k', 4)
  reported.reverse().pop()
  settle(1, 'b')
  expect(limiter.peek('k').limits).toMatchObject([{ remaining: 9 }, { remaining: 7 }])
})
