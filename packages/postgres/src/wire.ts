// Batches as the script reads them, and its reply.
import {
  type Batch,
  type BatchResult,
  type Program,
  programOf,
  type Receipt,
  createStateParser,
} from '@spillway/core/driver'
import { getBucketId, getReceiptId } from './row.js'

export interface Call {
  readonly program: Program
  readonly ids: readonly string[]
  readonly receiptId: string | undefined
  /** Undefined where `receiptId` stands for an `onceId`. */
  readonly receipt: Receipt | undefined
  readonly notAfter: number
}

export const KINDS = { take: 1, peek: 2, adjust: 3, reset: 4, repay: 5 }

/** In a reply, these stand for a state that is not a bucket, and for the states of a batch that came too late. */
export const FOREIGN = '?'
export const LATE = 'late'
/** Stands for the states of a batch whose receipt did not match. The stored sequence number follows. */
export const RECEIPT_MISMATCH = 'receipt'

/** The numbers that `prices` holds for each charge of a shape. */
export const PRICE_FIELDS: readonly string[] = [
  ...['refill', 'unit', 'gain', 'period', 'linger', 'capacity', 'initial'],
  ...['cost', 'need', 'shadow', 'charged_in'],
]

/** A probe changes nothing, so it needs no receipt. */
export function createCall(batch: Batch, notAfter: number): Call {
  const { buckets, onceId, receipt } = batch
  const id = receipt?.id ?? (buckets.length === 0 ? undefined : onceId)
  const receiptId = id === undefined ? undefined : getReceiptId(id)
  return { program: programOf(batch), ids: buckets.map(getBucketId), receiptId, receipt, notAfter }
}

/**
 * Returns the script's arguments. `ids` are sorted, and a row is a 1-based index into them. For each batch, `code`
 * holds its receipt's row or 0, its bucket count, the length of its steps, each bucket's row, and the steps. A step is
 * its kind, its repeat count, its charge count, and for each charge an offset in `prices` and a row. `sequences` holds
 * the `sequence`, `previous` and row of each batch's receipt, or three nulls.
 */
export function encodeCalls(calls: readonly Call[], lockTimeoutMs: number): string[] {
  const rowById = new Map<string, number>()
  for (const { ids, receiptId } of calls) {
    for (const id of ids) rowById.set(id, 0)
    if (receiptId !== undefined) rowById.set(receiptId, 0)
  }
  const sortedIds = [...rowById.keys()].sort()
  sortedIds.forEach((id, index) => rowById.set(id, index + 1))

  const costSpecs = new Map<string, number>()
  const code = calls.map(({ program, ids, receiptId }) => {
    const rows = ids.map((id) => rowById.get(id)!)
    const steps = encodeSteps(program, rows, costSpecs)
    return [receiptId === undefined ? 0 : rowById.get(receiptId)!, rows.length, steps.length]
      .concat(rows, steps)
      .join()
  })
  const deadlines = calls.map(({ notAfter }) => Math.ceil(notAfter))
  const sequences = calls.map(({ receipt, receiptId }) =>
    receipt ? `${receipt.sequence},${receipt.previous},${rowById.get(receiptId!)!}` : 'NULL,NULL,NULL',
  )
  const arrays = [sortedIds, deadlines, sequences, [...costSpecs.keys()], code].map(
    (items) => `{${items.join()}}`,
  )
  return [...arrays, String(lockTimeoutMs)]
}

/** Adds to `costSpecs`, which maps each distinct cost specification to its offset in `prices`. */
function encodeSteps(
  { rules, shapes, steps }: Program,
  rows: readonly number[],
  costSpecs: Map<string, number>,
): number[] {
  const offsetsByShape = shapes.map(([, , charges]) =>
    charges.map(([rule, cost, requiredUnits, shadow, chargedIn]) => {
      const { refill, unit, gain, period, linger, capacity, initial } = rules[rule - 1]!
      const bucketRequests = [cost, requiredUnits, Number(shadow), chargedIn === false ? 'NULL' : chargedIn]
      const costSpec = [refill, unit, gain, period, linger, capacity, initial, ...bucketRequests].join()
      return costSpecs.getOrInsert(costSpec, costSpecs.size * PRICE_FIELDS.length)
    }),
  )
  const code: number[] = []
  for (let at = 0; at < steps.length;) {
    const shape = steps[at++]! - 1
    const [kind, times, charges] = shapes[shape]!
    code.push(KINDS[kind], times, charges.length)
    for (const offset of offsetsByShape[shape]!) code.push(offset, rows[steps[at++]! - 1]!)
  }
  return code
}

/** A reply has a line for each batch: the time, and the states that the batch began with. */
export function decodeReply(reply: string): BatchResult[] {
  const bucketOf = createStateParser()
  return reply.split('\n').map((line) => {
    const [now, ...states] = line.split(',')
    if (states[0] === RECEIPT_MISMATCH)
      return { now: Number(now), buckets: undefined, storedSequence: Number(states[1]) }
    const buckets =
      states[0] === LATE ? undefined : states.map((state) => (state === FOREIGN ? null : bucketOf(state)))
    return { now: Number(now), buckets }
  })
}
