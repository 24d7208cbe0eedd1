const MAX_HOLD_MS = 50
const MAX_CONTENDED_HOLD_MS = 5
const CONTENTION_MEMORY_MS = 1000

/** Longer than `RETRY_MS`, so that another process retries while the lock is free. */
export const PAUSE_MS = 3
export const RETRY_MS = 1

/** SQLite's lock has no queue, so a busy process that never paused would starve the others into an outage. */
export class LockScheduler {
  private startedAt = 0
  private lastHeldAt = -Infinity
  private contendedAt = -Infinity

  /** Call before taking the lock. */
  shouldYield(): boolean {
    const now = performance.now()
    if (now - this.lastHeldAt > RETRY_MS) this.startedAt = now
    const isContended = now - this.contendedAt < CONTENTION_MEMORY_MS
    return now - this.startedAt > (isContended ? MAX_CONTENDED_HOLD_MS : MAX_HOLD_MS)
  }

  recordRelease(): void {
    this.lastHeldAt = performance.now()
  }

  recordContention(): void {
    this.contendedAt = performance.now()
  }
}
