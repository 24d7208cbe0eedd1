// The usual `take` under continuous refill. It calls only functions that have no branch for another algorithm, so V8
// inlines all of them and allocates none of their floating-point numbers.
import { CONTINUOUS } from './bucket-config.js'
import type { BucketResult, CostSpec } from './bucket-request.js'
import { getMsUntil, toWholeTokens } from './bucket-result.js'
import { getContinuousTime, getContinuousUsage, MAX_IDLE } from './bucket-usage.js'
import { type Bucket, restartBucket } from './bucket.js'
import { skipPeriods } from './refill.js'

/** Whether `takeTokens` accepts `costSpec`, which must be one that `consume` accepts. */
export function isPlainTokenCost({ rule, cost, requiredUnits, scale }: CostSpec): boolean {
  return rule.refill === CONTINUOUS && rule.gain > 0 && cost > 0 && requiredUnits === cost && scale === 1
}

/** `consume`, where a whole token is left afterwards. Otherwise returns undefined, and leaves `bucket` unchanged. */
export function takeTokens(
  bucket: Bucket,
  key: string,
  costSpec: CostSpec,
  now: number,
): BucketResult | undefined {
  const { rule, cost } = costSpec
  const elapsed = bucket.rule === undefined ? 0 : now - bucket.anchor
  const used = bucket.rule === undefined ? 0 : getContinuousUsage(bucket, rule, elapsed)
  const remaining = toWholeTokens(rule, used + cost)
  if (remaining < 1 || elapsed < 0 || elapsed > MAX_IDLE) return undefined
  if (used === 0) restartBucket(bucket, rule, 0, now)
  else if (elapsed >= rule.period) skipPeriods(bucket, rule, Math.floor(elapsed / rule.period))
  bucket.rule = rule
  bucket.spent += cost
  const resetMs = getMsUntil(getContinuousTime(bucket, rule, bucket.spent), now)
  return {
    name: costSpec.name,
    key,
    capacity: rule.tokens,
    shadow: false,
    allowed: true,
    remaining,
    retryAfterMs: 0,
    resetMs,
  }
}
