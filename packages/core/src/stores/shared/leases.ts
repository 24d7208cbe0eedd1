import { hasSameRefill } from '../../algorithms/bucket-config.js'
import {
  type BucketName,
  type BucketRequest,
  createStoreResult,
  withResults,
} from '../../algorithms/bucket-request.js'
import { copyString } from '../../options/memoize.js'
import { BucketMap } from '../bucket-map.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import type { OpenBatch } from './batch.js'
import { isLeasable, Lease, WINDOW_MS } from './lease.js'
import type { Reply } from './driver-channel.js'
import type { PendingOperation } from './operation.js'

const MAX_KEYS = 1024
const ANSWERS_BETWEEN_PAUSES = 256
const ANSWERED = Promise.resolve()

/** Takes blocks of busy keys' tokens from the server, and answers takes from them without a round trip. */
export class LeaseManager {
  private readonly byBucket = new BucketMap<Lease>()
  private readonly all = new Set<Lease>()
  private readonly fetches = new Map<PendingOperation, Lease>()
  /** The answers to fetches and refunds that have been sent. */
  private readonly inFlight = new Set<Promise<void>>()
  private timer: NodeJS.Timeout | undefined = undefined
  private answers = 0
  private pause: Promise<void> | undefined = undefined

  constructor(private readonly route: (call: PendingOperation) => Promise<void>) {}

  /** Answers a `take` if leases cover all of its bucket requests. Otherwise it returns undefined and spends nothing. */
  spend(call: PendingOperation): Promise<void> | undefined {
    if (this.all.size === 0) return undefined
    const { bucketRequests } = call
    const leases = bucketRequests.map((bucketRequest) => this.getLease(bucketRequest))
    const covers = (lease: Lease | undefined, index: number): lease is Lease =>
      lease !== undefined &&
      lease.units >= bucketRequests[index]!.costSpec.cost &&
      isLeasable(bucketRequests[index]!)
    if (!leases.every(covers)) return undefined

    const now = getMonotonicMicros() + leases[0]!.clockOffset
    call.storeResult = createStoreResult(
      'take',
      bucketRequests,
      leases.map((lease, index) => lease.spend(bucketRequests[index]!, now)),
    )
    leases.forEach((lease, index) => this.replenishLease(lease, bucketRequests[index]!.costSpec.cost, now))
    return this.yieldPeriodically()
  }

  /** Call before resolving the batch. `buckets` must be the state after the batch ran. */
  updateFromReply(batch: OpenBatch, { buckets, now, sentAt, receivedAt }: Reply): void {
    const leaseCosts = new Map<Lease, number>()
    for (const call of batch.calls) {
      const { kind, outage, allowed } = call.storeResult
      if (outage !== undefined || kind === 'reset') continue
      const fetcher = this.fetches.get(call)
      if (fetcher === undefined) this.observe(call, leaseCosts)
      else if (allowed) this.receive(fetcher, call.bucketRequests[0]!.costSpec.cost)
    }
    batch.buckets.forEach((name, position) => {
      const lease = this.byBucket.get(name)
      const bucket = buckets[position]
      if (lease === undefined || !bucket || sentAt < lease.seenAt) return
      lease.bucket = bucket
      lease.seenAt = sentAt
      lease.clockOffset = now - receivedAt
    })
    for (const [lease, cost] of leaseCosts) this.replenishLease(lease, cost, now)
  }

  /** Whether `call` requests a lease, which only the server can grant. */
  isFetch(call: PendingOperation): boolean {
    return this.fetches.has(call)
  }

  /** Discards the leases of `names` without a refund, because a reset refills their buckets. */
  discardLeases(names: readonly BucketName[]): void {
    for (const name of names) {
      const lease = this.byBucket.get(name)
      if (lease !== undefined) this.drop(lease, 'void')
    }
  }

  /** Resolves once the server has the tokens back, or has failed. */
  async returnAll(): Promise<void> {
    for (const lease of this.all) this.drop(lease, 'returned')
    await Promise.all(this.inFlight)
    // A fetch that was in flight has now completed, and started a refund of its units.
    await Promise.all(this.inFlight)
  }

  /** Yields to the event loop periodically. Otherwise a loop of awaited takes would prevent replies from being read. */
  private yieldPeriodically(): Promise<void> {
    if (this.pause === undefined && ++this.answers % ANSWERS_BETWEEN_PAUSES === 0)
      this.pause = new Promise((resolve) => setImmediate(() => resolve((this.pause = undefined))))
    return this.pause ?? ANSWERED
  }

  /** Drops a lease that was taken under another rule. */
  private getLease(bucketRequest: BucketRequest): Lease | undefined {
    const lease = this.byBucket.get(bucketRequest)
    const { rule } = bucketRequest.costSpec
    if (lease === undefined || (hasSameRefill(lease.rule, rule) && lease.rule.capacity === rule.capacity))
      return lease
    this.drop(lease, 'returned')
    return undefined
  }

  /**
   * Records the demand of a call that the server decided, and adds its leases to `leaseCosts` if they could serve such
   * calls.
   */
  private observe(call: PendingOperation, leaseCosts: Map<Lease, number>): void {
    const { kind, bucketRequests, allowed, results } = call.storeResult
    const isCharged = kind === 'take' && allowed
    const credited = results.map((result, index) => {
      const { costSpec } = bucketRequests[index]!
      const lease = this.byBucket.get(bucketRequests[index]!)
      if (lease === undefined || lease.units === 0 || lease.rule.unit !== costSpec.rule.unit) return result
      if (result.allowed) return lease.credit(result, isCharged ? costSpec.cost : 0, costSpec.reportsUsage)
      if (kind === 'take') this.drop(lease, 'returned')
      return result
    })
    call.storeResult = withResults(call.storeResult, bucketRequests, credited)
    if (!isCharged || !bucketRequests.every(isLeasable)) return
    const leases = bucketRequests.map(
      (bucketRequest) => this.getLease(bucketRequest) ?? this.watch(bucketRequest),
    )
    leases.forEach((lease, index) => lease?.count(bucketRequests[index]!.costSpec.cost))
    if (leases.every((lease): lease is Lease => lease?.isBusy === true))
      leases.forEach((lease, index) => leaseCosts.set(lease, bucketRequests[index]!.costSpec.cost))
  }

  private watch({ keyspace, key, costSpec, shard }: BucketRequest): Lease | undefined {
    if (this.all.size >= MAX_KEYS) return undefined
    const lease = new Lease(keyspace, copyString(key), costSpec.rule, shard)
    this.byBucket.set(lease, lease)
    this.all.add(lease)
    this.timer ??= setInterval(() => this.endWindow(), WINDOW_MS).unref()
    return lease
  }

  private replenishLease(lease: Lease, cost: number, now: number): void {
    const fetch = lease.createNextFetch(cost, now)
    if (fetch === undefined) return
    lease.isFetching = true
    this.fetches.set(fetch, lease)
    void this.send(fetch).then(() => {
      this.fetches.delete(fetch)
      lease.isFetching = false
    })
  }

  private receive(lease: Lease, units: number): void {
    lease.units += units
    if (lease.end !== undefined) this.release(lease)
  }

  private endWindow(): void {
    for (const lease of this.all) if (!lease.endWindow()) this.drop(lease, 'returned')
  }

  private drop(lease: Lease, end: Lease['end']): void {
    lease.end = end
    this.byBucket.delete(lease)
    this.all.delete(lease)
    this.release(lease)
    if (this.all.size > 0) return
    clearInterval(this.timer)
    this.timer = undefined
  }

  private release(lease: Lease): void {
    const refund = lease.release()
    if (refund !== undefined) void this.send(refund)
  }

  private send(call: PendingOperation): Promise<void> {
    const answered = this.route(call).then(() => void this.inFlight.delete(answered))
    this.inFlight.add(answered)
    return answered
  }
}
