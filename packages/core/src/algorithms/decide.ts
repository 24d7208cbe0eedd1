import { type Bucket, copyBucket, restartBucket } from './bucket.js'
import { shouldAdoptConfig, getEffectiveConfig } from './config-change.js'
import { getExpiryTime } from './bucket-usage.js'
import { refillBucket } from './refill.js'
import { createBucketResult } from './bucket-result.js'
import { convertUnits, hasSameRefill } from './bucket-config.js'
import {
  type OperationKind,
  type CostSpec,
  type BucketResult,
  type BucketRequest,
  type StoreResult,
  createStoreResult,
} from './bucket-request.js'

/** Where a decision finds its buckets. `index` is the bucket request's. */
export interface BucketAccessor {
  /** A copy to work on, without a rule if the bucket is absent. */
  load(bucketRequest: BucketRequest, index: number): Bucket
  /** A bucket without a rule is deleted. */
  save(bucketRequest: BucketRequest, bucket: Bucket, index: number): void
}

/** The arithmetic of every store. There must be a bucket request. `now` is in microseconds. */
export function decide<P extends CostSpec>(
  kind: OperationKind,
  bucketRequests: readonly BucketRequest<P>[],
  buckets: BucketAccessor,
  now: number,
): StoreResult<P> {
  if (kind === 'take' || kind === 'peek') return takeAll(kind, bucketRequests, buckets, now)
  return applyUnconditionally(kind, bucketRequests, buckets, now)
}

/**
 * A `take` of one enforced cost, which updates `bucket` in place. Save the bucket if the result is allowed. The bucket must
 * be absent or have the rule of `costSpec`, whose `linger` must be 0, so that a refusal changes nothing.
 */
export function consume(bucket: Bucket, key: string, costSpec: CostSpec, now: number): BucketResult {
  const used = refillBucket(bucket, costSpec.rule, now)
  const fits = doesFit(costSpec, used)
  const usedAfter = fits ? spendUnits(bucket, used, costSpec.cost, now) : used
  return createBucketResult(key, costSpec, bucket, usedAfter, fits, now)
}

function doesFit({ rule, requiredUnits, queuedUnits }: CostSpec, used: number): boolean {
  return used + requiredUnits <= rule.capacity && rule.capacity > 0 && queuedUnits === undefined
}

/** One bucket between the check of every limit and their commit. */
interface CheckedBucket {
  readonly bucket: Bucket
  /** As it was loaded, where a refusal may change it. */
  readonly before: Bucket | undefined
  readonly used: number
  readonly fits: boolean
}

/** Checks every bucket, and then charges all of them or none. */
function takeAll<P extends CostSpec>(
  kind: OperationKind,
  bucketRequests: readonly BucketRequest<P>[],
  buckets: BucketAccessor,
  now: number,
): StoreResult<P> {
  const count = bucketRequests.length
  const checks = new Array<CheckedBucket>(count)
  let allowed = true
  let allFit = true
  for (let index = 0; index < count; index++) {
    const { costSpec } = bucketRequests[index]!
    const { fits } = (checks[index] = checkBucket(buckets.load(bucketRequests[index]!, index), costSpec, now))
    allowed &&= fits || costSpec.shadow
    allFit &&= fits
  }

  const results = new Array<BucketResult>(count)
  for (let index = count - 1; index >= 0; index--) {
    const { key, costSpec } = bucketRequests[index]!
    const { bucket, before, used, fits } = checks[index]!
    const isCharged = kind === 'take' && (costSpec.shadow ? allFit : allowed)
    const usedAfter = isCharged ? spendUnits(bucket, used, costSpec.cost, now) : used
    const hasChanged =
      isCharged || (before !== undefined && commitConfigChange(bucket, before, costSpec, fits, now))
    if (hasChanged && kind === 'take') buckets.save(bucketRequests[index]!, bucket, index)
    results[index] = createBucketResult(key, costSpec, bucket, usedAfter, fits, now)
  }
  return createStoreResult(kind, bucketRequests, results, allowed, allowed && !allFit)
}

function checkBucket(bucket: Bucket, costSpec: CostSpec, now: number): CheckedBucket {
  const { rule } = costSpec
  const mayChangeUncharged =
    rule.linger > 0 || (bucket.rule !== undefined && !hasSameRefill(bucket.rule, rule))
  const before = mayChangeUncharged ? copyBucket(bucket) : undefined
  const used = refillBucket(bucket, rule, now)
  return { bucket, before, used, fits: doesFit(costSpec, used) }
}

/**
 * Even a refusal starts a bucket filling, and puts a quicker rule in force: the wait that it reports counts on that.
 * Returns whether it has. A bucket that stays under its old rule is put back as it was.
 */
function commitConfigChange(
  bucket: Bucket,
  before: Bucket,
  costSpec: CostSpec,
  fits: boolean,
  now: number,
): boolean {
  const { rule } = costSpec
  if (before.rule === undefined) return true
  if (hasSameRefill(before.rule, rule)) return now >= getExpiryTime(before, before.rule)
  const inForce = getEffectiveConfig(before, rule, now)
  if (fits || inForce === rule || shouldAdoptConfig(before, inForce, bucket, costSpec)) return true
  copyBucket(before, bucket).rule = inForce
  return false
}

/** For the kinds that never refuse. */
function applyUnconditionally<P extends CostSpec>(
  kind: OperationKind,
  bucketRequests: readonly BucketRequest<P>[],
  buckets: BucketAccessor,
  now: number,
): StoreResult<P> {
  const results: BucketResult[] = []
  for (let index = 0; index < bucketRequests.length; index++) {
    const bucketRequest = bucketRequests[index]!
    const bucket = buckets.load(bucketRequest, index)
    if (kind === 'reset') bucket.rule = undefined
    else results.push(adjustBucket(bucket, bucketRequest, kind === 'repay', now))
    buckets.save(bucketRequest, bucket, index)
  }
  return createStoreResult(kind, bucketRequests, results)
}

/** An adjustment may come late, with a rule that is out of date, so the bucket goes on refilling as it does now. */
function adjustBucket(
  bucket: Bucket,
  bucketRequest: BucketRequest,
  stopsAtEmpty: boolean,
  now: number,
): BucketResult {
  const { costSpec } = bucketRequest
  const { rule, chargedIn } = costSpec
  const inForce = getEffectiveConfig(bucket, rule, now)
  const used = refillBucket(bucket, inForce, now)
  if (stopsAtEmpty && used === 0) bucket.anchor = Math.min(bucket.anchor, chargedIn ?? Infinity)
  const refundable = chargedIn === undefined || chargedIn === bucket.anchor ? bucket.spent : 0
  const chargeable = stopsAtEmpty ? Math.max(0, inForce.capacity - used) : Infinity
  const cost = Math.floor(convertUnits(costSpec.cost, rule, inForce))
  const lacking = spendUnits(bucket, used, Math.min(chargeable, Math.max(-refundable, cost)), now)
  return createBucketResult(
    bucketRequest.key,
    costSpec,
    bucket,
    Math.ceil(convertUnits(lacking, inForce, rule)),
    true,
    now,
  )
}

/** Returns the units that the bucket lacks afterwards. A full one is forgotten, unless a new one would hold less. */
function spendUnits(bucket: Bucket, used: number, units: number, now: number): number {
  bucket.spent += units
  return used + units > 0 ? used + units : fillBucket(bucket, now)
}

function fillBucket(bucket: Bucket, now: number): number {
  const rule = bucket.rule!
  if (rule.linger === 0) bucket.rule = undefined
  return restartBucket(bucket, rule, 0, now)
}
