// How full a bucket is at a given time, and when it will be, under each of the three refill rules.
import { TEN_YEARS_MS } from '../options/duration.js'
import type { Bucket } from './bucket.js'
import { ceilMulDiv, floorMulDiv } from './integer-math.js'
import { CONTINUOUS, type BucketConfig, SLIDING } from './bucket-config.js'

export const MAX_IDLE: number = TEN_YEARS_MS * 1000

/** The units that the bucket lacks at `now`, counting one that has partly arrived as lacking. */
export function getUsedUnitsAt(bucket: Bucket, rule: BucketConfig, now: number): number {
  const elapsed = Math.max(0, now - bucket.anchor)
  if (rule.refill !== CONTINUOUS) return getUsedUnitsInPeriods(bucket, rule, elapsed)
  return getContinuousUsage(bucket, rule, elapsed)
}

/** Under continuous refill, the units that the bucket lacks `elapsed` microseconds after its anchor. */
export function getContinuousUsage(bucket: Bucket, rule: BucketConfig, elapsed: number): number {
  return Math.max(0, bucket.spent - floorMulDiv(elapsed, rule.gain, rule.period))
}

/** Under continuous refill, the time at which `units` have arrived since the anchor. `rule.gain` must be above 0. */
export function getContinuousTime(bucket: Bucket, rule: BucketConfig, units: number): number {
  return bucket.anchor + ceilMulDiv(units, rule.period, rule.gain)
}

function getUsedUnitsInPeriods(bucket: Bucket, rule: BucketConfig, elapsed: number): number {
  const { period } = rule
  const periods = Math.floor(elapsed / period)
  const spent = getSpentAfter(bucket, rule, periods)
  if (rule.refill !== SLIDING) return spent
  return spent + ceilMulDiv(getFadingAfter(bucket, rule, periods), (periods + 1) * period - elapsed, period)
}

export function getSpentAfter({ spent }: Bucket, { gain }: BucketConfig, periods: number): number {
  return Math.max(0, spent - periods * gain)
}

/** A sliding period hands on at most its own gain to fade. Debt beyond that stays spent. */
export function getFadingAfter(bucket: Bucket, rule: BucketConfig, periods: number): number {
  return periods === 0 ? bucket.fading : Math.min(rule.gain, getSpentAfter(bucket, rule, periods - 1))
}

/**
 * The first moment at which the bucket lacks no more than `used` units; Infinity at rate 0. A negative `used`
 * asks when that much more would have arrived, if it were taken as it came.
 */
export function getTimeAtUsage(bucket: Bucket, rule: BucketConfig, used: number): number {
  if (rule.refill === SLIDING) return getSlidingTimeAtUsage(bucket, rule, used)
  const deficit = bucket.spent - used
  if (deficit <= 0) return -Infinity
  if (rule.gain === 0) return Infinity
  if (rule.refill === CONTINUOUS) return getContinuousTime(bucket, rule, deficit)
  return bucket.anchor + countStepsUntil(bucket.spent, rule, used) * rule.period
}

/** A step that is larger than the bucket serves only what the bucket holds. */
function countStepsUntil(spent: number, { gain, capacity }: BucketConfig, used: number): number {
  if (used >= 0 || gain <= capacity) return Math.ceil((spent - used) / gain)
  return Math.ceil(spent / gain) + Math.ceil(-used / capacity)
}

function getSlidingTimeAtUsage(bucket: Bucket, rule: BucketConfig, used: number): number {
  const { spent, fading, anchor } = bucket
  const { gain, period } = rule
  if (spent + fading <= used) return -Infinity
  if (spent > used && gain === 0) return Infinity
  if (used < 0) {
    const laps = Math.ceil(-used / gain)
    return Math.max(anchor, getSlidingTimeAtUsage(bucket, rule, used + laps * gain)) + laps * period
  }
  const periods = spent <= used ? 0 : Math.ceil((spent - used) / gain)
  const room = used - getSpentAfter(bucket, rule, periods)
  return anchor + (periods + 1) * period - floorMulDiv(room, period, getFadingAfter(bucket, rule, periods))
}

/** From this moment a bucket counts as new, whether or not its store has dropped it yet. */
export function getExpiryTime(bucket: Bucket, rule: BucketConfig): number {
  const fullAt = Math.max(bucket.anchor, getTimeAtUsage(bucket, rule, 0))
  return Math.min(fullAt + rule.linger, bucket.anchor + rule.period + MAX_IDLE)
}
