import { createLimiter, memoryStore, SpillwayError } from '@spillway/core'
import { expect } from 'vitest'

export const SECOND = 1000
export const MINUTE = 60 * SECOND
export const HOUR = 60 * MINUTE
export const DAY = 24 * HOUR

/** A limiter on a store of its own, whose time moves only through `advance`. */
export function manualLimiter(options, storeOptions = {}) {
  let now = 0
  const store = memoryStore({ ...storeOptions, clock: () => now })
  const advance = (ms) => (now += ms)
  return { limiter: createLimiter({ ...options, store }), store, advance }
}

/** How many of `count` takes in a row are allowed. */
export function admitted(limiter, subject, count) {
  return Array.from({ length: count }, () => limiter.take(subject)).filter(({ allowed }) => allowed).length
}

/** The SpillwayError that `action` must throw. */
export function errorFrom(action) {
  let thrown
  try {
    action()
  } catch (error) {
    thrown = error
  }
  expect(thrown).toBeInstanceOf(SpillwayError)
  return thrown
}
