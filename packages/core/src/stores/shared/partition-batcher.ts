import type { DurableLimit, BucketRequest } from '../../algorithms/bucket-request.js'
import { runWithoutAsyncContext } from '../../platform/async-context.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { OpenBatch } from './batch.js'
import type { DriverChannel, Reply, Transmission } from './driver-channel.js'
import type { PendingOperation } from './operation.js'
import { type LogContext, PendingWriteLog } from './pending-writes.js'
import { Prober } from './prober.js'
import { ReceiptPool } from './receipts.js'
import type { RestorerLane } from './rollback/restore-queue.js'
import type { UsageRestorer } from './rollback/restorer.js'
import { ArraySet } from './array-set.js'

export interface BatcherOwner {
  readonly logContext: LogContext
  /** Undefined if the driver keeps no receipts, by which a rollback is detected. */
  createRestorer(lane: RestorerLane): UsageRestorer | undefined
  /** For a batch of decisions or pending writes that has run. */
  handleReply(lane: PartitionBatcher, batch: OpenBatch, reply: Reply): void
  /** Gives the calls of a batch of decisions their store results without the server. */
  abandon(lane: PartitionBatcher, batch: OpenBatch): void
  /** For a batch of decisions or pending writes that failed, and has run all the same. */
  handleLateReply(lane: PartitionBatcher, batch: OpenBatch, reply: Reply): void
  handleLaneFailure(error: Error): void
  handleLaneRecovery(): void
}

/**
 * With this many batches in flight, later operations accumulate in the next batch. Full batches use
 * `MAX_FULL_IN_FLIGHT`.
 */
const MAX_IN_FLIGHT = 2
const MAX_FULL_IN_FLIGHT = 8
/**
 * Each millisecond of round-trip time, up to this value, raises the in-flight limit by one batch, or by two full
 * batches.
 */
const MAX_ROUND_TRIP_MS = 500

/**
 * Sends one lane's operations in batches. After a failure it sends only probes. It returns to service once it knows
 * the outcome of every batch that has a receipt, and then writes its log.
 */
export class PartitionBatcher implements RestorerLane {
  isDown = false
  readonly log: PendingWriteLog
  readonly receipts: ReceiptPool = new ReceiptPool()
  readonly restorer: UsageRestorer | undefined
  private readonly decisionQueue: OpenBatch[] = []
  /** The log's and the restorer's batches, which go before decisions. */
  private readonly priorityQueue: OpenBatch[] = []
  /**
   * The batch that waits for earlier writes to its buckets. It accepts no more operations, which could add more writes
   * to wait for.
   */
  private blockedBatch: OpenBatch | undefined = undefined
  private readonly inFlight = new ArraySet<OpenBatch>()
  /** Batches with a receipt that failed, and may or may not have run. A lane that is down adds none but those in flight. */
  private readonly inDoubt = new Map<OpenBatch, Transmission>()
  /** Batches that have run, whose callers wait for the restorer. */
  private readonly held = new ArraySet<OpenBatch>()
  private readonly prober: Prober
  private lastSentAt = 0
  private isFlushDue = false
  private draining: Promise<void> | undefined = undefined

  constructor(
    readonly id: number,
    readonly channel: DriverChannel,
    private readonly owner: BatcherOwner,
  ) {
    this.log = new PendingWriteLog(id, owner.logContext, () => channel.getServerTime(), this.enqueuePriority)
    this.prober = new Prober(id, channel, () => this.recover())
    this.restorer = owner.createRestorer(this)
  }

  /** The buckets for which the server lacks a write, or may lack one. */
  get pendingWriteCount(): number {
    const unlogged = listDurableRequests(this.inDoubt.keys()).filter(
      (bucketRequest) => !this.log.has(bucketRequest),
    )
    return this.log.size + unlogged.length + (this.restorer?.queue.size ?? 0)
  }

  submit(call: PendingOperation): Promise<void> {
    const { decisionQueue } = this
    if (this.log.hasUnsentEntries) this.log.send(call.bucketRequests)
    let batch = decisionQueue.length === 0 ? undefined : decisionQueue[decisionQueue.length - 1]
    if (batch === undefined || batch.isClosed || batch === this.blockedBatch) {
      decisionQueue.push((batch = new OpenBatch(this.id)))
      this.flushSoon()
    }
    batch.add(call)
    return batch.answered
  }

  readonly enqueuePriority = (batch: OpenBatch): void => {
    if (batch.purpose === 'restore') this.priorityQueue.unshift(batch)
    else this.priorityQueue.push(batch)
    this.flushSoon()
  }

  /** Sends queued batches, up to the in-flight limit. */
  readonly flush = (): void => {
    this.isFlushDue = false
    const roundTripMs = Math.min(this.channel.watchdog.roundTripEstimateMs, MAX_ROUND_TRIP_MS)
    for (;;) {
      const queue = this.priorityQueue.length > 0 ? this.priorityQueue : this.decisionQueue
      if (queue.length === 0) return
      const batch = queue[0]!
      this.blockedBatch = this.isBlocked(batch) ? batch : undefined
      if (this.blockedBatch !== undefined) return
      const isUrgent = queue.length > 1 || batch.isClosed || batch.purpose !== 'decisions'
      if (
        this.inFlight.size >= (isUrgent ? MAX_FULL_IN_FLIGHT + 2 * roundTripMs : MAX_IN_FLIGHT + roundTripMs)
      )
        return
      // Sends small batches 1 ms apart, so that a burst does not reach the in-flight limit at the start of a round
      // trip.
      if (!isUrgent && this.inFlight.size >= MAX_IN_FLIGHT && getMonotonicMicros() - this.lastSentAt < 1000)
        return void setTimeout(this.flush, 1)
      this.send(queue.shift()!)
    }
  }

  /** Flushes in `process.nextTick`, so that operations from the same tick share a batch without added latency. */
  flushSoon(): void {
    if (this.isFlushDue) return
    this.isFlushDue = true
    runWithoutAsyncContext(() => process.nextTick(this.flush))
  }

  addHeldBatch(batch: OpenBatch): void {
    this.held.add(batch)
    void batch.answered.then(() => this.held.delete(batch))
  }

  /** Call after adding to the log. It writes the log now, or makes sure that the lane probes its server. */
  drainLog(): void {
    if (this.isDown) this.prober.resume()
    else if (this.log.hasUnsentEntries) this.draining ??= this.sendLog()
  }

  /** Starts an outage, unless one has started, and abandons `failed` and the queued batches. */
  fail(error: Error, ...failed: OpenBatch[]): void {
    if (!this.isDown) {
      this.isDown = true
      this.owner.handleLaneFailure(error)
      this.prober.start()
    }
    for (const batch of [...failed, ...this.priorityQueue.splice(0), ...this.decisionQueue.splice(0)])
      this.abandon(batch)
  }

  /** Waits for the batches that it has, and then makes one attempt to write everything that is pending. */
  async settle(): Promise<void> {
    await Promise.all(this.listUnanswered().map(({ answered }) => answered))
    if (this.isDown && this.pendingWriteCount > 0) {
      this.prober.resume()
      await this.prober.probe()
    }
    await this.restorer?.queue.runAll()
    await this.draining
  }

  /** Whether a quota or a slot of the limiter that owns `reporter` has a write that is not acknowledged. */
  hasPendingWrites(reporter: DurableLimit['reporter']): boolean {
    return this.log.hasReporterEntries(reporter) || this.listUnansweredRequests(reporter).length > 0
  }

  /**
   * Drops and reports the pending writes of `reporter`. Probing continues only while another limiter has pending
   * writes.
   */
  close(reporter: DurableLimit['reporter'] | undefined): void {
    if (reporter !== undefined) {
      this.log.dropReporterEntries(reporter, this.listUnansweredRequests(reporter))
      for (const batch of this.inDoubt.keys()) batch.reportedTo = [...batch.reportedTo, reporter]
    }
    if (this.owner.logContext.durableCount === 0) this.prober.stop()
    this.restorer?.verifier.stopPolling()
    this.channel.watchdog.stopIfIdle()
  }

  private listUnanswered(): OpenBatch[] {
    return [...this.inFlight, ...this.held, ...this.priorityQueue, ...this.decisionQueue]
  }

  private listUnansweredRequests(reporter: DurableLimit['reporter']): BucketRequest[] {
    const batches = [...this.inDoubt.keys(), ...this.listUnanswered()]
    return listDurableRequests(batches.filter(({ reportedTo }) => !reportedTo.includes(reporter))).filter(
      ({ costSpec }) => costSpec.durable!.reporter === reporter,
    )
  }

  private isBlocked(batch: OpenBatch): boolean {
    if (batch.purpose === 'decisions' && this.log.blocks(batch)) return true
    return batch.hasDurableRequests && this.restorer?.blocks(batch) === true
  }

  private async sendLog(): Promise<void> {
    do await this.log.sendOldest()
    while (!this.isDown && this.log.hasUnsentEntries)
    this.draining = undefined
  }

  private send(batch: OpenBatch): void {
    batch.isSent = true
    this.inFlight.add(batch)
    if (this.inFlight.size >= MAX_IN_FLIGHT) this.lastSentAt = getMonotonicMicros()
    const needsReceipt = batch.hasDurableRequests || batch.purpose !== 'decisions'
    const transmission = this.channel.send(needsReceipt ? this.receipts.createRequest(batch) : batch, {
      answered: (reply) => {
        this.inFlight.delete(batch)
        if (reply.hasRun) this.complete(batch, reply)
        else this.requeue(batch)
        if (this.decisionQueue.length + this.priorityQueue.length > 0) this.flushSoon()
      },
      failed: (error) => {
        this.inFlight.delete(batch)
        if (needsReceipt) this.inDoubt.set(batch, transmission)
        this.fail(error, batch)
      },
      endedLate: (reply) => {
        if (reply !== undefined && needsReceipt) this.resolveDoubt(batch, reply)
        else if (reply !== undefined) this.owner.handleLateReply(this, batch, reply)
        this.prober.probeSoon()
      },
    })
  }

  private complete(batch: OpenBatch, reply: Reply): void {
    if (batch.receiptRecord !== undefined) this.receipts.acknowledge(batch, reply.now)
    if (batch.purpose === 'pending-writes') this.log.completeBatch(batch, true)
    if (batch.purpose !== 'restore') return this.owner.handleReply(this, batch, reply)
    batch.reply = reply
    batch.resolve()
  }

  /** The server did not have the batch's previous receipt, so it has lost data, and did not run the batch. */
  private requeue(batch: OpenBatch): void {
    if (this.isDown) return this.abandon(batch)
    this.restorer?.handleRejectedReceipt()
    if (batch.purpose !== 'decisions') return this.enqueuePriority(batch)
    const index = this.decisionQueue.findIndex(({ isSent }) => !isSent)
    this.decisionQueue.splice(index < 0 ? this.decisionQueue.length : index, 0, batch)
  }

  private abandon(batch: OpenBatch): void {
    if (batch.purpose === 'decisions') return this.owner.abandon(this, batch)
    if (batch.purpose === 'pending-writes' && !this.inDoubt.has(batch)) this.log.completeBatch(batch, false)
    batch.isSent = true
    batch.resolve()
  }

  /** `reply` answers the batch itself, or its cancellation if `wasCancelled`. */
  private resolveDoubt(batch: OpenBatch, reply: Reply, wasCancelled = false): void {
    if (!this.inDoubt.delete(batch)) return
    if (reply.hasRun) this.receipts.acknowledge(batch, reply.now, wasCancelled)
    else if (this.restorer === undefined) this.receipts.remove(batch.receiptRecord!)
    const hasRun = reply.hasRun && !wasCancelled
    if (batch.purpose === 'pending-writes') this.log.completeBatch(batch, hasRun)
    if (hasRun && batch.purpose !== 'restore') this.owner.handleLateReply(this, batch, reply)
  }

  /** Where the driver keeps receipts, it cancels the batch, which must not run now on data that may be rolled back. */
  private async queryOutcome(batch: OpenBatch, transmission: Transmission): Promise<void> {
    const { probeSoon } = this.prober
    if (this.restorer !== undefined) {
      const reply = await this.channel.request(this.receipts.createCancellation(batch), probeSoon)
      if (reply.storedSequence !== batch.sequence) this.resolveDoubt(batch, reply, true)
    }
    if (this.inDoubt.has(batch)) this.resolveDoubt(batch, await this.channel.repeat(transmission, probeSoon))
  }

  private async recover(): Promise<void> {
    do {
      await Promise.all([...this.inDoubt].map((entry) => this.queryOutcome(...entry)))
      await this.restorer?.verifier.verify()
    } while (this.inDoubt.size > 0)
    this.isDown = false
    this.prober.stop()
    void this.restorer?.queue.runAll()
    this.drainLog()
    this.owner.handleLaneRecovery()
  }
}

/** The bucket requests of quotas and slots that the batches of decisions among `batches` would change. */
function listDurableRequests(batches: Iterable<OpenBatch>): BucketRequest[] {
  return [...batches]
    .flatMap(({ purpose, calls }) => (purpose === 'decisions' ? calls : []))
    .flatMap(({ kind, bucketRequests }) => (kind === 'peek' ? [] : bucketRequests))
    .filter(({ costSpec }) => costSpec.durable)
}
