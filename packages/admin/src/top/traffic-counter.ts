import type { LimitDecision } from '@spillway/core'
import { type Counter, Counters } from './counters.js'
import { createEmptySeries, type LimitReport, STEPS } from './report.js'

const KEYS_PER_REPORT = 100

/** One limit's requests in this process, during the present minute. */
export class TrafficCounter {
  private counters = new Counters()
  private series = createEmptySeries(STEPS)
  /** Counted since the last step, so that a request need not read the clock. */
  private allowed = 0
  private refused = 0

  readonly getRecord = (key: string): Counter => this.counters.getCounter(key)

  count({ key, remaining, capacity }: LimitDecision, isAllowed: boolean): void {
    const count = this.counters.getCounter(key)
    count.remaining = remaining
    count.capacity = capacity
    if (isAllowed) {
      count.allowed++
      this.allowed++
    } else {
      count.refused++
      this.refused++
    }
  }

  /** Attributes the pending counts to `step`. Returns whether there were any. */
  recordCount(step: number): boolean {
    const { allowed, refused } = this
    this.series.allowed[step]! += allowed
    this.series.refused[step]! += refused
    this.allowed = this.refused = 0
    return allowed + refused > 0
  }

  report(): LimitReport | undefined {
    const leaders = this.counters.listLargest(KEYS_PER_REPORT)
    if (leaders.length === 0) return undefined
    const keys = leaders.map(
      ({ key, allowed, refused, remaining, capacity }) =>
        [key, allowed, refused, remaining, capacity] as const,
    )
    return { ...structuredClone(this.series), keys }
  }

  startMinute(): void {
    this.counters = new Counters()
    this.series = createEmptySeries(STEPS)
  }
}
