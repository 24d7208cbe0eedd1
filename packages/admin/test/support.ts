import { createAdmin } from '@spillway/admin'
import { createLimiter, memoryStore } from '@spillway/core'
import { onTestFinished, vi } from 'vitest'

export const START = Date.UTC(2027, 0, 10)
export const DAY = 86_400_000

/** In fake time. `join` adds another process's limiter and admin on the same store. */
export function administered(options) {
  vi.useFakeTimers({ now: START })
  onTestFinished(() => void vi.useRealTimers())
  const store = memoryStore({ clock: () => Date.now() })
  function join(changes) {
    const limiter = createLimiter({ name: 'api', store, ...options, ...changes })
    const admin = createAdmin(limiter)
    onTestFinished(() => admin.close())
    return { limiter, admin }
  }
  return { ...join(), join, store, pass: (ms) => vi.advanceTimersByTimeAsync(ms) }
}
