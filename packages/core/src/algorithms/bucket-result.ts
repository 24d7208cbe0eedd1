// Converts a decided bucket to a `BucketResult`, in tokens and milliseconds.
import type { Bucket } from './bucket.js'
import { ceilMulDiv } from './integer-math.js'
import { getTimeAtUsage } from './bucket-usage.js'
import { CONTINUOUS, convertUnits, isStepped, type BucketConfig } from './bucket-config.js'
import { TOLERANCE } from './scale.js'
import type { CostSpec, BucketResult } from './bucket-request.js'

/** `used` is what the bucket lacks. Above the capacity, it is in debt. */
export function createBucketResult(
  key: string,
  costSpec: CostSpec,
  bucket: Bucket,
  used: number,
  fits: boolean,
  now: number,
): BucketResult {
  const { rule, renewsInMs } = costSpec
  const remaining = getRemainingTokens(costSpec, used + costSpec.reserved)
  const result = {
    name: costSpec.name,
    key,
    capacity: getCapacityTokens(costSpec),
    shadow: costSpec.shadow,
    allowed: fits,
    remaining,
    retryAfterMs: fits ? 0 : getRetryAfterMs(costSpec, bucket, used, now),
    resetMs: renewsInMs ?? getMsUntil(getTimeAtUsage(bucket, bucket.rule ?? rule, 0), now),
  }
  const hasPeriods = rule.refill !== CONTINUOUS && renewsInMs === undefined
  const needsTiming =
    hasPeriods || costSpec.reportsUsage || (remaining === 0 && (fits || rule.capacity === 0))
  return needsTiming ? withTiming(result, costSpec, bucket, used, now) : result
}

function withTiming(
  result: BucketResult,
  costSpec: CostSpec,
  bucket: Bucket,
  used: number,
  now: number,
): BucketResult {
  const { name, key, capacity, shadow, allowed, remaining, retryAfterMs, resetMs } = result
  const { rule, renewsInMs, scale } = costSpec
  const timing = {
    refillMs: allowed ? (renewsInMs ?? getNextRefillMs(costSpec, bucket, remaining, now)) : undefined,
    periodStart: rule.refill === CONTINUOUS ? undefined : bucket.anchor,
    debt: (Math.max(0, used - rule.capacity) / rule.unit) * scale,
    usedUnits: used,
  }
  return { name, key, capacity, shadow, allowed, remaining, retryAfterMs, resetMs, timing }
}

function getCapacityTokens({ rule, scale }: CostSpec): number {
  return scale === 1 ? rule.tokens : getScaledCapacity(rule, scale)
}

/** The units that whole `tokens` take from the bucket, at most all of it. */
export function toScaledUnits({ rule, scale }: CostSpec, tokens: number): number {
  return Math.min(rule.capacity, Math.floor((tokens * rule.unit) / scale))
}

/** Whole seconds in which `units` arrive; Infinity at rate 0. */
export function getRefillSeconds(rule: BucketConfig, units: number): number {
  if (rule.gain === 0) return Infinity
  const micros = isStepped(rule)
    ? Math.ceil(units / rule.gain) * rule.period
    : ceilMulDiv(units, rule.period, rule.gain)
  return Math.ceil(micros / 1e6)
}

/** The whole tokens in a bucket that lacks `used` units. */
export function toWholeTokens(rule: BucketConfig, used: number): number {
  return Math.floor((rule.capacity - used) / rule.unit)
}

function getRemainingTokens({ rule, scale }: CostSpec, used: number): number {
  if (used >= rule.capacity) return 0
  if (scale === 1) return toWholeTokens(rule, used)
  const tokens = (rule.capacity - used) / rule.unit
  return Math.floor(used === 0 ? getScaledCapacity(rule, scale) : tokens * scale * TOLERANCE)
}

/** However small a positive scale, a full bucket still admits one token. */
function getScaledCapacity({ capacity, tokens, unit }: BucketConfig, scale: number): number {
  return scale === 0 ? 0 : Math.max(Math.min(1, tokens), Math.round(capacity * scale) / unit)
}

function getRetryAfterMs(
  { rule, requiredUnits, queuedUnits = 0, renewsInMs }: CostSpec,
  bucket: Bucket,
  used: number,
  now: number,
): number {
  if (requiredUnits > rule.capacity || rule.capacity === 0) return Infinity
  if (renewsInMs !== undefined) return used + requiredUnits + queuedUnits > rule.capacity ? renewsInMs : 1
  return Math.max(1, getMsUntilAvailable(rule, bucket, requiredUnits + queuedUnits, now))
}

function getNextRefillMs(
  costSpec: CostSpec,
  bucket: Bucket,
  remaining: number,
  now: number,
): number | undefined {
  const { rule, reserved } = costSpec
  if (remaining === 0)
    return getMsUntilAvailable(
      rule,
      bucket,
      Math.min(rule.capacity, toScaledUnits(costSpec, 1) + reserved),
      now,
    )
  return isStepped(rule) && rule.gain > 0 ? getMsUntil(bucket.anchor + rule.period, now) : undefined
}

/** Until the bucket has gained enough to pay `units`, even if it cannot hold that many. */
function getMsUntilAvailable(rule: BucketConfig, bucket: Bucket, units: number, now: number): number {
  // After a change of rule, the bucket may still refill under the old one.
  const inForce = bucket.rule ?? rule
  return getMsUntil(
    getTimeAtUsage(bucket, inForce, Math.floor(convertUnits(rule.capacity - units, rule, inForce))),
    now,
  )
}

export function getMsUntil(time: number, now: number): number {
  return time <= now ? 0 : Math.ceil((time - now) / 1000)
}
