import { type Bucket, copyBucket, restartBucket, getUtcStepStart } from './bucket.js'
import { changeConfig } from './config-change.js'
import { getExpiryTime, getFadingAfter, MAX_IDLE, getSpentAfter, getUsedUnitsAt } from './bucket-usage.js'
import {
  CONTINUOUS,
  hasSamePeriods,
  hasSameRefill,
  type BucketConfig,
  SLIDING,
  UTC_ALIGNED_INTERVAL,
} from './bucket-config.js'

/** Brings the bucket up to `now` under its own rule, then puts it under `rule`. Returns the units it lacks. */
export function refillBucket(bucket: Bucket, rule: BucketConfig, now: number): number {
  const previous = bucket.rule
  bucket.rule = rule
  if (previous === undefined) return restartBucket(bucket, rule, rule.capacity - rule.initial, now)

  const at = Math.max(now, bucket.anchor)
  const elapsed = at - bucket.anchor
  const used = getUsedUnitsAt(bucket, previous, now)
  if (used === 0 || elapsed > MAX_IDLE) {
    const expired = (used === 0 && previous.linger === 0) || now >= getExpiryTime(bucket, previous)
    if (expired) return restartBucket(bucket, rule, rule.capacity - rule.initial, at)
    if (used === 0) return restartBucket(bucket, rule, 0, at)
  }
  if (elapsed >= previous.period) moveAnchor(bucket, previous, elapsed)
  const runsOn =
    hasSameRefill(previous, rule) || (rule.refill !== CONTINUOUS && hasSamePeriods(previous, rule))
  return runsOn ? used : changeConfig(bucket, previous, rule, used, at)
}

/** Moves to the start of the current period. */
function moveAnchor(bucket: Bucket, rule: BucketConfig, elapsed: number): void {
  const periods = Math.floor(elapsed / rule.period)
  if (rule.refill === SLIDING) bucket.fading = getFadingAfter(bucket, rule, periods)
  skipPeriods(bucket, rule, periods)
}

/** Moves the refill of whole periods out of `spent`. */
export function skipPeriods(bucket: Bucket, rule: BucketConfig, periods: number): void {
  bucket.anchor += periods * rule.period
  bucket.spent = getSpentAfter(bucket, rule, periods)
}

/**
 * For a bucket just loaded from a server, whose clock may have stepped back: refill goes on from the new time.
 * Returns a copy if that changes it. A UTC step that the clock has only just gone back over must not pay twice.
 */
export function followClock(bucket: Bucket, now: number): Bucket {
  const { rule, anchor } = bucket
  if (rule === undefined || anchor <= now) return bucket
  const isUtc = rule.refill === UTC_ALIGNED_INTERVAL
  if (isUtc && anchor - now <= rule.period) return bucket
  return Object.assign(copyBucket(bucket), { anchor: isUtc ? getUtcStepStart(now, rule) : now })
}
