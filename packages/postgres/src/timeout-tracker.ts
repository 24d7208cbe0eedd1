import { createTimeoutError, TimeoutTimer } from '@spillway/core/driver'

/** Elapsed time is counted in ticks, so an event-loop stall of any length counts as one tick. */
const TICKS_PER_TIMEOUT = 10

interface PendingTimeout {
  tickCount: number
  readonly onTimeout: (error: Error) => void
}

/** Applies a fixed timeout to queued jobs and queries. A timer for each would add latency to a single decision. */
export class TimeoutTracker extends TimeoutTimer<PendingTimeout> {
  constructor(private readonly timeoutMs: number) {
    super(timeoutMs / TICKS_PER_TIMEOUT, { keepsProcessAlive: false })
  }

  /** Calls `onTimeout` after `timeoutMs`, unless the returned function is called first. */
  startTimeout(onTimeout: PendingTimeout['onTimeout']): () => void {
    const entry = { tickCount: 0, onTimeout }
    this.addEntry(entry)
    return () => void this.removeEntry(entry)
  }

  protected checkEntries(): void {
    for (const entry of this.entries) {
      if (++entry.tickCount > TICKS_PER_TIMEOUT && this.removeEntry(entry))
        entry.onTimeout(createTimeoutError(this.timeoutMs))
    }
  }
}
