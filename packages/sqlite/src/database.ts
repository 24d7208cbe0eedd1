// What node:sqlite, better-sqlite3 and bun:sqlite have in common.
import { invalidOption } from '@spillway/core/driver'

export interface SqliteDatabase {
  prepare(sql: string): object
  exec(sql: string): unknown
}

export interface Statement {
  /** Without a row, bun:sqlite returns null and the others return undefined. */
  get(...values: unknown[]): object | null | undefined
  all(...values: unknown[]): object[]
  run(...values: unknown[]): unknown
}

export interface Database extends SqliteDatabase {
  prepare(sql: string): Statement
  readonly inTransaction?: boolean
  readonly isTransaction?: boolean
}

const BUSY = 5
const LOCKED = 6
/** better-sqlite3 throws this, without a code, while the connection has an open `iterate()`. */
const OPEN_ITERATOR_MESSAGE = 'This database connection is busy executing a query'

export function readDatabase(value: unknown): Database {
  // The sqlite3 package has `each`, and answers only through callbacks.
  const { prepare, exec, each } = Object(value) as Record<string, unknown>
  if (typeof prepare === 'function' && typeof exec === 'function' && each === undefined)
    return value as Database
  throw invalidOption(
    'database',
    value,
    "Expected node:sqlite's new DatabaseSync(path), or new Database(path) of better-sqlite3 or bun:sqlite.",
  )
}

export function isInTransaction(database: Database): boolean {
  return database.inTransaction ?? database.isTransaction === true
}

export function isLocked(error: unknown): boolean {
  const { code = '', errcode = 0, message } = error as { code?: string; errcode?: number; message?: string }
  if (message === OPEN_ITERATOR_MESSAGE) return true
  return /^SQLITE_(BUSY|LOCKED)/.test(code) || [BUSY, LOCKED].includes(errcode & 0xff)
}

/** The only column of a row, which the app may have set to come as an array. */
export function getFirstValue(row: object | null | undefined): unknown {
  return row ? Object.values(row)[0] : undefined
}

/**
 * SQLite's busy handler sleeps, which would block the event loop. Returns a function that runs `work` with
 * `busy_timeout` at 0.
 */
export function runWithoutBusyTimeout(database: Database): <Result>(work: () => Result) => Result {
  let timeout: Statement | undefined
  return (work) => {
    const ownMs = Number(getFirstValue((timeout ??= database.prepare('PRAGMA busy_timeout')).get()))
    if (ownMs === 0) return work()
    database.exec('PRAGMA busy_timeout = 0')
    try {
      return work()
    } finally {
      database.exec(`PRAGMA busy_timeout = ${ownMs}`)
    }
  }
}
