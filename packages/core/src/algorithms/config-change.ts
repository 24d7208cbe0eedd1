// Converts a bucket to a new `BucketConfig`. The time since `bucket.anchor` is credited exactly once, under the old or the new one.
import { type Bucket, restartBucket, getUtcStepStart } from './bucket.js'
import { ceilMulDiv, floorMulDiv } from './integer-math.js'
import { getExpiryTime, getTimeAtUsage, getUsedUnitsAt } from './bucket-usage.js'
import {
  CONTINUOUS,
  convertUnits,
  hasSameRefill,
  type BucketConfig,
  SLIDING,
  UTC_ALIGNED_INTERVAL,
} from './bucket-config.js'
import type { CostSpec } from './bucket-request.js'

/** For a bucket that is in its current period under `from`, and lacks `used`. Returns what it lacks under `to`. */
export function changeConfig(
  bucket: Bucket,
  from: BucketConfig,
  to: BucketConfig,
  used: number,
  now: number,
): number {
  if (from.refill !== CONTINUOUS) return convertPeriodicBucket(bucket, from, to, used, now)
  const keepsFlowing = to.refill === CONTINUOUS && from.unit === to.unit && from.gain > 0 && to.gain > 0
  if (!keepsFlowing) return restartBucket(bucket, to, Math.ceil(convertUnits(used, from, to)), now)
  // The anchor is set back for the unit that has partly arrived, or frequent changes would stop all refill.
  const sinceLastUnit = now - bucket.anchor - ceilMulDiv(bucket.spent - used, from.period, from.gain)
  const partOfUnit = (sinceLastUnit * from.gain) / from.period
  return restartBucket(bucket, to, used, now - Math.floor((partOfUnit * to.period) / to.gain))
}

/**
 * The new rule's periods count from the start of the old one's. Those that are over already are paid out at the
 * lower of the two rates, so that a visit to another plan gains nothing.
 */
function convertPeriodicBucket(
  bucket: Bucket,
  from: BucketConfig,
  to: BucketConfig,
  used: number,
  now: number,
): number {
  const convert = (units: number): number => Math.ceil(convertUnits(units, from, to))
  const since = getActiveSince(bucket, from, now)
  const firstStart = to.refill === UTC_ALIGNED_INTERVAL ? getUtcStepStart(since, to) : since
  const start = to.refill === CONTINUOUS ? now : now - ((now - firstStart) % to.period)
  const earnedIn = (time: number): number =>
    Math.min(
      floorMulDiv(time, to.gain, to.period),
      Math.floor(convertUnits(floorMulDiv(time, from.gain, from.period), from, to)),
    )
  // What is fading has served its whole period, which a shorter one pays for at once.
  const fading = from.refill === SLIDING ? convert(bucket.fading) : 0
  const unpaid = to.period < from.period ? Math.max(0, fading - earnedIn(from.period)) : fading
  // What has faded meanwhile was paid for by the same time, so the better of the two counts, not their sum.
  const lacking = Math.min(convert(used), convert(bucket.spent) + unpaid - earnedIn(start - firstStart))
  if (lacking <= 0) return restartBucket(bucket, to, 0, now)

  const stillFading = Math.min(lacking, convert(used) - convert(bucket.spent))
  restartBucket(bucket, to, lacking, start)
  if (to.refill === UTC_ALIGNED_INTERVAL) bucket.fading = Math.max(1, now - start)
  if (to.refill === SLIDING) spreadFadingUnits(bucket, to, stillFading, start + to.period - now)
  return lacking
}

/** A UTC period may have begun long before the key came, so only an earlier change shows that it was there. */
function getActiveSince({ anchor, fading }: Bucket, { refill }: BucketConfig, now: number): number {
  if (refill !== UTC_ALIGNED_INTERVAL) return anchor
  return fading > 0 ? Math.min(now, anchor + fading) : now
}

/** Lets `units` of what is spent fade in the `rest` of the period, as far as the rate allows. */
function spreadFadingUnits(
  bucket: Bucket,
  { gain, period }: BucketConfig,
  units: number,
  rest: number,
): void {
  bucket.fading = Math.min(gain, floorMulDiv(units, period, rest))
  bucket.spent -= ceilMulDiv(bucket.fading, rest, period)
}

/** The rule under which the bucket is still refilling, with the sizes of `rule`. Otherwise `rule` itself. */
export function getEffectiveConfig(bucket: Bucket, rule: BucketConfig, now: number): BucketConfig {
  const stored = bucket.rule
  if (stored === undefined || hasSameRefill(stored, rule)) return rule
  if (getUsedUnitsAt(bucket, stored, now) === 0 || now >= getExpiryTime(bucket, stored)) return rule
  const capacity = Math.floor(convertUnits(rule.capacity, rule, stored))
  return { ...stored, capacity, tokens: rule.tokens, initial: capacity }
}

/**
 * Whether a cost specification that does not fit is due sooner under its own rule than under the `old` one. What was spent under
 * one plan must not lock a key out for the far longer time that another needs to refill it.
 */
export function shouldAdoptConfig(
  before: Bucket,
  old: BucketConfig,
  after: Bucket,
  { rule, requiredUnits, queuedUnits }: CostSpec,
): boolean {
  const affordable = queuedUnits === undefined ? Math.max(0, rule.capacity - requiredUnits) : 0
  const dueBefore = getTimeAtUsage(before, old, Math.floor(convertUnits(affordable, rule, old)))
  return getTimeAtUsage(after, rule, affordable) < dueBefore
}
