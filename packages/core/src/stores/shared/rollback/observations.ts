// What this process last saw of each quota and slot bucket on the server.
import type { Bucket } from '../../../algorithms/bucket.js'
import { getUsedUnitsAt } from '../../../algorithms/bucket-usage.js'
import { convertUnits, type BucketConfig } from '../../../algorithms/bucket-config.js'
import type { BucketName, DurableLimit } from '../../../algorithms/bucket-request.js'
import { copyString } from '../../../options/memoize.js'
import { BucketMap } from '../../bucket-map.js'
import type { BatchBucket, OpenBatch } from '../batch.js'
import type { ReceiptRecord } from '../receipt-record.js'

/** For quotas, and again for slots, whose short-lived buckets must not displace those of quotas. */
const MAX_OBSERVATIONS = 100_000

/** One bucket as one batch left it. Times are microseconds on the server's clock. */
export class Observation implements BucketName {
  /** In units of `rule`. 0 for an absent bucket. */
  used = 0
  /** When the bucket was created. It tells a bucket from one that replaced it. */
  anchor = 0
  writtenAt = 0
  observedAt = 0
  receiptRecord: ReceiptRecord | undefined = undefined
  sequence = 0

  constructor(
    readonly keyspace: string,
    readonly key: string,
    readonly shard: string | undefined,
    readonly lane: number,
    readonly limit: DurableLimit,
    readonly isSlot: boolean,
    public rule: BucketConfig,
  ) {}

  /** Whether the batch that made it is known to have been rolled back. */
  get isLost(): boolean {
    return this.sequence > (this.receiptRecord?.survivingSequence ?? Infinity)
  }

  update(batch: OpenBatch, rule: BucketConfig, bucket: Bucket, now: number): void {
    this.rule = rule
    this.used = getUsedUnits(bucket, rule, now)
    this.anchor = bucket.anchor
    this.writtenAt = bucket.rule ? getWriteTime(bucket) : now
    this.observedAt = now
    this.receiptRecord = batch.receiptRecord
    this.sequence = batch.sequence
  }

  /** Whether a quota's bucket has been deleted since, by an eviction, a reset or a refund of all its usage. */
  isReplacedBy(bucket: Bucket): boolean {
    return !this.isSlot && this.used > 0 && (bucket.rule === undefined || bucket.anchor !== this.anchor)
  }

  isNewerThan(bucket: Bucket): boolean {
    return bucket.rule !== undefined && getWriteTime(bucket) < this.writtenAt
  }

  copy(): Observation {
    const { keyspace, key, shard, lane, limit, isSlot, rule } = this
    return Object.assign(new Observation(keyspace, key, shard, lane, limit, isSlot, rule), this)
  }
}

export function createObservation(
  { keyspace, key, shard, costSpec }: BatchBucket,
  lane: number,
): Observation {
  const ownKey = copyString(key)
  const ownShard = shard === key ? ownKey : shard && copyString(shard)
  return new Observation(
    keyspace,
    ownKey,
    ownShard,
    lane,
    costSpec.durable!,
    costSpec.holdsSlots === true,
    costSpec.rule,
  )
}

export function getUsedUnits(bucket: Bucket, rule: BucketConfig, now: number): number {
  return bucket.rule
    ? Math.ceil(convertUnits(getUsedUnitsAt(bucket, bucket.rule, now), bucket.rule, rule))
    : 0
}

/** Version 0.2 leaves `fading` as it finds it, and at 0 in a bucket that it creates. */
export function getWriteTime({ anchor, fading }: Bucket): number {
  return anchor + fading
}

class BoundedTable extends BucketMap<Observation> {
  private cursor = this.values()

  /** Checks two entries for expiry. At the bound, it deletes the first of them in any case. */
  add(observation: Observation, now: number): void {
    for (let step = 0; step < 2 && this.size > 0; step++) {
      const entry = this.cursor.next().value ?? (this.cursor = this.values()).next().value!
      if (this.size >= MAX_OBSERVATIONS || now - entry.observedAt > entry.rule.period) this.delete(entry)
    }
    this.set(observation, observation)
  }
}

/** One store's observations, over all of its lanes. */
export class ObservationTable {
  private readonly quotas = new BoundedTable()
  private readonly slots = new BoundedTable()

  get(name: BatchBucket): Observation | undefined {
    return (name.costSpec.holdsSlots ? this.slots : this.quotas).get(name)
  }

  /** The caller must update the returned observation synchronously. */
  add(name: BatchBucket, lane: number, now: number): Observation {
    const observation = createObservation(name, lane)
    const table = observation.isSlot ? this.slots : this.quotas
    table.add(observation, now)
    return observation
  }

  *values(): Generator<Observation, undefined> {
    yield* this.slots.values()
    yield* this.quotas.values()
  }
}
