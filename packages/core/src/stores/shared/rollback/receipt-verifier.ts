import { runWithoutAsyncContext } from '../../../platform/async-context.js'
import type { DriverChannel, Reply } from '../driver-channel.js'
import type { ReceiptRecord } from '../receipt-record.js'
import type { ReceiptPool } from '../receipts.js'

const TICK_MS = 250
/** A lane is polled at each tick while it has only just fallen idle, and then once a second. */
const RECENT_TICKS = 20
const TICKS_PER_SECOND = 4
/** Polling stops after ten idle minutes. The next batch is checked by its own receipt. */
const MAX_IDLE_TICKS = 2400

/** Detects that a lane's server has lost data, by comparing its receipts with those that it acknowledged. */
export class ReceiptVerifier {
  /** The server may have dropped buckets that were observed at this sequence number or before. */
  keysLostAtSequence = 0
  /** The server's time in the latest batch that a rollback lost. Whatever was written later follows that rollback. */
  lostAt = 0
  private running: Promise<unknown> = Promise.resolve()
  private queued: Promise<void> | undefined = undefined
  private pollTimer: NodeJS.Timeout | undefined = undefined

  /** `onRollback` is called once the lost batches are marked in their records. */
  constructor(
    private readonly lane: number,
    private readonly channel: DriverChannel,
    private readonly receipts: ReceiptPool,
    private readonly onRollback: () => void,
  ) {}

  /** Reads every receipt, starting no earlier than this call. Callers that overlap share one reading. */
  verify(): Promise<void> {
    if (this.queued !== undefined) return this.queued
    const verifying = this.running.then(() => {
      this.queued = undefined
      return this.readReceipts()
    })
    this.running = verifying.catch(() => {})
    return (this.queued = verifying)
  }

  /** While the lane is idle, checks the latest receipt, so that other processes need not wait for a repair. */
  startPolling(lane: { readonly isDown: boolean }): void {
    if (this.pollTimer !== undefined) return
    let [sequence, idleTicks, isPolling] = [this.receipts.sequence, 0, false]
    const poll = (): void => {
      idleTicks = sequence === this.receipts.sequence ? idleTicks + 1 : 0
      sequence = this.receipts.sequence
      if (idleTicks > MAX_IDLE_TICKS) return this.stopPolling()
      const isDue = idleTicks > 0 && (idleTicks <= RECENT_TICKS || idleTicks % TICKS_PER_SECOND === 0)
      if (!isDue || isPolling || lane.isDown) return
      isPolling = true
      const endPoll = (): void => void (isPolling = false)
      // A failure starts no outage, since no decision depends on this call.
      this.checkLatestReceipt().then(endPoll, endPoll)
    }
    this.pollTimer = runWithoutAsyncContext(() => setInterval(poll, TICK_MS).unref())
  }

  stopPolling(): void {
    clearInterval(this.pollTimer)
    this.pollTimer = undefined
  }

  private async checkLatestReceipt(): Promise<void> {
    const [record] = this.receipts.listWritten()
    if (record === undefined) return
    const { sequence } = record
    if ((await this.readReceipt(record, false)).storedSequence! < sequence) await this.verify()
  }

  private async readReceipts(): Promise<void> {
    const { receipts } = this
    const records = receipts.listWritten()
    const expected = records.map(({ sequence, writtenAt }) => ({ sequence, writtenAt }))
    const replies = await Promise.all(records.map((record, index) => this.readReceipt(record, index === 0)))
    const hasEvicted = replies[0]?.hasEvicted === true
    const stored = replies.map(({ storedSequence }) => storedSequence!)
    if (hasEvicted || stored.includes(0)) this.keysLostAtSequence = receipts.sequence
    let isRolledBack = false
    for (const [index, record] of records.entries()) {
      if (stored[index]! >= expected[index]!.sequence) continue
      receipts.remove(record)
      // The eviction of a receipt says nothing about its batches.
      if (hasEvicted && stored[index] === 0) continue
      record.survivingSequence = stored[index]!
      this.lostAt = Math.max(this.lostAt, expected[index]!.writtenAt)
      isRolledBack = true
    }
    if (isRolledBack) this.onRollback()
  }

  /** No receipt has a negative sequence number, so the server rejects this one and returns its own. */
  private readReceipt({ id }: ReceiptRecord, asksEviction: boolean): Promise<Reply> {
    const receipt = { id, sequence: -1, previous: -1, asksEviction }
    return this.channel.request({ lane: this.lane, buckets: [], steps: [], onceId: undefined, receipt })
  }
}
