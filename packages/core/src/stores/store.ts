import type {
  BucketResult,
  DurableLimit,
  OperationKind,
  CostSpec,
  BucketRequest,
  StoreResult,
} from '../algorithms/bucket-request.js'
import type { MicrosecondClock } from '../platform/clock.js'
import type { BoardCall, BoardReply } from './board.js'

export interface StoreStats {
  /** Buckets held in this process. */
  keys: number
  /** Buckets forgotten before they were full, to stay within the bound. */
  evicted: number
  /** Whether a shared store is in an outage. */
  storeDown?: boolean
  /** On a shared store, the buckets with a write that failed and that the server has not acknowledged since. */
  pendingWrites?: number
}

export interface StoreObserver {
  /** After each batch of operations that a shared store's server answered. */
  roundTrip?(ms: number): void
  /** Once for each outage, overload or report of a foreign value. */
  storeFailed?(): void
}

interface StoreBase {
  stats(): StoreStats
  /**
   * Until the store is next used. A promise resolves once its operations are answered, its leases are back and its
   * pending writes are stored, or after 5 s. The unstored writes of the limiter that owns `reporter` are then reported to it.
   */
  stopTimers?(reporter?: DurableLimit['reporter']): void | Promise<void>
}

/** Takes from one evictable keyspace, for a cost that is no shadow and whose rule does not linger. */
export interface BucketCursor {
  /** Decides on a copy of the bucket. Returns undefined if the bucket is stored under another rule. */
  check(key: string, costSpec: CostSpec, now: number): BucketResult | undefined
  /** Saves the copy. Call it straight after a `check` that was allowed. */
  commit(key: string, now: number): void
}

export interface CursorSource {
  readonly now: MicrosecondClock
  createCursor(keyspace: string): BucketCursor
}

/** Keeps buckets in this process, and answers at once. */
export interface LocalStore extends StoreBase {
  readonly shared: false
  /** Runs `decide` on the bucket requests' buckets, atomically. There must be a bucket request. */
  apply<P extends CostSpec>(kind: OperationKind, bucketRequests: readonly BucketRequest<P>[]): StoreResult<P>
  /** Set by the memory store. */
  readonly cursorSource?: CursorSource | undefined
  board?(call: BoardCall): BoardReply
  /** Its time, in microseconds. */
  now(): number
  /** The date by which calendar limits go, where that is not the system's. */
  readonly epochMs?: (() => number) | undefined
}

/** Keeps buckets where other processes reach them too. */
export interface SharedStore extends StoreBase {
  readonly shared: true
  /** As on a local store. In an outage only `peek` and `reset` reject. */
  apply<P extends CostSpec>(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest<P>[],
  ): Promise<StoreResult<P>>
  /** The driver's own, if it has one. It has no timeout. */
  readonly board?: ((call: BoardCall) => Promise<BoardReply>) | undefined
  /** Returns a function that stops it. The observer must not throw. */
  observe?(observer: StoreObserver): () => void
}

export type Store = LocalStore | SharedStore

export function getEpochClock(store: Store): () => number {
  return (store.shared ? undefined : store.epochMs) ?? (() => Date.now())
}
