// The IPC messages between the workers and the primary. They share the channel with the app's own messages.
import {
  type Batch,
  type BatchResult,
  type BoardCall,
  type BoardReply,
  Bucket,
  type Program,
  programOf,
  type Receipt,
  type BucketConfig,
} from '@spillway/core/driver'

// The number is the version of the format.
const REQUEST = 'spillway:request:1'
export const BOARD = 'spillway:board:1'
export const REPLY = 'spillway:reply:1'

export interface Request {
  readonly type: typeof REQUEST
  readonly id: string
  readonly notAfter: number
  readonly program: Program
  readonly receipt: Receipt | undefined
  /** Each keyspace once. */
  readonly keyspaces: string[]
  /** For each bucket, its position in `keyspaces`. */
  readonly spaces: number[]
  readonly keys: string[]
}

export interface BoardRequest {
  readonly type: typeof BOARD
  readonly id: string
  readonly call: BoardCall
}

interface PackedBuckets {
  readonly rules: BucketConfig[]
  /** For each bucket: 0 if it is absent, or its rule's number from 1, then `spent`, `fading` and its age. */
  readonly numbers: number[]
}

export interface BatchReply extends Partial<BoardReply>, Pick<BatchResult, 'storedSequence' | 'hasEvicted'> {
  readonly now: number
  /** Missing if the request came too late to run. */
  readonly buckets?: PackedBuckets
}

export type Outcome = BatchReply | { readonly error: string }

export type Reply = { readonly type: typeof REPLY; readonly id: string } & Outcome

export const isRequest = (message: unknown): message is Request => getMessageType(message) === REQUEST
export const isBoardRequest = (message: unknown): message is BoardRequest => getMessageType(message) === BOARD
export const isReply = (message: unknown): message is Reply => getMessageType(message) === REPLY

const getMessageType = (message: unknown): unknown => (message as { type?: unknown } | null | undefined)?.type

export function createRequest(id: string, batch: Batch, notAfter: number): Request {
  const keyspaces: string[] = []
  const spaces = batch.buckets.map(
    ({ keyspace }) => (keyspaces.indexOf(keyspace) + 1 || keyspaces.push(keyspace)) - 1,
  )
  const keys = batch.buckets.map(({ key }) => key)
  return {
    type: REQUEST,
    id,
    notAfter,
    program: programOf(batch),
    receipt: batch.receipt,
    keyspaces,
    spaces,
    keys,
  }
}

/** Encodes each anchor as `now - anchor`, which has fewer digits to serialise and parse. */
export function packBuckets(buckets: readonly Bucket[], now: number): PackedBuckets {
  const rules: BucketConfig[] = []
  const numbers: number[] = []
  for (const { rule, spent, fading, anchor } of buckets) {
    if (rule === undefined) numbers.push(0)
    else numbers.push(rules.indexOf(rule) + 1 || rules.push(rule), spent, fading, now - anchor)
  }
  return { rules, numbers }
}

export function unpackBuckets({ rules, numbers }: PackedBuckets, now: number): Bucket[] {
  const buckets: Bucket[] = []
  for (let at = 0; at < numbers.length;) {
    const bucket = new Bucket()
    buckets.push(bucket)
    const rule = numbers[at++]!
    if (rule === 0) continue
    bucket.rule = rules[rule - 1]
    bucket.spent = numbers[at++]!
    bucket.fading = numbers[at++]!
    bucket.anchor = now - numbers[at++]!
  }
  return buckets
}
