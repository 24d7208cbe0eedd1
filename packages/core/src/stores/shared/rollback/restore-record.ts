// Restores one bucket, once between all processes. Two buckets beside it form its restore record: the time of the
// newest observation that has been applied, and that observation's usage. A process with a newer observation adds
// only the difference, so usage recorded since the loss is kept. This is part of the stored formats.
import type { Bucket } from '../../../algorithms/bucket.js'
import { MAX_UNITS, type BucketConfig } from '../../../algorithms/bucket-config.js'
import { createBareCostSpec, type BucketRequest } from '../../../algorithms/bucket-request.js'
import { PendingOperation } from '../operation.js'
import { getUsedUnits, getWriteTime, type Observation } from './observations.js'

/** The bucket, then the record's time, then the record's usage. */
export type RestoreBuckets = readonly [bucket: Bucket, time: Bucket, usage: Bucket]

export interface RestorePlan {
  /** A compare-and-set on the record's time. Undefined if an observation at least as new has been applied. */
  readonly call: PendingOperation | undefined
  /** The units that `call` adds to the bucket. */
  readonly addedUnits: number
  /** Whether this loss gave the bucket any usage back, by this process or another. */
  readonly restoresUsage: boolean
}

/** In microseconds. A server does not evict a restore record that is younger than this. */
const MIN_RECORD_LIFETIME = 5_000_000

export function createReadCall(observation: Observation): PendingOperation {
  return new PendingOperation('peek', createRequests(observation, 0, 0, 0))
}

/** `firstSeen` is the bucket as this process first saw it after the loss, if a batch has changed it since. */
export function planRestore(
  observation: Observation,
  [bucket, time, usage]: RestoreBuckets,
  now: number,
  firstSeen?: Bucket,
): RestorePlan {
  const { rule, used, observedAt } = observation
  const recordedUnits = getUsedUnits(usage, rule, now)
  if (time.spent >= observedAt) return { call: undefined, addedUnits: 0, restoresUsage: recordedUnits > 0 }
  // A record that was written before the observation belongs to an earlier loss.
  const isSameLoss = time.rule !== undefined && getWriteTime(time) > observedAt
  const addedUnits =
    used - (isSameLoss ? recordedUnits : getSurvivingUnits(observation, firstSeen ?? bucket, now))
  const bucketRequests = createRequests(
    observation,
    addedUnits,
    observedAt - time.spent,
    used - recordedUnits,
  )
  return { call: new PendingOperation('take', bucketRequests), addedUnits, restoresUsage: used > 0 }
}

/** Records the bucket's usage as it is, unless it is absent or was written after the rollback, as shown by `lostAt`. */
export function planBaseline(
  observation: Observation,
  buckets: RestoreBuckets,
  now: number,
  lostAt: number,
  firstSeen?: Bucket,
): RestorePlan {
  const bucket = firstSeen ?? buckets[0]
  const observedAt = getWriteTime(bucket)
  if (bucket.rule === undefined || observedAt > lostAt)
    return { call: undefined, addedUnits: 0, restoresUsage: false }
  const used = getUsedUnits(bucket, observation.rule, now)
  return planRestore(Object.assign(observation.copy(), { used, observedAt }), buckets, now, bucket)
}

/** How much of the bucket's usage dates from before the loss. Where that cannot be known, the answer never overcharges. */
function getSurvivingUnits(
  { rule, used, observedAt, isLost }: Observation,
  bucket: Bucket,
  now: number,
): number {
  const storedUnits = getUsedUnits(bucket, rule, now)
  if (isLost && getWriteTime(bucket) <= observedAt) return storedUnits
  // After an eviction, a newer bucket may hold restored usage whose record was evicted in turn.
  if (bucket.anchor > observedAt && (isLost || now - bucket.anchor < MIN_RECORD_LIFETIME)) return 0
  return Math.min(storedUnits, used)
}

function createRequests(
  observation: Observation,
  bucketCost: number,
  timeCost: number,
  usageCost: number,
): BucketRequest[] {
  const { keyspace, key, shard, rule, observedAt, limit, isSlot } = observation
  const usageRule = withCapacity(rule, 1)
  // With this capacity, the cost fits only while the record has the time that was read.
  const timeRule = { ...withCapacity(rule, observedAt), unit: 1e6 }
  const costSpec = createBareCostSpec(usageRule, bucketCost, -MAX_UNITS, {
    durable: limit,
    holdsSlots: isSlot,
  })
  return [
    { keyspace, key, shard, costSpec },
    {
      keyspace: `${keyspace}/!restored-at`,
      key,
      shard,
      costSpec: createBareCostSpec(timeRule, timeCost, timeCost),
    },
    {
      keyspace: `${keyspace}/!restored`,
      key,
      shard,
      costSpec: createBareCostSpec(usageRule, usageCost, -MAX_UNITS),
    },
  ]
}

function withCapacity(rule: BucketConfig, capacity: number): BucketConfig {
  return { ...rule, capacity, initial: capacity }
}
