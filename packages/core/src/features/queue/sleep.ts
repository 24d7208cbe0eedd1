// Computes a waiter's predicted wait, and the delay before its queue's next attempt.
import { isStepped, SLIDING } from '../../algorithms/bucket-config.js'
import type { LimitRequest, LimitStoreResult } from '../../limiter/limit.js'
import { getQueuedMs, type Waiter } from './waiter.js'

const MAX_BATCH_DELAY_MS = 10
const BATCH_DELAY_SHARE = 0.01
/** No event reports that `scale` has risen, so the queue of a scaled limit polls at this interval. */
const MAX_SCALED_SLEEP_MS = 1000
/** The polling interval for slots that another process may have released. */
export const SLOT_POLL_MS = 200

interface Wait<Subject> {
  readonly bucketRequest: LimitRequest<Subject>
  /** Infinity under a ban. */
  readonly ms: number
  readonly untilFullMs: number
}

/** The longest wait among the enforced bucket requests of a refusal. */
export function findLongestWait<Subject>({
  bucketRequests,
  results,
}: LimitStoreResult<Subject>): Wait<Subject> | undefined {
  let longest: Wait<Subject> | undefined
  results.forEach(({ banned, retryAfterMs, resetMs }, index) => {
    const bucketRequest = bucketRequests[index]!
    const ms = banned ? Infinity : retryAfterMs
    if (!bucketRequest.costSpec.shadow && ms > (longest?.ms ?? 0))
      longest = { bucketRequest, ms, untilFullMs: resetMs }
  })
  return longest
}

/**
 * A new waiter's wait, minus the refill time of the units that it overtakes. The wait for a slot is unknown, and
 * counts as 0.
 */
export function getPredictedMs<Subject>(
  { bucketRequests, results }: LimitStoreResult<Subject>,
  getOvertakenUnits: (bucketRequest: LimitRequest<Subject>) => number,
): number {
  return bucketRequests.reduce((longest, bucketRequest, index) => {
    const { rule, shadow, holdsSlots, queuedUnits, renewsInMs } = bucketRequest.costSpec
    if (shadow || holdsSlots) return longest
    const periods =
      queuedUnits === undefined || renewsInMs !== undefined || rule.gain === 0
        ? 0
        : getOvertakenUnits(bucketRequest) / rule.gain
    const savedMs = ((isStepped(rule) ? Math.ceil(periods) : periods) * rule.period) / 1000
    return Math.max(longest, results[index]!.retryAfterMs - savedMs)
  }, 0)
}

export function getSleepMs<Subject>(waiter: Waiter<Subject>, wait: Wait<Subject>, isShared: boolean): number {
  const { rule, limit, holdsSlots } = wait.bucketRequest.costSpec
  if (holdsSlots) return isShared ? SLOT_POLL_MS : wait.ms
  // Unused tokens go to other processes on a shared store, and are lost at the end of a sliding period.
  const mayBatch = !isShared && rule.refill !== SLIDING
  const sleepMs = mayBatch ? Math.max(wait.ms, getBatchDelayMs(waiter, wait)) : wait.ms
  return limit.identity.scale === undefined ? sleepMs : Math.min(sleepMs, MAX_SCALED_SLEEP_MS)
}

/**
 * A timer costs far more than an admission, so a fast queue admits in batches. The delay is a small share of the
 * first waiter's time in the queue, and ends before the bucket is full. At 5,000 admissions per second, that saves
 * about 4 µs of CPU per waiter.
 */
function getBatchDelayMs<Subject>(waiter: Waiter<Subject>, { untilFullMs }: Wait<Subject>): number {
  return Math.floor(Math.min(MAX_BATCH_DELAY_MS, getQueuedMs(waiter) * BATCH_DELAY_SHARE, untilFullMs / 2))
}
