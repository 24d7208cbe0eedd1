import { type Bucket, copyBucket } from '../../algorithms/bucket.js'
import { decide } from '../../algorithms/decide.js'
import { getUsedUnitsAt } from '../../algorithms/bucket-usage.js'
import { hasSameRefill, type BucketConfig, UTC_ALIGNED_INTERVAL } from '../../algorithms/bucket-config.js'
import type { BucketName, CostSpec, BucketRequest, StoreResult } from '../../algorithms/bucket-request.js'
import { copyString } from '../../options/memoize.js'
import { BucketMap } from '../bucket-map.js'
import { type BucketTable, bucketTable } from '../memory/memory-store.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import type { OpenBatch } from './batch.js'
import type { Reply } from './driver-channel.js'
import type { PendingWriteLog } from './pending-writes.js'

const MAX_BUCKETS = 100_000
const MAX_REFUSALS = 20_000
/** How long a refusal is repeated without asking the server. */
const REFUSAL_LIFETIME = 1_000_000

/**
 * The latest server state of each bucket, converted to the local clock, from which outage decisions start. Other
 * processes can only have increased usage since, unless they refunded, so the server would repeat a refusal made from
 * this state.
 */
export class BucketSnapshotCache {
  /** At `MAX_BUCKETS` it evicts the fullest buckets first, which retains drained buckets and bans. */
  readonly table: BucketTable = bucketTable(MAX_BUCKETS)
  /** The buckets of recent refusals, each with the round trip that showed it. */
  private refusals = new BucketMap<Pick<Reply, 'sentAt' | 'receivedAt'>>()
  private lastRefusalAt = 0
  /** For each lane, the server time and the arrival time of its newest reply. */
  private readonly newest: Pick<Reply, 'now' | 'receivedAt'>[] = []

  /** The reply must hold the buckets as the batch left them. */
  updateFromReply(batch: OpenBatch, { buckets, now, sentAt, receivedAt }: Reply, log: PendingWriteLog): void {
    const { table } = this
    // A pool's replies come in any order, and an older one must not undo what a newer one showed as spent.
    const newest = this.newest[batch.lane]
    const isOvertaken = newest !== undefined && newest.now > now && newest.receivedAt > sentAt
    if (!isOvertaken) this.newest[batch.lane] = { now, receivedAt }
    const isStale = isOvertaken && batch.onceId === undefined && batch.purpose === 'decisions'
    // Treats the reply as current, so that no bucket refills early.
    const ourNow = table.now()
    batch.buckets.forEach((name, position) => {
      const { keyspace, key, rule } = name
      const saved = buckets[position]
      if (!saved) return
      const bucket = copyBucket(saved)
      // A stored rule has no capacity, by which the table tells how drained a bucket is.
      if (bucket.rule && hasSameRefill(bucket.rule, rule)) bucket.rule = rule
      bucket.anchor += getClockShift(bucket.rule, ourNow - now)
      // The reply also omits usage that is still in the pending-write log.
      const onlyDrains = isStale || log.has(name)
      if (
        onlyDrains &&
        getMissingTokens(bucket, ourNow) < getMissingTokens(table.read(keyspace, key), ourNow)
      )
        return
      table.write(keyspace, key, bucket, ourNow)
    })
  }

  recordRefusals(batch: OpenBatch, { sentAt, receivedAt }: Reply): void {
    const recordRefusal = ({ keyspace, key }: BucketName): void =>
      this.refusals.set({ keyspace, key: copyString(key) }, { sentAt, receivedAt })
    if (sentAt - this.lastRefusalAt >= REFUSAL_LIFETIME && this.refusals.size > 0)
      this.refusals = new BucketMap()
    if (this.refusals.size > 0)
      for (const name of batch.buckets) if (this.refusals.get(name)) recordRefusal(name)
    for (const { storeResult } of batch.calls) {
      const { kind, allowed, outage, bucketRequests } = storeResult
      if (kind !== 'take' || allowed || outage !== undefined) continue
      if (this.refusals.size >= MAX_REFUSALS) this.refusals = new BucketMap()
      bucketRequests.forEach(recordRefusal)
      this.lastRefusalAt = sentAt
    }
  }

  clearRefusals(names: readonly BucketName[]): void {
    for (const name of names) this.refusals.delete(name)
  }

  /** Answers a `take` that is certain to be refused again, so that a flood does not reach the server. */
  getCachedRefusal<P extends CostSpec>(
    bucketRequests: readonly BucketRequest<P>[],
  ): StoreResult<P> | undefined {
    if (this.refusals.size === 0) return undefined
    let uncertainty = 0
    for (const bucketRequest of bucketRequests) {
      const trip = this.refusals.get(bucketRequest)
      if (trip === undefined || getMonotonicMicros() - trip.sentAt >= REFUSAL_LIFETIME) return undefined
      uncertainty = Math.max(uncertainty, trip.receivedAt - trip.sentAt)
    }
    const now = this.table.now()
    // Checks at the upper bound of server time, to avoid a false refusal, and reports the lower bound's longer retry
    // delay.
    return this.getRefusalAt(bucketRequests, now + uncertainty) && this.getRefusalAt(bucketRequests, now)
  }

  /** A refusal that would change a bucket, as a new rate does, has to reach the server. */
  private getRefusalAt<P extends CostSpec>(
    bucketRequests: readonly BucketRequest<P>[],
    now: number,
  ): StoreResult<P> | undefined {
    const changed: BucketRequest[] = []
    const load = ({ keyspace, key }: BucketRequest): Bucket => this.table.read(keyspace, key)
    const storeResult = decide(
      'take',
      bucketRequests,
      { load, save: (bucketRequest) => changed.push(bucketRequest) },
      now,
    )
    // Another process may free a slot at any moment.
    const isCertain = bucketRequests.some(
      ({ costSpec }, index) =>
        !storeResult.results[index]!.allowed && !costSpec.shadow && !costSpec.holdsSlots,
    )
    return changed.length === 0 && isCertain ? storeResult : undefined
  }
}

function getMissingTokens(bucket: Bucket, now: number): number {
  return bucket.rule ? getUsedUnitsAt(bucket, bucket.rule, now) / bucket.rule.unit : 0
}

/**
 * UTC-aligned intervals refill at the local clock's boundaries. A boundary that the server passed first must not refill
 * twice.
 */
function getClockShift(rule: BucketConfig | undefined, ourLead: number): number {
  return rule?.refill === UTC_ALIGNED_INTERVAL && ourLead < 0 ? ourLead - (ourLead % rule.period) : ourLead
}
