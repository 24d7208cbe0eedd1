import type { Bucket } from '../../algorithms/bucket.js'
import type { BucketName } from '../../algorithms/bucket-request.js'
import type { BoardCall, BoardReply } from '../board.js'
import type { Operation } from './operation.js'

/** How long past its deadline a driver remembers an `onceId`, in microseconds. */
export const ONCE_MEMORY = 10_000_000

/** How long after its last write a driver keeps a receipt, in microseconds. */
export const RECEIPT_LIFETIME = 86_400_000_000

/**
 * A record on the server of the latest batch that ran under `id`. A batch runs only if the stored sequence number is
 * `previous`, with 0 for no record, and then stores `sequence` and its reply. If the stored number is `sequence`, the
 * driver returns the stored reply, even after the deadline. For any other, it returns only `storedSequence`.
 */
export interface Receipt {
  readonly id: string
  readonly sequence: number
  readonly previous: number
  /** Asks for `hasEvicted` beside `storedSequence`. */
  readonly asksEviction?: boolean
}

/** An operation, and any that came straight after it and are the same. */
export interface Step {
  readonly operation: Operation
  /** For each charge, its bucket's position in the batch. */
  readonly positions: readonly number[]
  /** Above 1 only for a `take` without shadow charges. */
  readonly times: number
}

export interface Batch {
  readonly lane: number
  /** Each bucket once. */
  readonly buckets: readonly BucketName[]
  readonly steps: readonly Step[]
  /** Set where running the batch twice would create tokens, or core may send it again. A repeat must change nothing, and answer alike. */
  readonly onceId: string | undefined
  /** Set where the batch touches a quota or a slot. A driver that `supportsReceipts` uses it in place of `onceId`. */
  readonly receipt?: Receipt
}

export interface BatchResult {
  /** The server's time, in microseconds. */
  readonly now: number
  /**
   * The buckets as they were before the batch; core works out the decisions from them. `null` marks a value
   * that is not a bucket: only `reset` may touch it. The list is undefined if the batch came too late to run.
   */
  readonly buckets: (Bucket | null)[] | undefined
  /** Set, with no `buckets`, where the batch's receipt did not match the stored one. */
  readonly storedSequence?: number | undefined
  /** Whether the server has ever evicted a key, or cannot say. */
  readonly hasEvicted?: boolean | undefined
}

/** All that a shared store has to supply. Batching, deadlines and outages are core's. */
export interface Driver {
  /** Names the server in errors. */
  readonly name: string
  /** A sentence that ends the error of a timeout. */
  readonly timeoutAdvice?: string
  /** Whether `run` honours `batch.receipt`. Without that, core cannot detect or repair a server's loss of data. */
  readonly supportsReceipts?: boolean
  /** Set for a server that keeps its data in memory and may evict keys. Core polls a receipt on it while idle. */
  readonly isVolatile?: boolean
  /**
   * Returns the operation's lane, a small integer. A batch contains one lane's operations, and lanes fail
   * independently.
   */
  laneOf(operation: Operation): number
  /**
   * Atomically loads the buckets, runs the steps in order as `runProgram` does, and saves. Does nothing once the
   * server's clock has passed `notAfter`. A batch with an `onceId` must fail on a server that cannot write.
   */
  run(batch: Batch, notAfter: number): Promise<BatchResult>
  /** Whether the client is opening a connection that has not just failed. Decisions wait for it, for 3 s at most. */
  isConnecting?(lane: number): boolean
  /** Needed only by `createAdmin`. */
  board?(call: BoardCall): Promise<BoardReply>
}
