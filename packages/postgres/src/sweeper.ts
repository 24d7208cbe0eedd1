import { randomBytes } from 'node:crypto'
import { emitWarning, SweepPacer } from '@spillway/core/driver'
import type { Connection } from './connections.js'
import type { JobQueue } from './job-queue.js'
import { BUILT_INS_ONLY, CLOCK, READ_COMMITTED } from './sql.js'
import { INSUFFICIENT_PRIVILEGE, getSqlState } from './sql-state.js'

const MAX_STEPS_PER_SWEEP = 16
const FIRST_ID = '0'.repeat(32)
/** Version 0.1 writes up to a second after it has read, and must find any row that was made in between. */
const GRACE_PERIOD_MICROS = 1_000_000

/**
 * Scans the primary key and deletes expired rows. An index on the expiry would be rewritten by every charge. Only
 * batches trigger a sweep, so an idle store does not use the pool.
 */
export class Sweeper {
  /** Random, so that processes which live briefly cover the table between them. */
  private cursorId = randomBytes(16).toString('hex')
  private readonly pacer = new SweepPacer(MAX_STEPS_PER_SWEEP)
  private isSweeping = false
  private hasWarned = false

  constructor(
    private readonly queue: JobQueue,
    private readonly timeoutMs: number,
  ) {}

  sweepIfDue(table: string, newRows: number): void {
    this.pacer.addNewRows(newRows)
    if (this.isSweeping || !this.pacer.isDue(performance.now())) return
    this.isSweeping = true
    this.queue.add({
      mustFollow: () => false,
      run: (connection) => this.sweepRows(connection, table),
      fail: (error) => this.fail(error),
    })
  }

  /** Deletes the expired rows in the next range of ids, and skips locked rows. */
  private async sweepRows(connection: Connection, table: string): Promise<void> {
    const count = this.pacer.getScanRowCount()
    this.pacer.deductScan(count)
    const isExpired = `expires_at < (SELECT ${CLOCK}::bigint - ${GRACE_PERIOD_MICROS})`
    const results = await connection.query(`${READ_COMMITTED}
      SET LOCAL lock_timeout = ${this.timeoutMs}; SET LOCAL search_path = ${BUILT_INS_ONLY}; SET LOCAL enable_seqscan = off;
      WITH seen AS (SELECT id, expires_at FROM ${table} WHERE id >= '${this.cursorId}' ORDER BY id LIMIT ${count}),
      deleted AS (
        DELETE FROM ${table} WHERE id = ANY (ARRAY(
          SELECT id FROM ${table}
          WHERE id = ANY (ARRAY(SELECT id FROM seen WHERE ${isExpired})) AND ${isExpired}
          FOR UPDATE SKIP LOCKED
        ))
      )
      SELECT encode(uuid_send(id), 'hex') AS id FROM seen ORDER BY seen.id OFFSET ${count - 1}`)
    this.cursorId = results.at(-1)![0]?.id ?? FIRST_ID
    this.finishSweep()
  }

  /** Batches report an outage, and a later step tries again. Only a missing privilege would go unnoticed. */
  private fail(error: unknown): void {
    this.finishSweep()
    if (this.hasWarned || getSqlState(error) !== INSUFFICIENT_PRIVILEGE) return
    this.hasWarned = true
    const message = "Spillway cannot delete expired rows. Grant DELETE on the PostgreSQL store's table."
    emitWarning('SPILLWAY_STORE_UNAVAILABLE', message)
  }

  private finishSweep(): void {
    this.pacer.scheduleNext(performance.now())
    this.isSweeping = false
  }
}
