import { Bucket } from '../../../algorithms/bucket.js'
import type { BatchBucket, OpenBatch } from '../batch.js'
import type { Reply } from '../driver-channel.js'
import type { LossReporter } from '../loss-reporter.js'
import { createObservation, getUsedUnits, type ObservationTable } from './observations.js'
import { ReceiptVerifier } from './receipt-verifier.js'
import { RestoreQueue, type RestorerLane, type RestoreTask } from './restore-queue.js'

type StoredBuckets = readonly (Bucket | null)[]

/** For this long after a rollback, in microseconds, other processes may still return with newer observations. */
const BASELINE_PERIOD = 60_000_000

/** Finds the quota and slot buckets whose usage one lane's server has lost, and queues them for restoring. */
export class UsageRestorer {
  readonly verifier: ReceiptVerifier
  readonly queue: RestoreQueue
  /** Verifications after a rejected receipt. Until they end, any bucket may turn out to need restoring. */
  private blockingVerifications = 0
  /** The latest rollback, during its baseline period. */
  private rollback: { sequence: number; endsAt: number; checked: WeakSet<OpenBatch> } | undefined

  constructor(
    private readonly lane: RestorerLane,
    private readonly observations: ObservationTable,
    lossReporter: LossReporter,
    private readonly isVolatile: boolean,
  ) {
    this.verifier = new ReceiptVerifier(lane.id, lane.channel, lane.receipts, () => this.handleRollback())
    this.queue = new RestoreQueue(lane, observations, this.verifier, lossReporter)
  }

  handleRejectedReceipt(): void {
    this.blockingVerifications++
    void this.queue.runOnLane(this.verifier.verify(), () => this.blockingVerifications--)
  }

  /** Whether `batch` has to wait until its buckets are restored. If so, the lane is flushed when they are. */
  blocks(batch: OpenBatch): boolean {
    if (this.blockingVerifications > 0) return true
    if (batch.purpose === 'restore') return false
    if (this.rollback !== undefined) this.addBaselineTasks(batch)
    if (this.queue.size === 0) return false
    const tasks = batch.buckets.flatMap((name) => this.queue.get(name) ?? [])
    if (tasks.length > 0) void this.queue.run(tasks)
    return tasks.length > 0
  }

  /**
   * Records what a batch did. If the batch may have run on lost data, returns a promise of the buckets that it should
   * have loaded: `reply.buckets` itself where nothing was lost. The promise never rejects.
   */
  observe(batch: OpenBatch, reply: Reply, saved: StoredBuckets): Promise<StoredBuckets> | undefined {
    const { buckets: loaded, now } = reply
    let awaited: Map<number, RestoreTask> | undefined
    for (let index = 0; index < loaded.length; index++) {
      const name = batch.buckets[index]!
      const after = saved[index]
      if (name.costSpec.durable === undefined || !after) continue
      const task = this.observeBucket(batch, name, loaded[index] ?? after, after, now)
      if (task !== undefined) (awaited ??= new Map()).set(index, task)
    }
    if (this.isVolatile) this.verifier.startPolling(this.lane)
    const restoring = awaited && this.queue.run([...awaited.values()])
    if (this.queue.size > 0) void this.queue.runAll()
    return restoring?.then(() => this.correctLoadedBuckets(reply, saved, awaited!))
  }

  /** Returns the task that the batch's callers have to wait for, if any. */
  private observeBucket(
    batch: OpenBatch,
    name: BatchBucket,
    before: Bucket,
    after: Bucket,
    now: number,
  ): RestoreTask | undefined {
    const known = this.observations.get(name)
    if (known !== undefined && known.sequence > batch.sequence) return undefined
    // A batch that was sent beside a rejected one may have run on rolled-back data.
    const followsRollback = this.blockingVerifications > 0
    const isSuspect =
      followsRollback || known?.isLost || known?.isReplacedBy(before) || known?.isNewerThan(before)
    let task = this.queue.get(name)
    if (isSuspect && task === undefined && !name.isReset) {
      const observation = known?.copy() ?? createObservation(name, batch.lane)
      task = this.queue.add({ kind: 'loss', observation, firstSeen: before, followsRollback })
    }
    const observation = known ?? this.observations.add(name, batch.lane, now)
    observation.update(batch, name.rule, after, now)

    const isEmptied = this.isVolatile && !observation.isSlot && before.rule !== undefined && !after.rule
    if (!name.isReset && !isEmptied) return task
    // The record says that the usage was 0 at this time, whatever later steps of the batch have added.
    const deletion = this.queue.add({
      kind: 'deletion',
      observation: Object.assign(observation.copy(), { used: 0 }),
    })
    return task ?? (name.isReset ? deletion : undefined)
  }

  private handleRollback(): void {
    const { id, channel, receipts } = this.lane
    for (const observation of this.observations.values()) {
      if (observation.lane !== id || !observation.isLost) continue
      if (this.queue.get(observation)?.kind !== 'loss')
        this.queue.add({ kind: 'loss', observation: observation.copy() })
    }
    const endsAt = channel.getServerTime() + BASELINE_PERIOD
    this.rollback = { sequence: receipts.sequence, endsAt, checked: new WeakSet() }
    void this.queue.runAll()
  }

  /** Before this process first changes a bucket after a rollback, it records how much survived, for the others to add to. */
  private addBaselineTasks(batch: OpenBatch): void {
    const { sequence, endsAt, checked } = this.rollback!
    if (this.lane.channel.getServerTime() > endsAt) return void (this.rollback = undefined)
    if (checked.has(batch)) return
    checked.add(batch)
    for (const name of batch.buckets) {
      if (
        !name.costSpec.durable ||
        this.queue.get(name) ||
        (this.observations.get(name)?.sequence ?? 0) > sequence
      )
        continue
      this.queue.add({ kind: 'baseline', observation: createObservation(name, batch.lane) })
    }
  }

  private correctLoadedBuckets(
    { buckets: loaded, now }: Reply,
    saved: StoredBuckets,
    tasks: ReadonlyMap<number, RestoreTask>,
  ): StoredBuckets {
    let corrected = loaded
    for (const [index, task] of tasks) {
      const { kind, observation, restoredUnits } = task
      if (kind !== 'loss' || loaded[index] === null) continue
      const { rule } = observation
      const usedBefore = getUsedUnits(loaded[index]!, rule, now)
      const ownUnits = getUsedUnits(saved[index]!, rule, now) - usedBefore
      // A task that an outage has interrupted counts as a loss.
      const unrestoredUnits = this.queue.get(observation) === task ? observation.used : 0
      const spent = restoredUnits === undefined ? unrestoredUnits : restoredUnits - ownUnits
      if (spent > usedBefore)
        corrected = corrected.with(index, Object.assign(new Bucket(), { rule, spent, anchor: now }))
    }
    return corrected
  }
}
