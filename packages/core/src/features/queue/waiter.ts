import type { BucketName } from '../../algorithms/bucket-request.js'
import type { MaybePromise } from '../../options/maybe-async.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import type { LimitStoreResult } from '../../limiter/limit.js'
import type { WaitRequest, WaitResult } from '../../limiter/request-queue.js'
import type { BucketQueue, QueueEntry } from './bucket-queue.js'
import type { Flow } from './flows.js'

/** A queue may contain the waiters of several engines. Each waiter is handled by its own host. */
export interface WaiterHost<Subject> {
  processQueue(queue: WaiterQueue<Subject>): void
  attemptTake(waiter: Waiter<Subject>): MaybePromise<LimitStoreResult<Subject> | undefined>
  handleAttemptResult(waiter: Waiter<Subject>, storeResult: LimitStoreResult<Subject> | undefined): void
  rejectWaiter(waiter: Waiter<Subject>): void
}

export interface Waiter<Subject> extends QueueEntry, Pick<WaitRequest<Subject>, 'subject' | 'cost'> {
  readonly host: WaiterHost<Subject>
  readonly flow: Flow<Waiter<Subject>>
  /** The store result of the latest attempt. */
  storeResult: LimitStoreResult<Subject>
  /** Names all of its buckets together. */
  readonly keys: BucketName
  /** In monotonic microseconds. */
  readonly enqueuedAt: number
  readonly resolve: (result: WaitResult<Subject>) => void
  queue: BucketQueue<Waiter<Subject>> | undefined
  deadline: NodeJS.Timeout | undefined
  /** `trying` while an attempt is pending. `overdue` is the same, but that attempt is the last. */
  state: 'waiting' | 'trying' | 'overdue' | 'done'
}

export type WaiterQueue<Subject> = BucketQueue<Waiter<Subject>>

export function getQueuedMs<Subject>({ enqueuedAt }: Waiter<Subject>): number {
  return (getMonotonicMicros() - enqueuedAt) / 1000
}
