import { getRefillSeconds, toScaledUnits } from '../algorithms/bucket-result.js'
import type { BucketConfig } from '../algorithms/bucket-config.js'
import type { CostSpec, BucketResult } from '../algorithms/bucket-request.js'
import type { LimitCostSpec, LimitStoreResult } from '../limiter/limit.js'

/** What the headers say of a limit that is the same for every request. */
export interface QuotaPolicy {
  readonly name: string
  /** As a structured field's string. */
  readonly quotedName: string
  /** Whole tokens. */
  readonly capacity: number
  /** The seconds in which an empty bucket fills; Infinity at rate 0. */
  readonly window: number
  /** Its item in `RateLimit-Policy`. */
  readonly item: string
}

/** What the headers say of one limit. Times are whole seconds, and Infinity when they never come. */
export interface Quota {
  readonly policy: QuotaPolicy
  readonly refused: boolean
  readonly available: number
  /** The span over which `available` may be spent within the rate, or until the next step. When empty or refused, the wait. */
  readonly window: number
  /** Until the bucket is full. When empty or refused, the wait. */
  readonly reset: number
}

/** Adds a decision's limits to those of earlier limiters. Of two with one name, the tighter stays. Never empty. */
export function addQuotas<Request>(
  earlier: readonly Quota[] | undefined,
  { bucketRequests, results }: LimitStoreResult<Request>,
): readonly Quota[] | undefined {
  let quotas = earlier
  for (let index = 0; index < results.length; index++) {
    const { costSpec } = bucketRequests[index]!
    if (!costSpec.limit.inHeaders) continue
    const quota = createQuota(costSpec, results[index]!)
    if (quotas === undefined) quotas = [quota]
    else quotas = earlier === undefined ? [...quotas, quota] : mergeQuota(quotas, quota)
  }
  return quotas
}

function createQuota<Request>(costSpec: LimitCostSpec<Request>, result: BucketResult): Quota {
  const { allowed: fits, remaining: available, retryAfterMs, resetMs } = result
  const policy = getPolicy(costSpec, Math.floor(result.capacity))
  if (costSpec.holdsSlots) {
    const wait = fits ? Infinity : toSeconds(retryAfterMs)
    return { policy, refused: !fits, available, window: wait, reset: wait }
  }
  const waitMs = fits ? (costSpec.renewsInMs ?? result.timing?.refillMs) : retryAfterMs
  const window =
    waitMs === undefined
      ? getRefillSeconds(costSpec.rule, toScaledUnits(costSpec, available))
      : toSeconds(waitMs)
  return {
    policy,
    refused: !fits,
    available,
    window,
    reset: fits && available > 0 ? toSeconds(resetMs) : window,
  }
}

/** A rule belongs to one limit, so it fixes the name too. Its capacity can still be scaled, and months differ in length. */
const policies = new WeakMap<BucketConfig, QuotaPolicy>()

function getPolicy<Subject>(costSpec: LimitCostSpec<Subject>, capacity: number): QuotaPolicy {
  const { rule, period, holdsSlots } = costSpec
  const known = policies.get(rule)
  const window = holdsSlots ? Infinity : period ? toSeconds(period.end - period.start) : known?.window
  return known?.capacity === capacity && known.window === window
    ? known
    : createPolicy(costSpec, capacity, window)
}

function createPolicy(
  { rule, name, holdsSlots }: CostSpec,
  capacity: number,
  window = Math.max(1, getRefillSeconds(rule, rule.capacity)),
): QuotaPolicy {
  const quotedName = `"${name.replace(/["\\]/g, '\\$&')}"`
  const item = `${quotedName};q=${capacity}${holdsSlots ? ';qu="concurrent-requests"' : formatParameter(';w=', window)}`
  const policy = { name, quotedName, capacity, window, item }
  policies.set(rule, policy)
  return policy
}

function mergeQuota(quotas: readonly Quota[], quota: Quota): readonly Quota[] {
  const name = quota.policy.name.toLowerCase()
  const index = quotas.findIndex(({ policy }) => policy.name.toLowerCase() === name)
  return index < 0 ? [...quotas, quota] : quotas.with(index, getStricterQuota(quotas[index]!, quota))
}

/** A refusal first, then fewer tokens, then the longer wait. */
export function getStricterQuota(a: Quota, b: Quota): Quota {
  if (a.refused !== b.refused) return a.refused ? a : b
  if (!a.refused && a.available !== b.available) return a.available < b.available ? a : b
  return a.window >= b.window ? a : b
}

/** The largest integer that a structured field holds. */
const MAX_INTEGER = 999_999_999_999_999

export function toSeconds(ms: number): number {
  return Math.ceil(ms / 1000)
}

/** Formats finite seconds as a header's integer. */
export function formatSeconds(seconds: number): string {
  return String(Math.min(seconds, MAX_INTEGER))
}

/** A time that never comes is left out. */
export function formatParameter(prefix: string, seconds: number): string {
  return seconds === Infinity ? '' : prefix + formatSeconds(seconds)
}
