import timers from 'node:timers'
import {
  type Batch,
  type BatchResult,
  type BoardCall,
  type BoardReply,
  type Driver,
  programOf,
  runProgram,
  SweepPacer,
} from '@spillway/core/driver'
import { type Database, isInTransaction, isLocked, runWithoutBusyTimeout } from './database.js'
import { getRowId, Table } from './table.js'
import { PAUSE_MS, RETRY_MS, LockScheduler } from './lock-scheduler.js'

interface Job {
  readonly notAfter: number
  /** Within a transaction. Returns what to do once that has committed. */
  run(table: Table, now: number): () => void
  /** The database stayed locked until `notAfter`. */
  onLockTimeout(now: number): void
  reject(error: unknown): void
}

/** Bounds the time for which one transaction blocks the event loop. */
const MAX_BATCHES_AT_ONCE = 4

/** Captured at import, so that a test's fake timers do not block decisions. */
const { setImmediate } = timers

const getEpochMicros = (): number => Date.now() * 1000

/** Runs batches in order, those that are waiting in one transaction. A batch either commits or fails, so none needs a receipt. */
export class SqliteDriver implements Driver {
  readonly name = 'SQLite'
  readonly timeoutAdvice = 'Another transaction, or an open iterate() on its connection, locks the database.'
  /** Core bounds the batches in flight, and a job that finds the database locked leaves at its `notAfter`. */
  private jobs: Job[] = []
  private table: Table | undefined = undefined
  private readonly withoutWaiting: ReturnType<typeof runWithoutBusyTimeout>
  private readonly lockScheduler = new LockScheduler()
  private readonly sweepPacer = new SweepPacer()

  constructor(
    private readonly database: Database,
    private readonly tableName: string,
  ) {
    this.withoutWaiting = runWithoutBusyTimeout(database)
  }

  laneOf(): number {
    return 0
  }

  run(batch: Batch, notAfter: number): Promise<BatchResult> {
    return this.enqueueJob<BatchResult>(
      notAfter,
      (table, now) => ({ now, buckets: now > notAfter ? undefined : this.runBatch(table, batch, now) }),
      (now) => ({ now, buckets: undefined }),
    )
  }

  board(call: BoardCall): Promise<BoardReply> {
    return this.enqueueJob(
      call.notAfter * 1000,
      (table, now) => table.board(call, now / 1000),
      () => Promise.reject(new Error(this.timeoutAdvice)),
    )
  }

  private enqueueJob<Result>(
    notAfter: number,
    work: (table: Table, now: number) => Result,
    whenLocked: (now: number) => Result | Promise<Result>,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      const run: Job['run'] = (table, now) => resolve.bind(undefined, work(table, now))
      const job = { notAfter, run, onLockTimeout: (now: number) => resolve(whenLocked(now)), reject }
      // Deferred, so that the batches of one event-loop iteration share a commit.
      if (this.jobs.push(job) === 1) setImmediate(this.processJobs)
    })
  }

  private readonly processJobs = (): void => {
    if (this.lockScheduler.shouldYield()) return void setTimeout(this.processJobs, PAUSE_MS)
    const jobs = this.jobs.slice(0, MAX_BATCHES_AT_ONCE)
    try {
      // The app's own transaction could still roll our charges back.
      if (isInTransaction(this.database)) return this.retry()
      for (const answer of this.withoutWaiting(() => this.runTransaction(jobs))) answer()
      this.lockScheduler.recordRelease()
    } catch (error) {
      if (isLocked(error)) return this.retry()
      this.table = undefined
      for (const job of jobs) job.reject(error)
    }
    this.jobs = this.jobs.slice(jobs.length)
    if (this.jobs.length > 0) setImmediate(this.processJobs)
  }

  private retry(): void {
    this.lockScheduler.recordContention()
    const now = getEpochMicros()
    for (const job of this.jobs) if (now > job.notAfter) job.onLockTimeout(now)
    this.jobs = this.jobs.filter(({ notAfter }) => now <= notAfter)
    if (this.jobs.length > 0) setTimeout(this.processJobs, RETRY_MS)
  }

  private runTransaction(jobs: readonly Job[]): (() => void)[] {
    const table = (this.table ??= new Table(this.database, this.tableName))
    table.begin.run()
    try {
      const now = getEpochMicros()
      const answers = jobs.map((job) => job.run(table, now))
      this.sweepIfDue(table, now)
      table.commit.run()
      return answers
    } catch (error) {
      // After some errors SQLite has rolled back by itself.
      if (isInTransaction(this.database)) this.database.exec('ROLLBACK')
      throw error
    }
  }

  private runBatch(table: Table, batch: Batch, now: number): BatchResult['buckets'] {
    if (batch.buckets.length === 0) table.probe()
    const ids = batch.buckets.map(getRowId)
    const loaded = ids.map((id) => table.load(id))
    runProgram(programOf(batch), loaded, now).forEach((bucket, position) => {
      if (loaded[position]?.rule === undefined) this.sweepPacer.addNewRows(1)
      table.save(ids[position]!, bucket)
    })
    return loaded
  }

  /** Only batches trigger a sweep, so an idle store does not use the database. */
  private sweepIfDue(table: Table, now: number): void {
    const nowMs = now / 1000
    if (!this.sweepPacer.isDue(nowMs)) return
    table.sweep(this.sweepPacer.getScanRowCount(), now)
    this.sweepPacer.deductScan(Infinity)
    this.sweepPacer.scheduleNext(nowMs)
  }
}
