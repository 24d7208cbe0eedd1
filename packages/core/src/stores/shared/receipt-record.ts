import { randomUUID } from 'node:crypto'

/** This process's view of one receipt on the server. It serves one batch at a time. */
export class ReceiptRecord {
  readonly id: string = randomUUID()
  /** The sequence number of the latest batch that the server acknowledged, or 0. */
  sequence = 0
  /** The server's time in that batch, in microseconds. */
  writtenAt = 0
  /** After a rollback, the sequence number that the server still had. Later batches were lost. */
  survivingSequence: number = Infinity
  /** Epoch milliseconds. The monotonic clock would stop while the process is suspended. */
  acknowledgedAtMs: number = Date.now()
}
