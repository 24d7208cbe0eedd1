import type { OpenBatch } from './batch.js'
import { type Batch, RECEIPT_LIFETIME } from './driver.js'
import { ReceiptRecord } from './receipt-record.js'

/** An idle record is abandoned an hour before the server deletes it, so that its expiry is never taken for data loss. */
const MAX_IDLE_MS = RECEIPT_LIFETIME / 1000 - 3_600_000

/** One lane's receipts. There are as many as the lane has had batches in flight or in doubt at once. */
export class ReceiptPool {
  /** The sequence number of the latest batch sent. The number after each batch's is that of its cancellation. */
  sequence = 0
  private readonly records = new Set<ReceiptRecord>()
  /** A stack: the latest record to be written is the first that a rollback would affect. */
  private readonly idle: ReceiptRecord[] = []

  /** Assigns a record and a sequence number to `batch`, and returns the request for the driver. */
  createRequest(batch: OpenBatch): Batch {
    const record = (batch.receiptRecord = this.acquire())
    const { id, sequence: previous } = record
    const sequence = (batch.sequence = this.sequence += 2)
    const { lane, buckets, steps } = batch
    return { lane, buckets, steps, onceId: `${id}-${sequence}`, receipt: { id, sequence, previous } }
  }

  /** An empty batch under the same receipt as `batch`. At most one of the two can ever run. */
  createCancellation({ lane, receiptRecord, sequence }: OpenBatch): Batch {
    const receipt = { id: receiptRecord!.id, sequence: sequence + 1, previous: receiptRecord!.sequence }
    return { lane, buckets: [], steps: [], onceId: undefined, receipt }
  }

  /** Call when `batch`, or its cancellation, ran at the server's time `now`. */
  acknowledge({ receiptRecord, sequence }: OpenBatch, now: number, wasCancelled = false): void {
    const record = receiptRecord!
    record.sequence = sequence + Number(wasCancelled)
    record.writtenAt = now
    record.acknowledgedAtMs = Date.now()
    if (this.records.has(record)) this.idle.push(record)
  }

  /** The records that the server should hold, the latest written first. */
  listWritten(): ReceiptRecord[] {
    for (const record of this.records) if (isExpired(record)) this.remove(record)
    return [...this.records].filter(({ sequence }) => sequence > 0).sort((a, b) => b.sequence - a.sequence)
  }

  remove(record: ReceiptRecord): void {
    this.records.delete(record)
    if (this.idle.includes(record)) this.idle.splice(this.idle.indexOf(record), 1)
  }

  private acquire(): ReceiptRecord {
    while (this.idle.length > 0) {
      const record = this.idle.pop()!
      if (!isExpired(record)) return record
      this.remove(record)
    }
    const record = new ReceiptRecord()
    this.records.add(record)
    return record
  }
}

function isExpired({ acknowledgedAtMs }: ReceiptRecord): boolean {
  return Date.now() - acknowledgedAtMs > MAX_IDLE_MS
}
