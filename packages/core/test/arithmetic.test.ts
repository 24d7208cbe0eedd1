import { createLimiter } from '@spillway/core'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { admitted, DAY, HOUR, manualLimiter, SECOND } from './support/fixtures.js'

describe('refill', () => {
  it('admits a steady retrier at the rate: refusals do not prolong the wait', () => {
    const { limiter, advance } = manualLimiter({ rate: '1/s', capacity: 2 })
    let passed = 0
    for (let time = 0; time <= 10_500; time = advance(100)) passed += admitted(limiter, 'a', 1)
    expect(passed).toBe(12)
  })

  it('does not drift over many tokens that fall due between milliseconds', () => {
    const { limiter, advance } = manualLimiter({ rate: '3/7ms', capacity: 2 })
    let passed = 0
    for (let time = 0; time <= 70_000; time = advance(1)) passed += admitted(limiter, 'a', 2)
    expect(passed).toBe(2 + 30_000)
  })

  it.each([
    [0.1, 1, 10],
    [0.1, 0.3, 3],
    [0.07, 7, 100],
    [1 / 3, 1, 3],
    [1e-9, 0.00001, 10],
  ])('fits a cost of %d into a capacity of %d exactly %d times', (cost, capacity, times) => {
    expect(admitted(manualLimiter({ rate: '1/h', capacity, cost }).limiter, 'a', times + 5)).toBe(times)
  })

  it('counts single tokens in a bucket of 1e12', () => {
    const { limiter } = manualLimiter({ rate: '1/day', capacity: 1e12 })
    expect(limiter.take('a', 1e12 - 2).remaining).toBe(2)
    expect(admitted(limiter, 'a', 5)).toBe(2)
  })

  it('does not round up a refill whose product passes 2^53', () => {
    // With p microseconds in a day, (p + 1)(p - 1) / p millionths have arrived: just under p.
    const { limiter, advance } = manualLimiter({ rate: '86400.000001/day' })
    limiter.take('a', 86_400.000001)
    advance(DAY - 0.001)
    expect([86_400, 86_399.999999].map((cost) => limiter.peek('a', cost).allowed)).toEqual([false, true])
  })

  it('ignores jumps of the wall clock', () => {
    vi.useFakeTimers({ toFake: ['Date', 'hrtime'] })
    onTestFinished(() => void vi.useRealTimers())
    const limiter = createLimiter({ rate: '1/s', capacity: 5 })
    expect(admitted(limiter, 'a', 2)).toBe(2)
    vi.setSystemTime(Date.now() - HOUR)
    expect(admitted(limiter, 'a', 3)).toBe(3)
    vi.setSystemTime(Date.now() + 2 * HOUR)
    expect(limiter.take('a')).toMatchObject({ allowed: false, retryAfterMs: SECOND })
    vi.advanceTimersByTime(SECOND)
    expect(limiter.take('a').allowed).toBe(true)
  })

  it('neither takes nor creates tokens when the given clock steps back and returns', () => {
    let now = Date.UTC(2030, 0, 1)
    const limiter = createLimiter({ rate: '1/s', capacity: 5, clock: () => now })
    admitted(limiter, 'a', 2)
    now -= HOUR
    expect(admitted(limiter, 'a', 5)).toBe(3)
    now += HOUR
    expect(admitted(limiter, 'a', 5)).toBe(0)
  })
})

describe('zero', () => {
  it.each([{ rate: '5/s', capacity: 0 }, { rate: '0/s' }])('%j refuses everything for good', (options) => {
    const { limiter, advance } = manualLimiter(options)
    for (const cost of [1, 0]) {
      expect(limiter.take('a', cost)).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: Infinity })
      advance(DAY)
    }
  })

  it('gives out the capacity once at rate 0', () => {
    const { limiter, store, advance } = manualLimiter({ rate: '0/s', capacity: 1 })
    expect(limiter.take('a')).toMatchObject({ allowed: true, resetMs: Infinity })
    advance(365 * DAY)
    store.sweep()
    expect(limiter.take('a')).toMatchObject({ allowed: false, retryAfterMs: Infinity })
  })

  it('forgets a bucket that never refills after ten idle years', () => {
    const { limiter, advance } = manualLimiter({ rate: '0/s', capacity: 1 })
    limiter.take('a')
    advance(3640 * DAY)
    expect(limiter.peek('a').allowed).toBe(false)
    advance(20 * DAY)
    expect(limiter.peek('a').allowed).toBe(true)
  })

  it('lets a cost of 0 through an empty bucket', () => {
    const { limiter } = manualLimiter({ rate: '1/h' })
    limiter.take('a')
    expect(limiter.take('a', 0)).toMatchObject({ allowed: true, remaining: 0 })
  })
})

describe('cost', () => {
  it('is not charged when it exceeds the balance or the capacity', () => {
    const { limiter } = manualLimiter({ rate: '1/s', capacity: 10 })
    expect([8, 5, 1_000_000, 2].map((cost) => limiter.take('a', cost))).toMatchObject([
      { allowed: true, remaining: 2, retryAfterMs: 0 },
      { allowed: false, remaining: 2, retryAfterMs: 3 * SECOND },
      { allowed: false, remaining: 2, retryAfterMs: Infinity },
      { allowed: true, remaining: 0, retryAfterMs: 0 },
    ])
  })
})

describe('initial', () => {
  const options = { rate: '1/s', capacity: 5, initial: 0 }

  it('is what a new bucket holds, however old the limiter', () => {
    const { limiter, advance } = manualLimiter({ ...options, initial: 2 })
    advance(HOUR)
    expect(admitted(limiter, 'a', 5)).toBe(2)
  })

  it('starts filling at the first take, even a refused one, but not at a peek', () => {
    const { limiter, advance } = manualLimiter(options)
    expect(limiter.take('taken')).toMatchObject({ allowed: false, retryAfterMs: SECOND })
    limiter.peek('peeked')
    advance(SECOND)
    expect([limiter.take('taken').allowed, limiter.take('peeked').allowed]).toEqual([true, false])
  })

  it.each([
    { fullFor: DAY - SECOND, swept: false, holds: 5 },
    { fullFor: DAY - SECOND, swept: true, holds: 5 },
    { fullFor: DAY + SECOND, swept: false, holds: 0 },
    { fullFor: DAY + SECOND, swept: true, holds: 0 },
  ])('starts over only after a day of being full: %j', ({ fullFor, swept, holds }) => {
    const { limiter, store, advance } = manualLimiter(options)
    limiter.take('a')
    advance(5 * SECOND + fullFor)
    if (swept) store.sweep()
    expect(admitted(limiter, 'a', 6)).toBe(holds)
  })
})
