import type { DurableLimit } from '../../algorithms/bucket-request.js'
import { SpillwayError } from '../../options/errors.js'
import { runWithoutAsyncContext } from '../../platform/async-context.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'

/** A change to a quota or slot bucket that a shared store could not write. */
export interface LostWrite {
  readonly limit: string
  /** As stored: secrets and long keys are hashed. */
  readonly key: string
  /** The bucket's period as it is stored, such as `'month-2027-01-31'`. */
  readonly period: string
  /** The tokens that the stored usage lacks. Negative for a refund or a release. */
  readonly amount: number
  /** Set where a batch for this bucket was sent and not answered, so the server may have applied that batch. */
  readonly isUncertain: boolean
}

/** The argument of the `storeError` event. */
export interface StoreError extends Error {
  /** Set where writes were dropped. */
  readonly lostWrites?: readonly LostWrite[]
  /** Set where the server lost data: the number of buckets that this process restored. */
  readonly restoredKeys?: number
}

interface Report {
  readonly lostWrites: LostWrite[]
  restoredKeys: number
}

const REPORT_INTERVAL_MS = 1000
const MAX_WRITES_PER_REPORT = 10_000
const MAX_WRITES_IN_MESSAGE = 20

/** Reports lost writes and restored buckets to their limiters. Reports within a second of the last are combined. */
export class LossReporter {
  private readonly reports = new Map<DurableLimit['reporter'], Report>()
  private flushedAt = -Infinity
  private timer: NodeJS.Timeout | undefined = undefined

  constructor(
    private readonly storeName: string,
    private readonly onReport: () => void,
  ) {}

  addLostWrite(limit: DurableLimit, write: LostWrite): void {
    if (this.getReport(limit).lostWrites.push(write) >= MAX_WRITES_PER_REPORT) this.flush()
  }

  addRestoredKey(limit: DurableLimit): void {
    this.getReport(limit).restoredKeys++
  }

  /** Call after adding. The timer keeps the process alive, as a report is the only record of a lost write. */
  flushSoon(): void {
    if (this.reports.size === 0 || this.timer !== undefined) return
    const delayMs = REPORT_INTERVAL_MS - (getMonotonicMicros() - this.flushedAt) / 1000
    if (delayMs <= 0) this.flush()
    else this.timer = runWithoutAsyncContext(() => setTimeout(() => this.flush(), delayMs))
  }

  flush(): void {
    clearTimeout(this.timer)
    this.timer = undefined
    const reports = [...this.reports]
    this.reports.clear()
    for (const [reporter, { lostWrites, restoredKeys }] of reports) {
      this.flushedAt = getMonotonicMicros()
      this.onReport()
      if (lostWrites.length > 0)
        reporter.reportStoreError(this.createError(describeLostWrites(lostWrites), { lostWrites }))
      if (restoredKeys > 0) {
        const reason = `The server lost data, as after a failover, a restart or an eviction. Buckets restored from what this process last saw: ${restoredKeys}.`
        reporter.reportStoreError(this.createError(reason, { restoredKeys }))
      }
    }
  }

  private getReport({ reporter }: DurableLimit): Report {
    return this.reports.getOrInsertComputed(reporter, () => ({ lostWrites: [], restoredKeys: 0 }))
  }

  private createError(reason: string, details: Partial<StoreError>): StoreError {
    return Object.assign(
      new SpillwayError('SPILLWAY_STORE_UNAVAILABLE', 'store', this.storeName, reason),
      details,
    )
  }
}

function describeLostWrites(writes: readonly LostWrite[]): string {
  const listed = writes
    .slice(0, MAX_WRITES_IN_MESSAGE)
    .map(({ limit, key, amount }) => `${limit} ${JSON.stringify(key)}: ${amount}`)
  const ellipsis = writes.length > listed.length ? ', …' : ''
  return `Writes that could not be stored: ${writes.length} (${listed.join(', ')}${ellipsis}). The error's lostWrites lists them.`
}
