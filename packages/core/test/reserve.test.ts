import { createLimiter } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { admitted, errorFrom, manualLimiter } from './support/fixtures.js'
import { advanceFakeTimers, waitingLimiter } from './support/waiting.js'

const shared = { key: 'global', priority: (subject) => subject }

describe('reserve', () => {
  it.each([
    [10, 0.2, 1, 8, 2],
    [10, 0.29, 1, 8, 2],
    [100, 0.29, 1, 71, 29],
    [1, 0.5, 1, 1, 0],
    [10, 1, 1, 0, 10],
    [100, 0.2, 0.1, 8, 2],
    [10, 0.2, 3, 24, 6],
  ])('of %i tokens, %d at scale %d leaves %i for all and keeps %i', (tokens, reserve, scale, open, kept) => {
    const { limiter } = manualLimiter({ ...shared, rate: `${tokens}/s`, reserve, scale: () => scale })
    expect([limiter.peek(0).remaining, limiter.peek(1).remaining]).toEqual([open, open + kept])
    expect([0, -1, 1].map((priority) => admitted(limiter, priority, 200))).toEqual([open, 0, kept])
  })

  it('tells a low priority to wait for the reserve to fill, or that it can never fit', () => {
    const { limiter, advance } = manualLimiter({ ...shared, rate: '10/s', reserve: 0.2 })
    expect(limiter.take(0, 9).retryAfterMs).toBe(Infinity)
    limiter.take(1, 10)
    expect([limiter.take(0).retryAfterMs, limiter.take(1).retryAfterMs]).toEqual([300, 100])
    advance(300)
    expect(admitted(limiter, 0, 2)).toBe(1)
  })

  it('is open to a high priority while a low one waits', async () => {
    const { limiter, join, log } = waitingLimiter({ rate: '10/s', reserve: 0.2 })
    limiter.take('key', 8)
    join('low')
    join('high', 'key', { priority: 1 })
    await advanceFakeTimers(1000)
    expect(log).toEqual(['high allowed 0', 'low allowed 200'])
  })

  it.each([
    { reserve: -0.1 },
    { reserve: 1.1 },
    { reserve: NaN },
    { reserve: 0.2, algorithm: 'leaky-bucket' },
  ])('refuses %o', (options) =>
    expect(errorFrom(() => createLimiter({ ...shared, ...options })).option).toBe('reserve'),
  )
})
