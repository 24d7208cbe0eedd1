import { createLimiter } from '@spillway/core'
import { expect, it } from 'vitest'

const PACED = ['token-bucket', 'stepped', 'fixed-window', 'sliding-window']

it.each(PACED)('%s pays off a large debt at its rate', (algorithm) => {
  let now = 0
  const limiter = createLimiter({ algorithm, rate: '100/min', clock: () => now })
  limiter.take('key').settle(10_000)
  const { retryAfterMs } = limiter.take('key')
  expect(retryAfterMs).toBeGreaterThan(99 * 60_000)
  now = retryAfterMs - 1
  expect(limiter.take('key').allowed).toBe(false)
  now = retryAfterMs
  expect(limiter.take('key').allowed).toBe(true)
})

it.each(PACED)('%s keeps to a very low scale', (algorithm) => {
  let now = 0
  let admitted = 0
  const limiter = createLimiter({ algorithm, rate: '10/min', scale: () => 0.01, clock: () => now })
  for (; now < 100 * 60_000; now += 1000) if (limiter.take('key').allowed) admitted++
  expect(admitted).toBe(10)
})
