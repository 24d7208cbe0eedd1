// The contract between an engine and its queue, which features/queue implements.
import type { BucketName } from '../algorithms/bucket-request.js'
import type { LimitStoreResult, RequestApplier } from './limit.js'

/** The inputs from which a waiter's bucket requests were resolved, and its fair-queuing parameters. */
export interface WaitRequest<Subject> {
  readonly subject: Subject
  readonly cost: number | undefined
  /** Names the waiter's flow. By default, waiters with the same keys form one flow. */
  readonly fairBy: string | undefined
  readonly weight: number
  /** Whether `fairBy` or `weight` was awaited, so that a slot may have been released since the refusal. */
  readonly isLate: boolean
}

export interface QueueBounds {
  readonly maxWaitMs: number
  readonly maxPerKey: number
  readonly maxTotal: number
}

export interface WaitResult<Subject> {
  /** `refused` covers a wait that exceeds `maxWaitMs` and a cost that exceeds the capacity. */
  readonly stepResult: 'admitted' | 'refused' | 'left' | 'closed'
  /** The store result of the last attempt. */
  readonly storeResult: LimitStoreResult<Subject>
}

export interface QueueHandle<Subject> {
  /** Never rejects. */
  readonly result: Promise<WaitResult<Subject>>
  /** Removes the waiter from the queue without charging it. */
  readonly leave: () => void
}

/** While `counts.waiting` is above 0, the engine sends every operation through `apply`. */
export interface RequestQueue<Subject> extends RequestApplier<Subject> {
  /** The number of this engine's waiters. */
  readonly size: number
  /** Enqueues a refused subject. Returns undefined if that would exceed `bounds`, or the queue is closed. */
  enqueueWaiter(
    waitRequest: WaitRequest<Subject>,
    storeResult: LimitStoreResult<Subject>,
    bounds: QueueBounds,
  ): QueueHandle<Subject> | undefined
  /** Retries the waiters of the buckets in `names`, or by default of all buckets. */
  wake(names?: readonly BucketName[]): void
  /** Rejects all waiters, and enqueues no more. */
  close(): void
}
