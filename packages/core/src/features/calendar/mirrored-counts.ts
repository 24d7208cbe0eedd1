// The arithmetic of a period that is stored in three buckets. See `MirroredStore`.
import type { RefillTiming } from '../../algorithms/bucket-request.js'
import type { CalendarUnit, Period } from '../../limiter/limit-features.js'

/** Indexes into a period's buckets. */
export const UTC = 0
export const LOCAL = 1
export const BASELINE = 2

/** How far the store's clock may be behind the process's before a new local bucket is taken for the previous day's. */
const MAX_CLOCK_SKEW_MS = 15 * 60_000

export interface MirroredCounts {
  /** The units used in each bucket. */
  readonly bucketUnits: readonly number[]
  /** The units used in the period. */
  readonly totalUnits: number
  /**
   * - `'tracked'`: the total is UTC + local − baseline.
   * - `'no-baseline'`: the baseline was evicted, or both others were. The total is the larger of UTC and local.
   * - `'stale-local'`: after a change to a zone further west, the local bucket is the previous day's. The total is UTC's.
   */
  readonly state: 'tracked' | 'no-baseline' | 'stale-local'
}

/** A write that brings the buckets closer to the total, and leaves the total as it is. */
export interface Reconciliation {
  readonly kind: 'repay' | 'adjust'
  /** For each bucket: under `'repay'` the minimum that it is raised to, and under `'adjust'` the change. */
  readonly units: readonly number[]
}

export function readCounts(
  timings: readonly RefillTiming[],
  unit: CalendarUnit,
  period: Period,
): MirroredCounts {
  const bucketUnits = timings.map(({ usedUnits }) => usedUnits)
  const [utc, local, baseline] = bucketUnits as [number, number, number]
  const getFirstChargeMs = (index: number): number => timings[index]!.periodStart! / 1000
  if (unit === 'day' && local > 0 && getFirstChargeMs(LOCAL) < period.start - MAX_CLOCK_SKEW_MS)
    return { bucketUnits, totalUnits: utc, state: 'stale-local' }
  const baselineDelaysMs = [UTC, LOCAL].map((index) => getFirstChargeMs(BASELINE) - getFirstChargeMs(index))
  const isBaselineNewest = Math.min(...baselineDelaysMs) > 0
  const isBaselineOrphaned = Math.max(...baselineDelaysMs) < 0 && baseline > Math.max(utc, local)
  if (isBaselineNewest || isBaselineOrphaned)
    return { bucketUnits, totalUnits: Math.max(utc, local), state: 'no-baseline' }
  return { bucketUnits, totalUnits: Math.max(0, utc + local - baseline), state: 'tracked' }
}

/**
 * Copies what one bucket alone has received to the other two. Several processes may do so at once: a repeated raise
 * has no effect, and a repeated decrease is undone by the raise that its reply leads to.
 */
export function planReconciliation({
  bucketUnits,
  totalUnits,
  state,
}: MirroredCounts): Reconciliation | undefined {
  if (state === 'stale-local' || bucketUnits.every((units) => units === totalUnits)) return undefined
  if (state === 'no-baseline') {
    const isAnyLower = bucketUnits.some((units) => units < totalUnits)
    return isAnyLower ? { kind: 'repay', units: bucketUnits.map(() => totalUnits) } : undefined
  }
  const source = bucketUnits[LOCAL] === bucketUnits[BASELINE] ? UTC : LOCAL
  const change = bucketUnits[source]! - bucketUnits[BASELINE]!
  return change > 0
    ? { kind: 'repay', units: bucketUnits.map((units, index) => (index === source ? 0 : units + change)) }
    : { kind: 'adjust', units: bucketUnits.map((_, index) => (index === source ? 0 : change)) }
}
