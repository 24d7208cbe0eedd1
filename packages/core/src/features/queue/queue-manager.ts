import { toScaledUnits } from '../../algorithms/bucket-result.js'
import { type BucketName, type OperationKind, createStoreResult } from '../../algorithms/bucket-request.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import { BucketMap } from '../../stores/bucket-map.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { createRefundRequests } from '../../limiter/charge-tracker.js'
import type { RequestApplier, LimitRequest, LimitStoreResult, LimitRequests } from '../../limiter/limit.js'
import type { LimitSet } from '../../limiter/limit-set.js'
import type { ObserverList } from '../../limiter/observers.js'
import type { Counts } from '../../limiter/reporter.js'
import { withCurrentCostSpec } from '../../limiter/resolve.js'
import type {
  QueueBounds,
  QueueHandle,
  RequestQueue,
  WaitRequest,
  WaitResult,
} from '../../limiter/request-queue.js'
import type { SharedQueueState } from './shared-state.js'
import type { BucketQueueMap } from './bucket-queue-map.js'
import type { Rank } from './bucket-queue.js'
import { getWeightedCost, listBucketNames } from './grouping.js'
import { findLongestWait, getPredictedMs, getSleepMs } from './sleep.js'
import type { FlowTable } from './flows.js'
import { getQueuedMs, type Waiter, type WaiterHost, type WaiterQueue } from './waiter.js'

interface QueueContext<Subject> {
  readonly sharedState: SharedQueueState<Subject>
  readonly limits: LimitSet<Subject>
  readonly buckets: RequestApplier<Subject>
  readonly isShared: boolean
  readonly counts: Counts
  readonly observers: ObserverList
}

const LAST = { virtualFinishTime: Infinity, arrival: Infinity }

/** Manages each waiter from `enqueueWaiter`, through its attempts at the store, to exactly one result. */
export class QueueManager<Subject> implements RequestQueue<Subject>, WaiterHost<Subject> {
  private closed = false
  size = 0
  private readonly sharedState: SharedQueueState<Subject>
  private readonly queues: BucketQueueMap<Subject>
  private readonly flows: FlowTable<Waiter<Subject>>
  private readonly sizeByKeys = new BucketMap<number>()

  constructor(private readonly context: QueueContext<Subject>) {
    this.sharedState = context.sharedState
    this.queues = context.sharedState.queues
    this.flows = context.sharedState.flows
  }

  /** A `take` or `peek` of a bucket that has waiters is refused, and its retry delay includes their demand. */
  apply(
    kind: OperationKind,
    bucketRequests: LimitRequests<Subject>,
  ): MaybePromise<LimitStoreResult<Subject>> {
    const { buckets } = this.context
    if (kind === 'take' || kind === 'peek')
      return buckets.apply(kind, this.applyBehindWaiters(bucketRequests, LAST))
    const storeResult = buckets.apply(kind, bucketRequests)
    // Deferred, because a waiter's attempt must not run inside another store operation.
    const wake = (): void => this.wake(bucketRequests)
    void Promise.resolve(storeResult).then(wake, wake)
    return storeResult
  }

  enqueueWaiter(
    waitRequest: WaitRequest<Subject>,
    storeResult: LimitStoreResult<Subject>,
    bounds: QueueBounds,
  ): QueueHandle<Subject> | undefined {
    const { counts, limits, isShared } = this.context
    const { bucketRequests } = storeResult
    const wait = findLongestWait(storeResult)
    if (this.closed || wait === undefined) return undefined
    const isOutdated = limits.haveChangedSince(bucketRequests)
    if (!isOutdated && wait.ms === Infinity) return undefined
    const { priority } = wait.bucketRequest.costSpec
    const { keys, flowName } = listBucketNames(bucketRequests, waitRequest.fairBy, priority)
    const flow = this.flows.getFlow(flowName, waitRequest.weight)
    const getOvertakenUnits = (bucketRequest: LimitRequest<Subject>): number =>
      this.queues.getQueue(bucketRequest)?.getDemandOvertaken(priority, flow, bucketRequest.costSpec.cost) ??
      0
    if (
      !isOutdated &&
      wait.ms > bounds.maxWaitMs &&
      getPredictedMs(storeResult, getOvertakenUnits) > bounds.maxWaitMs
    )
      return undefined
    if ((this.sizeByKeys.get(keys) ?? 0) >= bounds.maxPerKey) return undefined
    if (counts.waiting >= bounds.maxTotal) {
      const displaced = this.flows.findDisplacedWaiter(flow)
      if (displaced === undefined || displaced.priority > priority) return undefined
      displaced.host.rejectWaiter(displaced)
    }

    const weightedCost = getWeightedCost(bucketRequests) / waitRequest.weight
    let resolve!: Waiter<Subject>['resolve']
    const result = new Promise<WaitResult<Subject>>((settle) => (resolve = settle))
    const waiter: Waiter<Subject> = {
      host: this,
      subject: waitRequest.subject,
      cost: waitRequest.cost,
      storeResult,
      keys,
      resolve,
      flow,
      weightedCost,
      priority,
      virtualFinishTime: this.flows.getNextFinishTime(
        flow,
        this.queues.getVirtualTime(bucketRequests, priority),
        weightedCost,
      ),
      arrival: this.sharedState.arrivalCount++,
      enqueuedAt: getMonotonicMicros(),
      heapIndex: -1,
      queue: undefined,
      demand: 0,
      deadline: undefined,
      state: 'waiting',
    }
    counts.queued++
    this.updateCounts(waiter, 1)
    this.flows.add(flow, waiter)
    if (bounds.maxWaitMs !== Infinity)
      waiter.deadline = setTimeout(() => this.timeOut(waiter), bounds.maxWaitMs)
    // The wait may include waiters that were removed while a shared store's reply was pending.
    const isUncertain =
      isOutdated ||
      waitRequest.isLate ||
      bucketRequests.some(({ costSpec }) => costSpec.queuedUnits !== undefined)
    this.queues.moveToQueue(waiter, wait.bucketRequest, isUncertain ? 0 : getSleepMs(waiter, wait, isShared))
    this.queues.processDueQueues()
    return { result, leave: () => this.cancelWaiter(waiter) }
  }

  wake(names?: readonly BucketName[]): void {
    this.queues.wake(names)
    this.queues.processDueQueues()
  }

  /** A waiter with an attempt pending at a shared store may have been charged, so it receives that result first. */
  close(): void {
    this.closed = true
    for (const waiter of this.queues.listWaiters())
      if (waiter.host === this && waiter.state === 'waiting') this.rejectWaiter(waiter)
    this.queues.processDueQueues()
  }

  private applyBehindWaiters(
    bucketRequests: LimitRequests<Subject>,
    { virtualFinishTime, arrival }: Omit<Rank, 'priority'>,
  ): LimitRequests<Subject> {
    return bucketRequests.map((bucketRequest) => {
      const { priority } = bucketRequest.costSpec
      const queue = this.queues.findBlockingQueue(bucketRequest, { priority, virtualFinishTime, arrival })
      return queue === undefined
        ? bucketRequest
        : withQueuedUnits(bucketRequest, queue.getDemandAhead(priority))
    })
  }

  processQueue(queue: WaiterQueue<Subject>): void {
    const waiter = queue.first!
    const { bucketRequests } = waiter.storeResult
    const blocked = bucketRequests.find(
      (bucketRequest) => this.queues.findBlockingQueue(bucketRequest, waiter) !== undefined,
    )
    if (blocked !== undefined) this.queues.moveToQueue(waiter, blocked, 0)
    else if (this.context.isShared || this.context.limits.haveChangedSince(bucketRequests))
      void this.tryBatch(queue)
    else this.handleAttemptResult(waiter, this.attemptTake(waiter) as LimitStoreResult<Subject> | undefined)
  }

  /** For asynchronous attempts. They are sent together, so that a queue can admit several waiters per round trip. */
  private async tryBatch(queue: WaiterQueue<Subject>): Promise<void> {
    const batch = this.queues.startBatch(queue)
    for (const waiter of batch) waiter.state = 'trying'
    const { turnMarker } = this.sharedState
    const { bucketRequest } = findLongestWait(batch[0]!.storeResult) ?? {}
    const slots = bucketRequest?.costSpec.holdsSlots ? bucketRequest : undefined
    const shouldYield =
      slots !== undefined && turnMarker !== undefined && !(await turnMarker.mayTry(queue, slots))
    const storeResults = await Promise.all(
      batch.map(async (waiter) => (shouldYield ? waiter.storeResult : waiter.host.attemptTake(waiter))),
    )
    if (slots !== undefined && storeResults[0]?.allowed) turnMarker?.recordServed(queue, slots)
    batch.forEach((waiter, index) => waiter.host.handleAttemptResult(waiter, storeResults[index]))
    queue.spareUnits = getSpareUnits(storeResults.at(-1), queue)
    this.queues.endBatch(queue)
    this.queues.processDueQueues()
  }

  /** Returns undefined if the user's clock or option function throws, which the next request reports. */
  attemptTake(waiter: Waiter<Subject>): MaybePromise<LimitStoreResult<Subject> | undefined> {
    try {
      const storeResult = andThen(this.getRequests(waiter), (bucketRequests) =>
        this.take(waiter, bucketRequests),
      )
      return storeResult instanceof Promise ? storeResult.catch(() => undefined) : storeResult
    } catch {
      return undefined
    }
  }

  /** Options are read again only after an update. */
  private getRequests({
    subject,
    cost,
    priority,
    storeResult,
  }: Waiter<Subject>): MaybePromise<LimitRequests<Subject>> {
    const { limits } = this.context
    return limits.haveChangedSince(storeResult.bucketRequests)
      ? limits.resolve(subject, cost, priority)
      : storeResult.bucketRequests.map(withCurrentCostSpec)
  }

  /** A waiter that is in no queue is making its last attempt, and must not overtake waiters with precedence. */
  private take(
    waiter: Waiter<Subject>,
    bucketRequests: LimitRequests<Subject>,
  ): MaybePromise<LimitStoreResult<Subject>> {
    if (bucketRequests.length === 0) return createStoreResult('take', bucketRequests, [])
    return this.context.buckets.apply(
      'take',
      waiter.queue === undefined ? this.applyBehindWaiters(bucketRequests, waiter) : bucketRequests,
    )
  }

  handleAttemptResult(waiter: Waiter<Subject>, storeResult: LimitStoreResult<Subject> | undefined): void {
    if (storeResult === undefined) return this.rejectWaiter(waiter)
    if (waiter.state === 'done') return this.refund(storeResult)
    waiter.storeResult = storeResult
    if (storeResult.allowed) return this.finish(waiter, 'admitted')
    const wait = findLongestWait(storeResult)
    if (wait === undefined || waiter.state === 'overdue' || this.closed) return this.rejectWaiter(waiter)
    waiter.state = 'waiting'
    if (this.context.limits.haveChangedSince(storeResult.bucketRequests))
      this.queues.moveToQueue(waiter, wait.bucketRequest, 0)
    else if (wait.ms === Infinity) this.rejectWaiter(waiter)
    else this.queues.moveToQueue(waiter, wait.bucketRequest, getSleepMs(waiter, wait, this.context.isShared))
  }

  /** For a waiter that was cancelled while its attempt was pending. */
  private refund(storeResult: LimitStoreResult<Subject>): void {
    const bucketRequests = createRefundRequests(storeResult)
    if (bucketRequests.length > 0) void this.apply('adjust', bucketRequests)
    void storeResult.slotHandle?.release()
  }

  /** Makes a last attempt, which also gives a refused waiter a current Retry-After. */
  private timeOut(waiter: Waiter<Subject>): void {
    // Its queue may be delayed by `getBatchDelayMs`.
    if (waiter.queue !== undefined) this.wake([waiter.queue])
    const { state } = waiter
    if (state === 'done') return
    waiter.state = 'overdue'
    if (state === 'trying') return
    this.queues.removeFromQueue(waiter)
    void andThen(this.attemptTake(waiter), (storeResult) => this.handleAttemptResult(waiter, storeResult))
    this.queues.processDueQueues()
  }

  private cancelWaiter(waiter: Waiter<Subject>): void {
    this.finish(waiter, 'left')
    // Deferred, so that a waiter that is cancelled in the same tick is not admitted and charged first.
    queueMicrotask(() => this.queues.processDueQueues())
  }

  rejectWaiter(waiter: Waiter<Subject>): void {
    this.finish(waiter, this.closed ? 'closed' : 'refused')
  }

  private finish(waiter: Waiter<Subject>, stepResult: WaitResult<Subject>['stepResult']): void {
    if (waiter.state === 'done') return
    waiter.state = 'done'
    if (stepResult === 'admitted') this.queues.recordServed(waiter)
    this.queues.removeFromQueue(waiter)
    // A flow's virtual time excludes waiters that were not admitted. Otherwise each timeout would delay it further.
    const next = this.flows.remove(waiter.flow, waiter)
    if (next)
      this.queues.lowerFinishTime(
        next,
        (stepResult === 'admitted'
          ? waiter.virtualFinishTime
          : waiter.virtualFinishTime - waiter.weightedCost) + next.weightedCost,
      )
    clearTimeout(waiter.deadline)
    this.updateCounts(waiter, -1)
    const { observers } = this.context
    if (observers.list.length > 0) {
      const ms = getQueuedMs(waiter)
      // Deferred, because an observer must not run while a queue is being processed.
      queueMicrotask(() => observers.waited(ms))
    }
    waiter.resolve({ stepResult, storeResult: waiter.storeResult })
  }

  private updateCounts({ keys }: Waiter<Subject>, change: 1 | -1): void {
    this.size += change
    this.context.counts.waiting += change
    const size = (this.sizeByKeys.get(keys) ?? 0) + change
    if (size === 0) this.sizeByKeys.delete(keys)
    else this.sizeByKeys.set(keys, size)
  }
}

/** As `withCostSpec`, whose spreads would add about 4 µs to each waiter's CPU. */
function withQueuedUnits<Subject>(
  { keyspace, key, costSpec, shard }: LimitRequest<Subject>,
  queuedUnits: number,
): LimitRequest<Subject> {
  const {
    name,
    rule,
    cost,
    requiredUnits,
    reserved,
    scale,
    shadow,
    onError,
    holdsSlots,
    renewsInMs,
    period,
  } = costSpec
  const { durable, limit, size, tokens, priority } = costSpec
  // prettier-ignore
  const held = {
    name, rule, cost, requiredUnits, reserved, scale, shadow, onError, holdsSlots, renewsInMs, period,
    durable, limit, size, tokens, priority, queuedUnits,
  }
  return { keyspace, key, costSpec: held, shard }
}

/** What the named bucket had left after an admission. */
function getSpareUnits<Subject>(
  storeResult: LimitStoreResult<Subject> | undefined,
  { keyspace, key }: BucketName,
): number {
  if (!storeResult?.allowed) return 0
  const index = storeResult.bucketRequests.findIndex(
    (bucketRequest) => bucketRequest.key === key && bucketRequest.keyspace === keyspace,
  )
  const result = storeResult.results[index]
  return result === undefined
    ? 0
    : toScaledUnits(storeResult.bucketRequests[index]!.costSpec, result.remaining)
}
