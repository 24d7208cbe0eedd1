// The pipeline of every shared store: outage policy, leases, cached refusals, batching, timeout, driver.
import {
  type DurableLimit,
  withZeroCost,
  type OperationKind,
  OUTAGE_POLICIES,
  type Outage,
  type OutagePolicy,
  type CostSpec,
  type BucketRequest,
  type StoreResult,
  createPolicyResult,
} from '../../algorithms/bucket-request.js'
import { type Duration, parseDuration } from '../../options/duration.js'
import { invalidOption, SpillwayError } from '../../options/errors.js'
import { orDefault, readBoolean, readChoice, readNumber } from '../../options/option-checks.js'
import type { SharedStore, StoreObserver, StoreStats } from '../store.js'
import type { OpenBatch, Replay } from './batch.js'
import { closeLanes } from './close.js'
import type { Driver } from './driver.js'
import { PartitionBatcher, type BatcherOwner } from './partition-batcher.js'
import { BucketSnapshotCache } from './snapshot-cache.js'
import { LeaseManager } from './leases.js'
import { DriverChannel, type Reply } from './driver-channel.js'
import { LossReporter } from './loss-reporter.js'
import { PendingOperation, isRefundOrReset } from './operation.js'
import { OutageHandler } from './outage-policy.js'
import type { LogContext } from './pending-writes.js'
import { logClampedRefunds, logLateReply, logReplayDifferences } from './reconcile.js'
import { ObservationTable } from './rollback/observations.js'
import type { RestorerLane } from './rollback/restore-queue.js'
import { UsageRestorer } from './rollback/restorer.js'
import type { Timeout } from './watchdog.js'

export interface SharedStoreOptions {
  /** The longest wait for one round trip. Default: 250 ms, or four round trips if that is longer. */
  timeout?: Duration | undefined
  /** In an outage: each process goes on from what it last saw (`'local'`, the default), or all is allowed, or denied with 503. */
  onError?: OutagePolicy | undefined
  /** The share of what was left, and of the refill, that one process allows under `'local'`. Default 1. */
  localShare?: number | string | undefined
  /** Spends small blocks of a busy key's tokens without a round trip, at some cost in exactness. Default false. */
  lease?: boolean | undefined
}

export const SHARED_STORE_OPTIONS: readonly string[] = ['timeout', 'onError', 'localShare', 'lease']

const MAX_BACKLOG = 100_000
const MAX_TIMEOUT_MS = 60_000
const FOREIGN_REPORT_INTERVAL = 60_000_000
const ANSWERED = Promise.resolve()

/**
 * Returns `options.timeout` in milliseconds, or the default timeout's lower bound, for a driver that sets its own
 * timeouts.
 */
export function timeoutOf(options: SharedStoreOptions): number {
  const timeoutMs = parseDuration(orDefault(options.timeout, 250), 'timeout')
  if (timeoutMs < 1 || timeoutMs > MAX_TIMEOUT_MS)
    throw invalidOption('timeout', options.timeout, 'Expected a duration from 1 ms to 1 min.')
  return timeoutMs
}

interface Settings {
  readonly timeout: Timeout
  readonly onError: OutagePolicy
  readonly localShare: number
  readonly lease: boolean
}

export function sharedStore(driver: Driver, options: SharedStoreOptions): SharedStore {
  return new BatchingStore(driver, {
    timeout: { ms: timeoutOf(options), isExplicit: options.timeout !== undefined },
    onError: readChoice(orDefault(options.onError, 'local'), 'onError', OUTAGE_POLICIES),
    localShare: readNumber(orDefault(options.localShare, 1), 'localShare', 0.0001, 1),
    lease: readBoolean(orDefault(options.lease, false), 'lease'),
  })
}

class BatchingStore implements SharedStore, BatcherOwner {
  readonly shared = true
  readonly board: SharedStore['board']
  readonly logContext: LogContext
  private readonly lanes: (PartitionBatcher | undefined)[] = []
  private readonly snapshotCache = new BucketSnapshotCache()
  private readonly observations = new ObservationTable()
  private readonly outageHandler: OutageHandler
  private readonly leases: LeaseManager | undefined
  private backlog = 0
  /** In-flight batches with a refund or a reset. While there is one, a reply may be stale, so refusals are not cached. */
  private readonly refundBatches = new Set<Promise<void>>()
  private outage: (Outage & { end: () => void }) | undefined = undefined
  private overload: Outage | undefined = undefined
  /** The latest report for each limit that has met a foreign value. */
  private readonly foreignValues = new Map<string, { outage: Outage; at: number }>()
  private readonly observers = new Set<StoreObserver>()

  constructor(
    private readonly driver: Driver,
    private readonly settings: Settings,
  ) {
    this.board = driver.board?.bind(driver)
    this.leases = settings.lease ? new LeaseManager((call) => this.routeOperation(call)) : undefined
    const snapshot = this.snapshotCache.table
    this.outageHandler = new OutageHandler(snapshot, settings.onError, settings.localShare)
    const lossReporter = new LossReporter(driver.name, () => this.notifyFailure())
    this.logContext = { snapshot, lossReporter, getShare: this.outageHandler.getShare, durableCount: 0 }
  }

  apply<P extends CostSpec>(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest<P>[],
  ): Promise<StoreResult<P>> {
    const call = new PendingOperation(
      kind,
      kind === 'adjust' ? this.dropExpiredRefunds(bucketRequests) : bucketRequests,
    )
    return this.routeOperation(call).then(() => {
      const { storeResult } = call
      if (storeResult.outage !== undefined && (kind === 'peek' || kind === 'reset'))
        throw storeResult.outage.error
      return storeResult
    })
  }

  stats(): StoreStats {
    const pendingWrites = this.lanes.reduce((sum, lane) => sum + (lane?.pendingWriteCount ?? 0), 0)
    return { ...this.snapshotCache.table.stats(), storeDown: this.outage !== undefined, pendingWrites }
  }

  observe(observer: StoreObserver): () => void {
    this.observers.add(observer)
    return () => void this.observers.delete(observer)
  }

  async stopTimers(reporter?: DurableLimit['reporter']): Promise<void> {
    if (this.leases !== undefined) {
      const returned = this.leases.returnAll()
      // At once, since a caller that does not wait may close its connection next.
      for (const lane of this.lanes) lane?.flush()
      await returned
    }
    await closeLanes(
      this.lanes.filter((lane) => lane !== undefined),
      reporter,
    )
    this.logContext.lossReporter.flush()
    this.snapshotCache.table.stopTimers()
  }

  createRestorer(lane: RestorerLane): UsageRestorer | undefined {
    const { supportsReceipts, isVolatile = false } = this.driver
    if (supportsReceipts !== true) return undefined
    return new UsageRestorer(lane, this.observations, this.logContext.lossReporter, isVolatile)
  }

  handleReply(lane: PartitionBatcher, batch: OpenBatch, reply: Reply): void {
    const replay = batch.replay(reply.buckets, reply.now)
    const restoring = batch.hasDurableRequests
      ? lane.restorer?.observe(batch, reply, replay.saved)
      : undefined
    if (restoring === undefined) return this.resolveBatch(lane, batch, reply, replay)
    lane.addHeldBatch(batch)
    void restoring.then((buckets) => {
      if (buckets === reply.buckets) return this.resolveBatch(lane, batch, reply, replay)
      // The server decided on rolled-back data. Callers get the corrected results, and the difference is logged as
      // pending writes.
      const corrected = batch.replay(buckets, reply.now)
      logReplayDifferences(lane.log, batch, replay, corrected, reply.now)
      lane.drainLog()
      this.resolveBatch(lane, batch, reply, corrected)
    })
  }

  handleLateReply(lane: PartitionBatcher, batch: OpenBatch, reply: Reply): void {
    const copy = batch.copy()
    const replay = copy.replay(reply.buckets, reply.now)
    if (batch.purpose === 'decisions') logLateReply(lane.log, copy.calls, replay)
    if (batch.hasDurableRequests) void lane.restorer?.observe(batch, reply, replay.saved)
  }

  abandon(lane: PartitionBatcher, batch: OpenBatch): void {
    for (const call of batch.calls) void this.applyOutagePolicy(lane, call, this.outage, batch.isSent)
    this.closeBatch(batch)
  }

  handleLaneFailure(cause: Error): void {
    if (this.outage !== undefined) return
    const { promise: ended, resolve: end }: PromiseWithResolvers<void> = Promise.withResolvers()
    this.outage = { ...this.createOutage(cause.message || cause.name, cause), ended, end }
  }

  handleLaneRecovery(): void {
    if (this.lanes.some((lane) => lane?.isDown)) return
    this.outage?.end()
    this.outage = undefined
  }

  /** Resolves once the call holds its store result. */
  private routeOperation(call: PendingOperation): Promise<void> {
    const { kind, bucketRequests } = call
    const restoresTokens = isRefundOrReset(call)
    if (restoresTokens) this.snapshotCache.clearRefusals(bucketRequests)
    if (kind === 'reset') this.leases?.discardLeases(bucketRequests)

    const lane = this.getBatcher(call)
    if (lane.isDown) return this.applyOutagePolicy(lane, call, this.outage)
    const answered =
      kind === 'take' ? (this.leases?.spend(call) ?? this.repeatCachedRefusal(call)) : undefined
    if (answered !== undefined) return answered
    if (this.backlog >= MAX_BACKLOG) {
      this.overload ??= this.createOutage(`More than ${MAX_BACKLOG} decisions are queued for the server.`)
      return this.applyOutagePolicy(lane, call, this.overload, false, 'deny')
    }
    this.backlog++
    const submitted = lane.submit(call)
    if (restoresTokens) this.refundBatches.add(submitted)
    return submitted
  }

  private getBatcher(call: PendingOperation): PartitionBatcher {
    const { driver, settings } = this
    const id = driver.laneOf(call)
    return (this.lanes[id] ??= new PartitionBatcher(
      id,
      new DriverChannel(driver, id, settings.timeout),
      this,
    ))
  }

  private repeatCachedRefusal(call: PendingOperation): Promise<void> | undefined {
    const refusal = this.snapshotCache.getCachedRefusal(call.bucketRequests)
    if (refusal === undefined) return undefined
    call.storeResult = refusal
    return ANSWERED
  }

  /**
   * The log's charge to a rate stops at an empty bucket, so refunding a local charge after the outage could create
   * tokens.
   */
  private dropExpiredRefunds<P extends CostSpec>(
    bucketRequests: readonly BucketRequest<P>[],
  ): readonly BucketRequest<P>[] {
    const isLocalRefund = ({ costSpec }: BucketRequest): boolean =>
      costSpec.cost < 0 && costSpec.chargedBy === 'local'
    if (
      !bucketRequests.some(isLocalRefund) ||
      this.getBatcher(new PendingOperation('adjust', bucketRequests)).isDown
    )
      return bucketRequests
    return bucketRequests.map((bucketRequest) =>
      isLocalRefund(bucketRequest) ? withZeroCost(bucketRequest) : bucketRequest,
    )
  }

  private resolveBatch(lane: PartitionBatcher, batch: OpenBatch, loaded: Reply, replay: Replay): void {
    const reply = { ...loaded, buckets: replay.saved }
    if (batch.hasDurableRequests && lane.log.hasUnsentEntries)
      logClampedRefunds(lane.log, batch, replay, reply.now)
    for (const call of replay.unanswered) this.handleForeignValue(lane, batch, call, loaded)
    this.leases?.updateFromReply(batch, reply)
    this.snapshotCache.updateFromReply(batch, reply, lane.log)
    this.closeBatch(batch)
    if (this.refundBatches.size === 0) this.snapshotCache.recordRefusals(batch, reply)
    for (const observer of this.observers) observer.roundTrip?.((reply.receivedAt - reply.sentAt) / 1000)
  }

  /** The server skipped `call`. Its quotas and slots are logged singly, and one that meets the value again is reported. */
  private handleForeignValue(
    lane: PartitionBatcher,
    batch: OpenBatch,
    call: PendingOperation,
    { buckets, receivedAt }: Reply,
  ): void {
    const outage = this.getForeignValueOutage(batch.buckets[buckets.indexOf(null)]!.keyspace, receivedAt)
    if (batch.purpose === 'decisions') {
      const add = (bucketRequest: BucketRequest, units: number): void =>
        bucketRequest.costSpec.durable && lane.log.add(bucketRequest, units)
      this.outageHandler.decide(call, outage, this.getPolicy(call), { add })
      return lane.drainLog()
    }
    call.storeResult = createPolicyResult(call.kind, call.bucketRequests, true, outage)
    for (const bucketRequest of call.bucketRequests)
      lane.log.reportLost(bucketRequest, bucketRequest.costSpec.cost, false)
    this.logContext.lossReporter.flushSoon()
  }

  private applyOutagePolicy(
    lane: PartitionBatcher,
    call: PendingOperation,
    outage: Outage | undefined,
    wasSent = false,
    policy: OutagePolicy = this.getPolicy(call),
  ): Promise<void> {
    this.outageHandler.decide(call, outage, policy, lane.log, wasSent)
    lane.drainLog()
    return ANSWERED
  }

  /** Only the server may grant a lease. */
  private getPolicy(call: PendingOperation): OutagePolicy {
    return this.leases?.isFetch(call) ? 'deny' : this.outageHandler.getPolicy(call)
  }

  private closeBatch(batch: OpenBatch): void {
    if (batch.purpose === 'decisions') this.backlog -= batch.calls.length
    if (this.backlog === 0) this.overload = undefined
    if (batch.onceId !== undefined) this.refundBatches.delete(batch.answered)
    batch.resolve()
  }

  private getForeignValueOutage(keyspace: string, now: number): Outage {
    const last = this.foreignValues.get(keyspace)
    if (last !== undefined && now - last.at < FOREIGN_REPORT_INTERVAL) return last.outage
    const outage = this.createOutage(`A key of ${keyspace} holds a value that is not a bucket.`)
    this.foreignValues.set(keyspace, { outage, at: now })
    return outage
  }

  private notifyFailure(): void {
    for (const observer of this.observers) observer.storeFailed?.()
  }

  private createOutage(reason: string, cause?: Error): Outage {
    this.notifyFailure()
    const error = new SpillwayError('SPILLWAY_STORE_UNAVAILABLE', 'store', this.driver.name, reason)
    return { error: cause === undefined ? error : Object.assign(error, { cause }), ended: undefined }
  }
}
