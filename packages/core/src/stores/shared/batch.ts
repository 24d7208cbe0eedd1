import { randomUUID } from 'node:crypto'
import type { Bucket } from '../../algorithms/bucket.js'
import type { BucketConfig } from '../../algorithms/bucket-config.js'
import type { BucketName, DurableLimit, CostSpec, BucketRequest } from '../../algorithms/bucket-request.js'
import { BucketMap } from '../bucket-map.js'
import type { Batch, Step } from './driver.js'
import type { Reply } from './driver-channel.js'
import { LoadedBuckets } from './loaded.js'
import { PendingOperation, isRefundOrReset, getOperationKind, type Operation } from './operation.js'
import type { ReceiptRecord } from './receipt-record.js'

/** Bounds the time for which a batch blocks the server, and lets the server run one batch while the next is filled. */
export const MAX_STEPS = 128
const MAX_BUCKETS = 512
const MAX_CALLS = 1024

/**
 * A class, like `BatchBucket`, to avoid V8's pretenuring of object literals. A step in the old generation would keep
 * its operation alive, which doubles the garbage collector's work.
 */
class OpenStep implements Step {
  times = 1

  constructor(
    readonly operation: PendingOperation,
    readonly positions: readonly number[],
  ) {}
}

export class BatchBucket implements BucketName {
  readonly keyspace: string
  readonly key: string
  readonly rule: BucketConfig
  readonly #bucketRequest: BucketRequest
  #isReset = false

  /** `bucketRequest` is the first in the batch that names the bucket. It is private, so that a batch serialises as plain data. */
  constructor(bucketRequest: BucketRequest) {
    this.keyspace = bucketRequest.keyspace
    this.key = bucketRequest.key
    this.rule = bucketRequest.costSpec.rule
    this.#bucketRequest = bucketRequest
  }

  get costSpec(): CostSpec {
    return this.#bucketRequest.costSpec
  }

  get shard(): string | undefined {
    return this.#bucketRequest.shard
  }

  get isReset(): boolean {
    return this.#isReset
  }

  markReset(): void {
    this.#isReset = true
  }
}

/** Callers' operations, entries of the pending-write log, or the steps that restore lost usage. They are never mixed. */
export type BatchPurpose = 'decisions' | 'pending-writes' | 'restore'

/** A batch's buckets before and after it ran. `unanswered` lists the operations that touched an invalid stored value. */
export interface Replay {
  readonly loaded: readonly (Bucket | null)[]
  readonly saved: readonly (Bucket | null)[]
  readonly unanswered: readonly PendingOperation[]
}

const NO_REPORTERS: readonly never[] = []

/** Gathers calls for one round trip, and gives them their store results. */
export class OpenBatch implements Batch {
  readonly buckets: BatchBucket[] = []
  readonly steps: OpenStep[] = []
  readonly calls: PendingOperation[] = []
  onceId: string | undefined = undefined
  isSent = false
  hasDurableRequests = false
  /** Set for each transmission that has a receipt. */
  receiptRecord: ReceiptRecord | undefined = undefined
  sequence = 0
  /** Set for a `'restore'` batch that has run. */
  reply: Reply | undefined = undefined
  /** The closed limiters that have been told that its outcome is unknown. */
  reportedTo: readonly DurableLimit['reporter'][] = NO_REPORTERS
  /** Resolves, for all of its calls at once, when they hold their store results. */
  readonly answered: Promise<void>
  readonly resolve: () => void
  private readonly positions = new BucketMap<number>()

  constructor(
    readonly lane: number,
    readonly purpose: BatchPurpose = 'decisions',
  ) {
    const { promise, resolve }: PromiseWithResolvers<void> = Promise.withResolvers()
    this.answered = promise
    this.resolve = resolve
  }

  get isClosed(): boolean {
    return (
      this.isSent ||
      this.steps.length >= MAX_STEPS ||
      this.buckets.length >= MAX_BUCKETS ||
      this.calls.length >= MAX_CALLS
    )
  }

  getPosition(name: BucketName): number {
    return this.positions.get(name)!
  }

  add(call: PendingOperation): void {
    const last = this.calls.length === 0 ? undefined : this.steps[this.steps.length - 1]
    this.calls.push(call)
    if (last !== undefined && isRepeat(last.operation, call)) last.times++
    else this.addStep(call)
  }

  /** Returns a batch with copies of the operations, which no caller awaits. */
  copy(): OpenBatch {
    const copy = new OpenBatch(this.lane)
    for (const call of this.calls) copy.add(new PendingOperation(getOperationKind(call), call.bucketRequests))
    return copy
  }

  /** Computes each operation's result by running the steps on the buckets that the server loaded. */
  replay(loaded: readonly (Bucket | null)[], now: number): Replay {
    const buckets = new LoadedBuckets(loaded, now)
    const unanswered: PendingOperation[] = []
    let next = 0
    for (const { operation, positions, times } of this.steps) {
      for (const end = next + times; next < end; next++) {
        const call = this.calls[next]!
        const storeResult = buckets.decide(getOperationKind(operation), call.bucketRequests, positions)
        if (storeResult === undefined) unanswered.push(call)
        else call.storeResult = storeResult
      }
    }
    return { loaded, saved: buckets.all, unanswered }
  }

  private addStep(call: PendingOperation): void {
    const positions = call.bucketRequests.map((bucketRequest) => {
      let position = this.positions.get(bucketRequest)
      if (position === undefined) {
        position = this.buckets.push(new BatchBucket(bucketRequest)) - 1
        this.positions.set(bucketRequest, position)
        if (bucketRequest.costSpec.durable !== undefined) this.hasDurableRequests = true
      }
      if (call.kind === 'reset') this.buckets[position]!.markReset()
      return position
    })
    this.steps.push(new OpenStep(call, positions))
    if (isRefundOrReset(call)) this.onceId ??= randomUUID()
  }
}

/** Whether two operations differ in nothing but their buckets. */
export function hasSameCostSpecs(a: Operation, b: Operation): boolean {
  if (
    a.kind !== b.kind ||
    a.stopsAtEmpty !== b.stopsAtEmpty ||
    a.bucketRequests.length !== b.bucketRequests.length
  )
    return false
  return a.bucketRequests.every(({ costSpec }, index) =>
    isSameCostSpec(costSpec, b.bucketRequests[index]!.costSpec),
  )
}

function isSameCostSpec(a: CostSpec, b: CostSpec): boolean {
  if (a === b) return true
  const sameAmounts = a.rule === b.rule && a.cost === b.cost && a.requiredUnits === b.requiredUnits
  return (
    sameAmounts &&
    a.shadow === b.shadow &&
    a.chargedIn === b.chargedIn &&
    (a.queuedUnits === undefined) === (b.queuedUnits === undefined)
  )
}

function isRepeat(a: Operation, b: Operation): boolean {
  const sameBuckets = a.bucketRequests.every(({ keyspace, key, costSpec }, index) => {
    const other = b.bucketRequests[index]
    return key === other?.key && keyspace === other.keyspace && !costSpec.shadow
  })
  return sameBuckets && a.kind === 'take' && hasSameCostSpecs(a, b)
}
