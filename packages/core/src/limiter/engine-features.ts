// The contracts of the features that wrap an engine's store. setup/ creates those that are configured.
import type { OperationKind } from '../algorithms/bucket-request.js'
import type { MaybePromise } from '../options/maybe-async.js'
import type { BucketStore, LimitRequests, LimitStoreResult, RequestApplier } from './limit.js'
import type { RequestQueue } from './request-queue.js'

export interface BanLayer<Subject> extends RequestApplier<Subject> {
  /** Call once for each final refusal. If the refusal starts a ban, the returned store result reports the ban. */
  countRefusal(
    storeResult: LimitStoreResult<Subject>,
    subject: Subject,
  ): MaybePromise<LimitStoreResult<Subject>>
}

export interface SlotLayer<Subject> extends RequestApplier<Subject> {
  /** `buckets` replaces the next layer for this call. */
  apply(
    kind: OperationKind,
    bucketRequests: LimitRequests<Subject>,
    buckets?: RequestApplier<Subject>,
  ): MaybePromise<LimitStoreResult<Subject>>
  /** The number of slots that this engine holds of the limit `name`. */
  countInUse(name: string): number
  /** Releases every slot that is not released automatically. */
  close(): Promise<void>
}

/** An operation passes through the queue, `slots`, `bans` and `bucketStore`, in that order. */
export interface EngineFeatures<Subject> {
  /** The store, or its wrapper for calendar limits. */
  readonly bucketStore: BucketStore
  readonly bans: BanLayer<Subject> | undefined
  readonly slots: SlotLayer<Subject> | undefined
  /** Called at most once, when the queue is first needed. `buckets` is the layer below the queue. */
  readonly createQueue: (buckets: RequestApplier<Subject>) => RequestQueue<Subject>
}
