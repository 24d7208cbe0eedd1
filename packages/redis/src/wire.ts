// Encodes a batch as the script's argument, and decodes the script's reply. docs/redis.md describes the stored format.
import { type Batch, type BatchResult, Bucket, programOf, type BucketConfig } from '@spillway/core/driver'

// A value is a version byte, a mode byte, and five little-endian doubles: gain, period, spent, fading and anchor.
export const VERSION = 1
/** The first 18 bytes, called the head, identify the configuration. */
export const VALUE = '<c18ddd'
export const VALUE_BYTES = 42
// The mode byte is `rule.refill`, plus 4 if `rule.unit` is `COARSE_UNIT`, plus 8 if `rule.linger` is above 0.
export const COARSE_UNIT = 1e3
export const LINGER = 86_400e6
// A reply is the server's time, then for each bucket either its stored value or one of these marker bytes.
export const ABSENT = 0
/** Followed by the stored sequence number, and a byte for whether the server has evicted a key. */
export const RECEIPT_MISMATCH = 253
export const LATE = 254
export const FOREIGN = 255

export const KINDS = { take: 1, peek: 2, adjust: 3, reset: 4, repay: 5 }

// The script's argument is a header, the rules, and each step's charges. These are formats of Lua's `struct`.
/** `notAfter`, the number of buckets, the number of rules, and one of `BATCH_KINDS`. */
export const HEADER = '<dHHB'
const HEADER_BYTES = 13
/** For `once` and `receipt`, the key of that record follows the buckets' keys. */
export const BATCH_KINDS = { plain: 0, once: 1, receipt: 2, uniform: 3 }
/** Follows the header of a batch that has a receipt: `sequence`, `previous` and `asksEviction`. */
export const RECEIPT = '<ddB'
const RECEIPT_BYTES = 17
/** The first 18 bytes of a value, then the capacity and the initial level. */
export const RULE = '<c18dd'
export const RULE_BYTES = 34
/** Kind, times, charges left in the step, bucket, rule, shadow, cost, `requiredUnits`, and `chargedIn` or -1. */
export const CHARGE = '<BHHHHBddd'
export const CHARGE_BYTES = 34
/**
 * Follows the header of a uniform batch: the rule, then `gain`, `period`, `cost` and `requiredUnits`. A 16-bit number of
 * takes for each bucket comes next, unless all are 1.
 */
export const UNIFORM_TAKES: string = `${RULE}dddd`
const UNIFORM_TAKES_BYTES = RULE_BYTES + 32

export const CONTINUOUS = 0

type Program = ReturnType<typeof programOf>

export function encodeBatch(batch: Batch, notAfter: number): Buffer {
  const program = programOf(batch)
  const isUniform = batch.receipt === undefined && batch.onceId === undefined && hasUniformTakes(program)
  const bytes = isUniform ? encodeUniformTakes(batch, program) : encodeSteps(batch, program)
  bytes.writeDoubleLE(Math.ceil(notAfter), 0)
  bytes.writeUInt16LE(batch.buckets.length, 8)
  bytes.writeUInt16LE(program.rules.length, 10)
  return bytes
}

/** Whether every step takes the same positive cost from one token bucket, of one configuration that starts full. */
function hasUniformTakes({ rules, shapes }: Program): boolean {
  if (rules.length !== 1) return false
  const { refill, gain, linger, initial, capacity } = rules[0]!
  if (refill !== CONTINUOUS || gain === 0 || linger > 0 || initial !== capacity) return false
  const [, firstCost, firstRequiredUnits] = shapes[0]![2][0] ?? []
  return shapes.every(([kind, , charges]) => {
    if (kind !== 'take' || charges.length !== 1) return false
    const [, cost, requiredUnits, shadow] = charges[0]!
    return cost > 0 && cost === firstCost && requiredUnits === firstRequiredUnits && !shadow
  })
}

/** Takes from different buckets are independent, so the steps reduce to a count for each bucket. */
function encodeUniformTakes({ buckets, steps }: Batch, { rules, shapes }: Program): Buffer {
  const hasTimes = steps.length !== buckets.length || shapes.some(([, times]) => times !== 1)
  const timesOffset = HEADER_BYTES + UNIFORM_TAKES_BYTES
  const bytes = Buffer.allocUnsafe(timesOffset + (hasTimes ? 2 * buckets.length : 0))
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
  const rule = rules[0]!
  const [, cost, requiredUnits] = shapes[0]![2][0]!
  const ruleEnd = HEADER_BYTES + RULE_BYTES
  view.setUint8(12, BATCH_KINDS.uniform)
  writeRule(view, HEADER_BYTES, rule)
  view.setFloat64(ruleEnd, rule.gain, true)
  view.setFloat64(ruleEnd + 8, rule.period, true)
  view.setFloat64(ruleEnd + 16, cost, true)
  view.setFloat64(ruleEnd + 24, requiredUnits, true)
  if (!hasTimes) return bytes
  bytes.fill(0, timesOffset)
  for (const { positions, times } of steps) {
    const offset = timesOffset + 2 * positions[0]!
    view.setUint16(offset, view.getUint16(offset, true) + times, true)
  }
  return bytes
}

function encodeSteps(batch: Batch, { rules, shapes, steps }: Program): Buffer {
  const chargeCount = steps.length - batch.steps.length
  const { receipt, onceId } = batch
  let offset = HEADER_BYTES + (receipt === undefined ? 0 : RECEIPT_BYTES)
  const bytes = Buffer.allocUnsafe(offset + rules.length * RULE_BYTES + chargeCount * CHARGE_BYTES)
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length)
  view.setUint8(
    12,
    receipt ? BATCH_KINDS.receipt : onceId === undefined ? BATCH_KINDS.plain : BATCH_KINDS.once,
  )
  if (receipt !== undefined) {
    view.setFloat64(HEADER_BYTES, receipt.sequence, true)
    view.setFloat64(HEADER_BYTES + 8, receipt.previous, true)
    view.setUint8(HEADER_BYTES + 16, receipt.asksEviction ? 1 : 0)
  }

  for (const rule of rules) {
    writeRule(view, offset, rule)
    offset += RULE_BYTES
  }
  for (let next = 0; next < steps.length;) {
    const [kind, times, charges] = shapes[steps[next++]! - 1]!
    for (let index = 0; index < charges.length; index++, offset += CHARGE_BYTES) {
      const [rule, cost, requiredUnits, shadow, chargedIn] = charges[index]!
      view.setUint8(offset, KINDS[kind])
      view.setUint16(offset + 1, times, true)
      view.setUint16(offset + 3, charges.length - index, true)
      view.setUint16(offset + 5, steps[next++]!, true)
      view.setUint16(offset + 7, rule, true)
      view.setUint8(offset + 9, shadow ? 1 : 0)
      view.setFloat64(offset + 10, cost, true)
      view.setFloat64(offset + 18, requiredUnits, true)
      view.setFloat64(offset + 26, chargedIn === false ? -1 : chargedIn, true)
    }
  }
  return bytes
}

function writeRule(view: DataView, offset: number, rule: BucketConfig): void {
  view.setUint8(offset, VERSION)
  view.setUint8(offset + 1, rule.refill + (rule.unit === COARSE_UNIT ? 4 : 0) + (rule.linger > 0 ? 8 : 0))
  view.setFloat64(offset + 2, rule.gain, true)
  view.setFloat64(offset + 10, rule.period, true)
  view.setFloat64(offset + 18, rule.capacity, true)
  view.setFloat64(offset + 26, rule.initial, true)
}

/** A stored value holds only the refill parameters. `capacity`, `tokens` and `initial` come with each batch. */
function decodeRule(mode: number, gain: number, period: number): BucketConfig {
  const refill = (mode & 3) as BucketConfig['refill']
  const unit = mode & 4 ? COARSE_UNIT : 1e6
  return { refill, unit, gain, period, capacity: 0, tokens: 0, initial: 0, linger: mode & 8 ? LINGER : 0 }
}

export function decodeReply(reply: unknown, batch: Batch): BatchResult {
  if (!Buffer.isBuffer(reply))
    throw new Error("The Redis client did not return the script's reply as a Buffer.")
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length)
  const now = view.getFloat64(0, true)
  if (reply[8] === LATE) return { now, buckets: undefined }
  if (reply[8] === RECEIPT_MISMATCH)
    return { now, buckets: undefined, storedSequence: view.getFloat64(9, true), hasEvicted: reply[17] === 1 }

  let offset = 8
  let rule: BucketConfig | undefined
  let ruleMode = -1
  const buckets = batch.buckets.map(() => {
    const first = view.getUint8(offset)
    if (first !== VERSION) {
      offset++
      return first === ABSENT ? new Bucket() : null
    }
    const mode = view.getUint8(offset + 1)
    const gain = view.getFloat64(offset + 2, true)
    const period = view.getFloat64(offset + 10, true)
    if (mode !== ruleMode || gain !== rule?.gain || period !== rule.period)
      rule = decodeRule((ruleMode = mode), gain, period)
    const bucket = new Bucket()
    bucket.rule = rule
    bucket.spent = view.getFloat64(offset + 18, true)
    bucket.fading = view.getFloat64(offset + 26, true)
    bucket.anchor = view.getFloat64(offset + 34, true)
    offset += VALUE_BYTES
    return bucket
  })
  return { now, buckets }
}
