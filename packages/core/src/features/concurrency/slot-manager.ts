import {
  type SlotHandle,
  type OperationKind,
  type Outage,
  type BucketResult,
  createPolicyResult,
  createStoreResult,
  withResults,
} from '../../algorithms/bucket-request.js'
import { SpillwayError } from '../../options/errors.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import { runWithoutAsyncContext } from '../../platform/async-context.js'
import type { RequestApplier, LimitRequest, LimitStoreResult, LimitRequests } from '../../limiter/limit.js'
import type { SlotLayer } from '../../limiter/engine-features.js'
import type { Reporter } from '../../limiter/reporter.js'
import { getEpoch, EpochNames } from './epochs.js'
import { SlotAllocation, type SlotReleaser } from './slot-allocation.js'

/** On a shared store all allocations are renewed together, and must fit in its pending writes. */
const MAX_SHARED_ALLOCATIONS = 50_000
const MAX_LOCAL_ALLOCATIONS = 1_000_000
const TICK_MS = 1000

/** Wraps the store of a limiter that has `concurrent` limits, and tracks the allocated slots. */
export class SlotManager<Subject> implements SlotLayer<Subject>, SlotReleaser<Subject> {
  /** Each allocation stores its index, which is about 10% faster than a `Set`. */
  private readonly allocations: SlotAllocation<Subject>[] = []
  private readonly names = new EpochNames()
  private timer: NodeJS.Timeout | undefined = undefined
  private overload: Outage | undefined = undefined
  /** Takes that await a shared store. They count against the bound, since each may become an allocation. */
  private pendingTakes = 0
  private readonly dropped = new FinalizationRegistry<SlotHandle>((slotHandle) =>
    this.releaseDropped(slotHandle),
  )

  constructor(
    private readonly buckets: RequestApplier<Subject>,
    private readonly isShared: boolean,
    private readonly reporter: Reporter<Subject>,
    /** Called once freed slots can be taken. */
    private readonly onFreed: (bucketRequests: LimitRequests<Subject>) => void,
  ) {}

  apply(
    kind: OperationKind,
    bucketRequests: LimitRequests<Subject>,
    buckets: RequestApplier<Subject> = this.buckets,
  ): MaybePromise<LimitStoreResult<Subject>> {
    const maxAllocations = this.isShared ? MAX_SHARED_ALLOCATIONS : MAX_LOCAL_ALLOCATIONS
    if (kind === 'take' && this.allocations.length + this.pendingTakes >= maxAllocations)
      return this.refuse(bucketRequests, maxAllocations)
    if (kind === 'reset') return this.reset(bucketRequests)
    if (!this.isShared) {
      const storeResult = buckets.apply(kind, bucketRequests) as LimitStoreResult<Subject>
      return kind === 'take' && storeResult.allowed
        ? this.createAllocation(storeResult, bucketRequests, bucketRequests, 0)
        : storeResult
    }
    const epoch = getEpoch(Date.now())
    const epochRequests: LimitRequest<Subject>[] = []
    for (const bucketRequest of bucketRequests) {
      if (isSlot(bucketRequest))
        epochRequests.push(
          this.names.createEpochRequest(epoch, bucketRequest),
          this.names.createEpochRequest(epoch + 1, bucketRequest),
        )
      else epochRequests.push(bucketRequest)
    }
    const applying = buckets.apply(kind, epochRequests)
    if (kind !== 'take') return andThen(applying, (stored) => mergeRequests(stored, bucketRequests))
    // A shared store never rejects a `take`, so the count always comes down again.
    this.pendingTakes++
    return andThen(applying, (stored) => {
      this.pendingTakes--
      const storeResult = mergeRequests(stored, bucketRequests)
      return storeResult.allowed
        ? this.createAllocation(storeResult, bucketRequests, epochRequests, epoch)
        : storeResult
    })
  }

  countInUse(name: string): number {
    return this.allocations.reduce(
      (sum, { bucketRequests }) =>
        sum + countSlots(bucketRequests.filter(({ costSpec }) => costSpec.name === name)),
      0,
    )
  }

  async close(): Promise<void> {
    await Promise.all(
      [...this.allocations].map(async (slotHandle) => slotHandle.isAutoReleased || slotHandle.release()),
    )
    if (this.allocations.length === 0) this.stopTimer()
  }

  free(slotHandle: SlotAllocation<Subject>): MaybePromise<void> {
    const last = this.allocations.pop()!
    if (last !== slotHandle) this.allocations[(last.index = slotHandle.index)] = last
    this.reporter.counts.slotsInUse -= countSlots(slotHandle.bucketRequests)
    if (slotHandle.isWatched) this.dropped.unregister(slotHandle)
    if (this.isShared)
      return this.adjust(slotHandle.createRefund()).then(() => this.onFreed(slotHandle.bucketRequests))
    void this.buckets.apply('adjust', slotHandle.createRefund())
    return this.onFreed(slotHandle.bucketRequests)
  }

  /** A concurrency limit with a ban is passed on, so that the next layer resets the ban. */
  private reset(bucketRequests: LimitRequests<Subject>): MaybePromise<LimitStoreResult<Subject>> {
    const rest = bucketRequests.filter(
      (bucketRequest) => !isSlot(bucketRequest) || bucketRequest.costSpec.limit.ban !== undefined,
    )
    return rest.length === 0 ? createStoreResult('reset', rest, []) : this.buckets.apply('reset', rest)
  }

  /** `charged` is `requested` with a bucket request for each epoch. */
  private createAllocation(
    storeResult: LimitStoreResult<Subject>,
    requested: LimitRequests<Subject>,
    charged: LimitRequests<Subject>,
    epoch: number,
  ): LimitStoreResult<Subject> {
    const isHeld = ({ costSpec }: LimitRequest<Subject>): boolean =>
      costSpec.holdsSlots === true && !(costSpec.shadow && storeResult.shadowRefused)
    const bucketRequests = filterWithoutCopy(requested, isHeld)
    if (bucketRequests.length === 0) return storeResult
    const slotHandle = new SlotAllocation(
      this,
      bucketRequests,
      charged === requested ? bucketRequests : filterWithoutCopy(charged, isHeld),
      epoch + 1,
    )
    slotHandle.index = this.allocations.push(slotHandle) - 1
    this.reporter.counts.slotsInUse += countSlots(bucketRequests)
    this.timer ??= runWithoutAsyncContext(() => setInterval(() => this.tick(), TICK_MS).unref())
    return withResults(storeResult, storeResult.bucketRequests, storeResult.results, slotHandle)
  }

  private tick(): void {
    if (this.allocations.length === 0) this.stopTimer()
    const epoch = getEpoch(Date.now())
    for (const slotHandle of this.allocations) {
      // Registration is deferred: most slots are released within a second, and it costs as much as a decision.
      const owner = slotHandle.clearOwner()
      if (owner !== undefined) this.dropped.register(owner, slotHandle, slotHandle)
      if (this.isShared && slotHandle.lastEpoch <= epoch) this.renew(slotHandle, epoch)
    }
  }

  /** Charges an allocation to the bucket of `epoch + 1`, and to that of `epoch` if it is not counted there. */
  private renew(slotHandle: SlotAllocation<Subject>, epoch: number): void {
    const epochs = slotHandle.lastEpoch < epoch ? [epoch, epoch + 1] : [epoch + 1]
    const bucketRequests = epochs.flatMap((each) =>
      slotHandle.bucketRequests.map((bucketRequest) => this.names.createEpochRequest(each, bucketRequest)),
    )
    slotHandle.addCharge(bucketRequests, epoch + 1)
    void this.adjust(bucketRequests)
  }

  private async adjust(bucketRequests: LimitRequests<Subject>): Promise<void> {
    const { outage } = await this.buckets.apply('adjust', bucketRequests)
    if (outage !== undefined) this.reporter.reportOutage(outage)
  }

  private releaseDropped(slotHandle: SlotHandle): void {
    const message =
      'A decision was dropped while it held a slot. Call its release(), or declare it with `await using`.'
    this.reporter.warnOnce('SPILLWAY_SLOT_DROPPED', message)
    void slotHandle.release()
  }

  private refuse(bucketRequests: LimitRequests<Subject>, maxAllocations: number): LimitStoreResult<Subject> {
    const fix = `One limiter holds slots for ${maxAllocations} decisions at most.`
    this.overload ??= {
      error: new SpillwayError('SPILLWAY_STORE_UNAVAILABLE', 'store', 'slots', fix),
      ended: undefined,
    }
    return createPolicyResult('take', bucketRequests, false, this.overload)
  }

  private stopTimer(): void {
    clearInterval(this.timer)
    this.timer = undefined
  }
}

function isSlot<Subject>({ costSpec }: LimitRequest<Subject>): boolean {
  return costSpec.holdsSlots === true
}

/** As `filter`, but with no copy where all pass, as most do. */
function filterWithoutCopy<Item>(items: readonly Item[], passes: (item: Item) => boolean): readonly Item[] {
  return items.every(passes) ? items : items.filter(passes)
}

/** In whole slots, so that a count returns to exactly 0. */
function countSlots<Subject>(bucketRequests: LimitRequests<Subject>): number {
  return bucketRequests.reduce((sum, { costSpec }) => sum + Math.ceil(costSpec.tokens), 0)
}

/** The store result with one bucket request for each limit again, and for slots the result of the fuller epoch. */
function mergeRequests<Subject>(
  stored: LimitStoreResult<Subject>,
  requested: LimitRequests<Subject>,
): LimitStoreResult<Subject> {
  const bucketRequests: LimitRequest<Subject>[] = []
  const results: BucketResult[] = []
  let at = 0
  for (const bucketRequest of requested) {
    bucketRequests.push(isSlot(bucketRequest) ? bucketRequest : stored.bucketRequests[at]!)
    const [first, second] = [stored.results[at++], isSlot(bucketRequest) ? stored.results[at++] : undefined]
    if (first === undefined) continue
    const isFuller =
      second !== undefined &&
      !first.banned &&
      first.allowed &&
      (!second.allowed || second.remaining < first.remaining)
    results.push(isFuller ? second : first)
  }
  return withResults(stored, bucketRequests, results)
}
