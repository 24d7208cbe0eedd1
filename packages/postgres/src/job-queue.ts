import { ArraySet } from '@spillway/core/driver'
import { type Connection, Connections } from './connections.js'
import { TimeoutTracker } from './timeout-tracker.js'
import type { PostgresPool } from './pool.js'

export interface Job {
  /** Whether this job may start only once `earlier` has ended. */
  mustFollow(earlier: Job): boolean
  run(connection: Connection): Promise<void>
  /** Called if `run` rejects, or if no connection comes. */
  fail(error: unknown): void
}

interface QueuedJob {
  readonly job: Job
  readonly stopTimer: () => void
}

/** Starts jobs in order, each on whichever connection comes first. None waits for longer than `timeoutMs`. */
export class JobQueue {
  private readonly timeouts: TimeoutTracker
  private readonly connections: Connections
  private readonly waiting = new ArraySet<QueuedJob>()
  private readonly running = new ArraySet<Job>()

  constructor(pool: PostgresPool, timeoutMs: number) {
    this.timeouts = new TimeoutTracker(timeoutMs)
    this.connections = new Connections(pool, this.timeouts)
  }

  /** Whether jobs wait for nothing but a connection that is being opened. */
  get isConnecting(): boolean {
    return this.running.size === 0 && this.connections.isConnecting
  }

  get isIdle(): boolean {
    return this.running.size === 0 && this.waiting.size === 0
  }

  add(job: Job): void {
    const stopTimer = this.timeouts.startTimeout((error) => {
      this.waiting.delete(waiting)
      job.fail(error)
      this.checkOutIfNeeded()
    })
    const waiting = { job, stopTimer }
    this.waiting.add(waiting)
    this.checkOutIfNeeded()
  }

  private getNextReadyJob(): QueuedJob | undefined {
    const next = this.waiting.first
    return this.running.find((earlier) => next?.job.mustFollow(earlier) === true) ? undefined : next
  }

  private checkOutIfNeeded(): void {
    if (this.connections.canCheckOut && this.getNextReadyJob() !== undefined) void this.processJobs()
  }

  private async processJobs(): Promise<void> {
    let job: Job | undefined
    try {
      await this.connections.use(async (connection) => {
        const next = this.getNextReadyJob()
        if (next === undefined) return
        job = this.dequeueJob(next)
        this.running.add(job)
        const finished = job.run(connection)
        this.checkOutIfNeeded()
        await finished
      })
    } catch (error) {
      if (job === undefined) {
        this.failToConnect(error)
        return
      }
      job.fail(error)
    }
    if (job !== undefined) this.running.delete(job)
    this.checkOutIfNeeded()
  }

  /** A server that refuses a second connection is not down while the first one works. */
  private failToConnect(error: unknown): void {
    if (this.running.size > 0) return
    for (const waiting of this.waiting) this.dequeueJob(waiting).fail(error)
  }

  private dequeueJob(waiting: QueuedJob): Job {
    waiting.stopTimer()
    this.waiting.delete(waiting)
    return waiting.job
  }
}
