import { ArraySet } from './array-set.js'

export function createTimeoutError(timeoutMs: number): Error {
  return new Error(`The server did not answer within ${timeoutMs} ms.`)
}

/**
 * Times pending calls on one interval timer, which stops when there are none. A subclass adds a bounded amount to each
 * entry's elapsed time at each tick, so that an event-loop stall does not cause a timeout.
 */
export abstract class TimeoutTimer<Entry> {
  protected readonly entries: ArraySet<Entry> = new ArraySet()
  private timer: NodeJS.Timeout | undefined = undefined

  constructor(
    protected readonly tickMs: number,
    private readonly options: { readonly keepsProcessAlive: boolean },
  ) {}

  isPending(entry: Entry): boolean {
    return this.entries.has(entry)
  }

  /** Returns false if `entry` has already timed out or been removed. */
  removeEntry(entry: Entry): boolean {
    return this.entries.delete(entry)
  }

  stopIfIdle(): void {
    if (this.entries.size > 0) return
    clearInterval(this.timer)
    this.timer = undefined
  }

  protected addEntry(entry: Entry): void {
    this.entries.add(entry)
    if (this.timer === undefined) this.startTimer()
  }

  /** Called at each tick. */
  protected abstract checkEntries(): void

  private startTimer(): void {
    this.timer = setInterval(() => {
      this.checkEntries()
      this.stopIfIdle()
    }, this.tickMs)
    if (!this.options.keepsProcessAlive) this.timer.unref()
  }
}
