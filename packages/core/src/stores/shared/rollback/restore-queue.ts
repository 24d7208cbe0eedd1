import type { Bucket } from '../../../algorithms/bucket.js'
import type { BucketName } from '../../../algorithms/bucket-request.js'
import { toError } from '../../../options/errors.js'
import { BucketMap } from '../../bucket-map.js'
import { MAX_STEPS, OpenBatch } from '../batch.js'
import type { DriverChannel } from '../driver-channel.js'
import type { LossReporter } from '../loss-reporter.js'
import type { PendingOperation } from '../operation.js'
import type { ReceiptPool } from '../receipts.js'
import { getUsedUnits, type Observation, type ObservationTable } from './observations.js'
import type { ReceiptVerifier } from './receipt-verifier.js'
import { createReadCall, planBaseline, planRestore, type RestoreBuckets } from './restore-record.js'

export interface RestorerLane {
  readonly id: number
  readonly isDown: boolean
  readonly channel: DriverChannel
  readonly receipts: ReceiptPool
  enqueuePriority(batch: OpenBatch): void
  flushSoon(): void
  fail(error: Error): void
}

/** An update of one bucket's restore record. */
export interface RestoreTask {
  /**
   * `'loss'` restores an observation that the server may have lost. `'baseline'` records the usage that survived a
   * rollback. `'deletion'` records a reset or a full refund, so that no other process takes it for a loss.
   */
  kind: 'loss' | 'baseline' | 'deletion'
  readonly observation: Observation
  /** The bucket as the batch that raised the suspicion loaded it. */
  readonly firstSeen?: Bucket
  /** Makes a `'loss'` that proves unfounded a `'baseline'`. */
  readonly followsRollback?: boolean
  running?: Promise<void> | undefined
  /** The bucket's usage afterwards, in the observation's units, if any was restored. */
  restoredUnits?: number
}

interface BatchOutcome {
  readonly now: number
  /** For each call, its buckets afterwards. Undefined where one holds an invalid stored value. */
  readonly buckets: readonly (RestoreBuckets | undefined)[]
}

const MAX_TASKS_IN_FLIGHT = 4 * MAX_STEPS
/** Deletions past this many go unrecorded. Other tasks are bounded by the observations and the backlog. */
const MAX_DELETIONS = 100_000

/** Runs one lane's restore tasks. An outage leaves them in the queue. */
export class RestoreQueue {
  /** The tasks that a batch with the same bucket has to wait for. */
  private readonly blocking = new BucketMap<RestoreTask>()
  private readonly deletions = new Set<RestoreTask>()
  private runningAll: Promise<void> | undefined = undefined

  constructor(
    private readonly lane: RestorerLane,
    private readonly observations: ObservationTable,
    private readonly verifier: ReceiptVerifier,
    private readonly lossReporter: LossReporter,
  ) {}

  get size(): number {
    return this.blocking.size + this.deletions.size
  }

  get(name: BucketName): RestoreTask | undefined {
    return this.blocking.size === 0 ? undefined : this.blocking.get(name)
  }

  add(task: RestoreTask): RestoreTask {
    if (task.kind !== 'deletion') this.blocking.set(task.observation, task)
    else if (this.deletions.size < MAX_DELETIONS) this.deletions.add(task)
    return task
  }

  /** Resolves when the queue is empty, or the lane is down. */
  runAll(): Promise<void> {
    if (this.size === 0 || this.lane.isDown) return Promise.resolve()
    return (this.runningAll ??= this.runUntilEmpty())
  }

  /** Starts the tasks that are not running. Resolves when all have ended, or the lane is down. */
  async run(tasks: readonly RestoreTask[]): Promise<void> {
    const idle = this.lane.isDown ? [] : tasks.filter(({ running }) => running === undefined)
    for (let start = 0; start < idle.length; start += MAX_STEPS) {
      const chunk = idle.slice(start, start + MAX_STEPS)
      const running = this.runOnLane(this.runChunk(chunk), () =>
        chunk.forEach((task) => (task.running = undefined)),
      )
      for (const task of chunk) task.running = running
    }
    await Promise.all(new Set(tasks.flatMap(({ running }) => running ?? [])))
  }

  /** A rejection of `work` starts an outage. Either way, the batches that waited for it are flushed after `onEnd`. */
  async runOnLane(work: Promise<void>, onEnd: () => void): Promise<void> {
    await work.catch((error: unknown) => this.lane.fail(toError(error)))
    onEnd()
    this.lane.flushSoon()
  }

  private async runUntilEmpty(): Promise<void> {
    do {
      const sources = [this.blocking.values(), this.deletions.values()]
      await this.run(sources.flatMap((tasks) => tasks.take(MAX_TASKS_IN_FLIGHT).toArray()))
    } while (this.size > 0 && !this.lane.isDown)
    this.runningAll = undefined
  }

  private async runChunk(tasks: readonly RestoreTask[]): Promise<void> {
    const isUnproven = ({ kind, observation }: RestoreTask): boolean => kind === 'loss' && !observation.isLost
    if (tasks.some(isUnproven)) await this.verifier.verify()
    // With no sign that the server lost anything, a replaced bucket was reset or refunded by another process.
    const mayBeEvicted = ({ observation, firstSeen }: RestoreTask): boolean =>
      observation.sequence <= this.verifier.keysLostAtSequence && observation.isReplacedBy(firstSeen!)
    let open: RestoreTask[] = []
    for (const task of tasks) {
      const isUnfounded = isUnproven(task) && !mayBeEvicted(task)
      if (isUnfounded && task.followsRollback) task.kind = 'baseline'
      if (isUnfounded && task.kind === 'loss') this.finish(task)
      else open.push(task)
    }
    while (open.length > 0) open = await this.updateRecords(open)
  }

  /** Returns the tasks whose record another process wrote between the read and the write. */
  private async updateRecords(tasks: readonly RestoreTask[]): Promise<RestoreTask[]> {
    const read = await this.execute(tasks.map(({ observation }) => createReadCall(observation)))
    if (read === undefined) return []
    const writes = tasks.flatMap((task, index) => {
      const { kind, observation, firstSeen } = task
      const buckets = read.buckets[index]
      const plan =
        kind === 'baseline'
          ? buckets && planBaseline(observation, buckets, read.now, this.verifier.lostAt, firstSeen)
          : buckets && planRestore(observation, buckets, read.now, firstSeen)
      if (plan?.call !== undefined) return [{ task, ...plan, call: plan.call }]
      this.finish(task, plan?.restoresUsage ? buckets?.[0] : undefined, read.now)
      return []
    })
    const written = await this.execute(writes.map(({ call }) => call))
    if (written === undefined) return []
    const conflicts = writes.flatMap(({ task, call, addedUnits, restoresUsage }, index) => {
      const buckets = written.buckets[index]
      if (buckets !== undefined && !call.storeResult.allowed) return [task]
      if (addedUnits !== 0 && task.kind === 'loss') this.lossReporter.addRestoredKey(task.observation.limit)
      this.finish(task, restoresUsage ? buckets?.[0] : undefined, written.now)
      return []
    })
    this.lossReporter.flushSoon()
    return conflicts
  }

  private finish(task: RestoreTask, restored?: Bucket, now = 0): void {
    if (restored !== undefined) task.restoredUnits = getUsedUnits(restored, task.observation.rule, now)
    if (this.blocking.get(task.observation) === task) this.blocking.delete(task.observation)
    this.deletions.delete(task)
  }

  /** Undefined if there are no calls, or the lane is down. */
  private async execute(calls: readonly PendingOperation[]): Promise<BatchOutcome | undefined> {
    if (calls.length === 0 || this.lane.isDown) return undefined
    const batch = new OpenBatch(this.lane.id, 'restore')
    for (const call of calls) batch.add(call)
    this.lane.enqueuePriority(batch)
    await batch.answered
    if (batch.reply === undefined) return undefined
    const { now } = batch.reply
    const { saved } = batch.replay(batch.reply.buckets, now)
    for (const [index, name] of batch.buckets.entries()) {
      const observation = name.costSpec.durable && this.observations.get(name)
      if (observation && saved[index] && observation.sequence < batch.sequence)
        observation.update(batch, observation.rule, saved[index], now)
    }
    const buckets = calls.map(({ bucketRequests }) => {
      const [bucket, time, usage] = bucketRequests.map(
        (bucketRequest) => saved[batch.getPosition(bucketRequest)],
      )
      return bucket && time && usage ? ([bucket, time, usage] as const) : undefined
    })
    return { now, buckets }
  }
}
