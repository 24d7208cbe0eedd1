// Constant limits in memory take the direct path. A `skip` function sends the same limits down the general one.
import { createLimiter, memoryStore } from '@spillway/core'
import * as fc from 'fast-check'
import { expect, it } from 'vitest'

const rates = fc.constantFrom('3/s', '7/min', '1000000/s', '1/day', '0/s')
const limits = fc.record({
  rate: rates,
  capacity: fc.constantFrom(1, 2.5, 10, 1e9),
  algorithm: fc.constantFrom('token-bucket', 'token-bucket', 'fixed-window', 'sliding-window'),
  reserve: fc.constantFrom(0, 0, 0.25),
})
const steps = fc.record({
  advanceMs: fc.constantFrom(0, 0, 0.001, 1, 333, 10_000, 4e11, -5),
  key: fc.constantFrom('a', 'b', '~c', 'd', 'e'),
  cost: fc.constantFrom(undefined, undefined, undefined, 0, 0.3, 2),
  action: fc.constantFrom('none', 'none', 'none', 'settle', 'update', 'sweep', 'clear', 'reset'),
  rate: rates,
})

function runSteps(limitOptions, history, extraOptions) {
  let now = 0
  const store = memoryStore({ clock: () => now, maxKeys: 100 })
  const entries = limitOptions.map(({ capacity, ...options }, index) => ({
    name: `limit${index}`,
    ...options,
    ...(options.algorithm === 'token-bucket' && { capacity }),
  }))
  const limiter = createLimiter({ store, limits: entries, ...extraOptions })
  const decisions = history.map(({ advanceMs, key, cost, action, rate }) => {
    now += advanceMs
    const decision = limiter.take(key, cost)
    if (action === 'settle') decision.settle(0.5, 'limit0')
    if (action === 'update') limiter.update({ rate }, 'limit0')
    if (action === 'sweep' || action === 'clear') store[action]()
    if (action === 'reset') limiter.reset(key)
    return decision
  })
  store.stopTimers()
  return { decisions, stats: limiter.stats() }
}

it('decides as the general path does', () => {
  const property = fc.property(
    fc.array(limits, { minLength: 1, maxLength: 3 }),
    fc.array(steps, { minLength: 10, maxLength: 60, size: 'max' }),
    (limitOptions, history) => {
      const expected = runSteps(limitOptions, history, { skip: () => false })
      expect(runSteps(limitOptions, history, {})).toEqual(expected)
    },
  )
  return fc.assert(property, { seed: 25, numRuns: 400 })
})

it('calls each key function once and in order, when one returns a promise', async () => {
  const calls = []
  const createLimit = (name, wrap) => ({
    name,
    rate: '1/day',
    key: (subject) => (calls.push(name), wrap(subject)),
  })
  const limiter = createLimiter({
    limits: [createLimit('a', String), createLimit('b', async (key) => key), createLimit('c', String)],
  })
  expect([(await limiter.take('k')).allowed, (await limiter.take('k')).allowed]).toEqual([true, false])
  expect(calls.join('')).toBe('abcabc')
})
