import { createLimiter, memoryStore } from '@spillway/core'
import { onTestFinished, vi } from 'vitest'

/** A shared store: a memory store that decides `delayMs` after it is asked, and answers as long after that. */
export function distantStore(delayMs, memory = memoryStore()) {
  const travel = () => new Promise((resolve) => setTimeout(resolve, delayMs))
  return {
    shared: true,
    stats: () => memory.stats(),
    async apply(kind, bucketRequests) {
      await travel()
      const storeResult = memory.apply(kind, bucketRequests)
      await travel()
      return storeResult
    },
  }
}

export const advanceFakeTimers = (ms) => vi.advanceTimersByTimeAsync(ms)

/**
 * A limiter under fake timers. `join(label, subject, options)` waits, and notes the end in `log`, as in
 * 'a allowed 1000'. `timers()` counts the timers, apart from the store's sweeper.
 */
export function waitingLimiter(options, wrapStore = (memory) => memory) {
  vi.useFakeTimers()
  onTestFinished(() => vi.useRealTimers())
  const memory = memoryStore()
  const limiter = createLimiter({ name: 'test', ...options, store: wrapStore(memory) })
  const log = []
  const start = Date.now()
  const now = () => Date.now() - start

  function join(label, subject = 'key', waitOptions = {}) {
    const waiting = limiter.wait(subject, waitOptions)
    waiting
      .then(
        ({ allowed }) => (allowed ? 'allowed' : 'refused'),
        () => 'rejected',
      )
      .then((end) => log.push(`${label} ${end} ${now()}`))
    return waiting
  }
  function timers() {
    memory.stopTimers()
    return vi.getTimerCount()
  }
  return { limiter, memory, log, now, join, timers }
}
