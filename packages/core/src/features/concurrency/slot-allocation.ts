import type { SlotHandle, CostSpec } from '../../algorithms/bucket-request.js'
import type { MaybePromise } from '../../options/maybe-async.js'
import type { LimitCostSpec, LimitRequest, LimitRequests } from '../../limiter/limit.js'

export interface SlotReleaser<Subject> {
  free(slotHandle: SlotAllocation<Subject>): MaybePromise<void>
}

/** The slots of one decision, and what they have been charged. */
export class SlotAllocation<Subject> implements SlotHandle {
  /** Its index in `SlotManager.allocations`. */
  index = -1
  isAutoReleased = false
  isWatched = false
  private owner: object | undefined = undefined
  private isReleased = false

  constructor(
    private readonly releaser: SlotReleaser<Subject>,
    /** One for each limit. */
    readonly bucketRequests: LimitRequests<Subject>,
    /** One for each bucket that it is counted in. */
    private charged: LimitRequests<Subject>,
    /** The latest epoch in which it is counted. */
    public lastEpoch: number,
  ) {}

  setOwner(owner: object, isAutoReleased = false): void {
    if (!this.isWatched) this.owner = owner
    this.isAutoReleased = isAutoReleased
  }

  /** Returns the owner once, for the caller to watch. */
  clearOwner(): object | undefined {
    const { owner } = this
    this.owner = undefined
    this.isWatched ||= owner !== undefined
    return owner
  }

  /** Keeps the charges of two earlier epochs. Older ones are over for every process, and need no refund. */
  addCharge(bucketRequests: LimitRequests<Subject>, lastEpoch: number): void {
    const { charged } = this
    const isRecent = (bucketRequest: LimitRequest<Subject>, index: number): boolean =>
      charged.slice(index + 1).filter(({ costSpec }) => costSpec === bucketRequest.costSpec).length < 2
    this.charged = [...charged.filter(isRecent), ...bucketRequests]
    this.lastEpoch = lastEpoch
  }

  createRefund(): LimitRequests<Subject> {
    return this.charged.map(toRefundRequest)
  }

  release(): MaybePromise<void> {
    if (this.isReleased) return undefined
    this.isReleased = true
    return this.releaser.free(this)
  }
}

/** Most allocations share a cost specification, and negating it each time would double the time of a release. */
const negatedCostSpecs = new WeakMap<CostSpec, CostSpec>()

function toRefundRequest<Subject>({
  keyspace,
  key,
  costSpec,
  shard,
}: LimitRequest<Subject>): LimitRequest<Subject> {
  const negated = negatedCostSpecs.getOrInsertComputed(costSpec, () => ({
    ...costSpec,
    cost: -costSpec.cost,
  }))
  return { keyspace, key, costSpec: negated as LimitCostSpec<Subject>, shard }
}
