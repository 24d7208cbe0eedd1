import assert from 'node:assert/strict'
import { DAY_MS } from '../options/duration.js'
import { type Check, countAllowed, getRemaining, sleepAtLeast } from './check.js'

/** A period long enough that no check crosses a window boundary. */
const LONG_MS = 3000 * DAY_MS

function assertDays(ms: number, days: number): void {
  assert.equal(Math.round((ms / DAY_MS) * 24), days * 24)
}

export const ALGORITHM_CHECKS: Record<string, Check> = {
  async 'spaces the requests of a leaky bucket by their cost'(create) {
    const limiter = create({ algorithm: 'leaky-bucket', rate: '2/day' })
    assert.equal(await countAllowed(limiter, 'a', 5), 1)
    assert.equal((await limiter.take('b', 6)).allowed, true)
    assertDays((await limiter.take('b')).retryAfterMs, 3)
  },

  async 'counts steps from the Unix epoch'(create) {
    const limiter = create({ algorithm: 'stepped', rate: { tokens: 2, per: LONG_MS }, capacity: 3 })
    assert.equal(await countAllowed(limiter, 'k', 5), 3)
    const untilStep = LONG_MS - (Date.now() % LONG_MS)
    assertDays(Math.abs((await limiter.take('k', 2)).retryAfterMs - untilStep), 0)
    assertDays((await limiter.take('k', 3)).retryAfterMs - untilStep, LONG_MS / DAY_MS)
  },

  async 'starts fixed and sliding windows at the first request'(create) {
    const fixed = create({ algorithm: 'fixed-window', rate: '4/day' })
    const sliding = create({ algorithm: 'sliding-window', rate: '4/day' })
    assert.equal(await countAllowed(fixed, 'a', 9), 4)
    assert.equal(await countAllowed(sliding, 'b', 9), 4)
    assertDays((await fixed.take('a')).retryAfterMs, 1)
    assertDays((await sliding.take('b')).retryAfterMs, 1.25)
  },

  async 'refills under every algorithm by the time it gave'(create) {
    const algorithms = ['leaky-bucket', 'stepped', 'fixed-window', 'sliding-window'] as const
    const refills = algorithms.map(async (algorithm) => {
      const limiter = create({ algorithm, rate: '3/40ms', cost: 3 })
      await sleepAtLeast((await limiter.take(algorithm)).resetMs)
      return (await limiter.take(algorithm)).allowed
    })
    assert.deepEqual(await Promise.all(refills), [true, true, true, true])
  },

  async 'credits a refund only to the window that was charged'(create) {
    const limiter = create({ algorithm: 'fixed-window', rate: '3/20ms' })
    const earlier = await limiter.take('k', 2)
    await sleepAtLeast(earlier.resetMs)
    limiter.update({ rate: '3/day' })
    const current = await limiter.take('k', 3)
    await earlier.settle(0)
    assert.equal(await getRemaining(limiter, 'k'), 0)
    await current.settle(1)
    assert.equal(await getRemaining(limiter, 'k'), 2)
  },
}
