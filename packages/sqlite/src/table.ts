// The table of buckets. Its columns and ids are the stored format, which docs/sqlite.md and docs/admin.md describe.
import {
  type BoardCall,
  type BoardReply,
  Bucket,
  type BucketName,
  getExpiryTime,
  invalidOption,
  selectFields,
  shouldWrite,
  STATE_PATTERN,
  formatState,
  createStateParser,
  VERSION_FIELD,
} from '@spillway/core/driver'
import { type Database, type Statement, getFirstValue } from './database.js'

const STATE = new RegExp(`^${STATE_PATTERN}$`)
const PROBE_ID = '!probe'
const SWEEP_ID = '!sweep'
const NEVER = Number.MAX_SAFE_INTEGER
/** Sorts after every id. */
const END = '\u{10ffff}'

export function readTableName(value: unknown): string {
  const name = typeof value === 'string' ? value.trim() : ''
  if (/^(?!sqlite_)[a-z_]\w*$/i.test(name)) return name
  throw invalidOption(
    'table',
    value,
    "Expected a table name of letters, digits and underscores, as in 'spillway_buckets'.",
  )
}

/** JSON keeps apart the characters that SQLite's text cannot hold. */
export function getRowId({ keyspace, key }: BucketName): string {
  return `${keyspace}:${JSON.stringify(key)}`
}

/** Its methods are for use within a transaction. */
export class Table {
  readonly begin: Statement
  readonly commit: Statement
  private readonly select: Statement
  private readonly upsert: Statement
  private readonly delete: Statement
  private readonly selectLater: Statement
  private readonly selectRange: Statement
  private readonly deleteExpired: Statement
  private readonly bucketOf = createStateParser()

  constructor(database: Database, name: string) {
    const table = `main."${name}"`
    database.exec(`CREATE TABLE IF NOT EXISTS ${table}
      (id TEXT PRIMARY KEY, state TEXT NOT NULL, expires_at INTEGER NOT NULL) WITHOUT ROWID`)
    this.begin = database.prepare('BEGIN IMMEDIATE')
    this.commit = database.prepare('COMMIT')
    this.select = database.prepare(`SELECT state FROM ${table} WHERE id = ?`)
    this.upsert = database.prepare(`INSERT INTO ${table} (id, state, expires_at) VALUES (?, ?, ?)
      ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at`)
    this.delete = database.prepare(`DELETE FROM ${table} WHERE id = ?`)
    this.selectLater = database.prepare(`SELECT id FROM ${table} WHERE id >= ? ORDER BY id LIMIT 1 OFFSET ?`)
    this.selectRange = database.prepare(`SELECT id, state FROM ${table} WHERE id >= ? AND id < ?`)
    this.deleteExpired = database.prepare(`DELETE FROM ${table} WHERE id >= ? AND id < ? AND expires_at < ?`)
  }

  /** Null for an invalid stored value. */
  load(id: string): Bucket | null {
    const state = getFirstValue(this.select.get(id))
    if (state === undefined) return new Bucket()
    return typeof state === 'string' && STATE.test(state) ? this.bucketOf(state) : null
  }

  save(id: string, bucket: Bucket): void {
    const { rule } = bucket
    if (rule === undefined) this.delete.run(id)
    else this.upsert.run(id, formatState(bucket, rule), Math.ceil(getExpiryTime(bucket, rule)))
  }

  /** A row for each field. `now` is in milliseconds. */
  board(call: BoardCall, now: number): BoardReply {
    const { name, knownVersion, changes, expiresAt, only } = call
    const prefix = `!board:${name}:`
    const getValue = (field: string): string | undefined =>
      getFirstValue(this.select.get(prefix + field)) as string | undefined
    const isKnown = (getValue(VERSION_FIELD) ?? '') === knownVersion
    const fields = isKnown ? undefined : only ? selectFields(only, getValue) : this.selectAllFields(prefix)
    for (const [field, value] of shouldWrite(call, isKnown, now) ? changes : []) {
      if (value === null) this.delete.run(prefix + field)
      else this.upsert.run(prefix + field, value, expiresAt === undefined ? NEVER : expiresAt * 1000)
    }
    return { now, isSelective: true, fields }
  }

  private selectAllFields(prefix: string): [string, string][] {
    const rows = this.selectRange.all(prefix, prefix + END).map((row) => Object.values(row) as string[])
    return rows.map(([id, state]) => [id!.slice(prefix.length), state!])
  }

  /** Fails unless the database takes a write. */
  probe(): void {
    this.upsert.run(PROBE_ID, '', 0)
    this.delete.run(PROBE_ID)
  }

  /**
   * Deletes the expired rows among the next `count`. The cursor is stored, so that short-lived processes also cover the
   * table.
   */
  sweep(count: number, now: number): void {
    const from = getFirstValue(this.select.get(SWEEP_ID)) ?? ''
    const next = getFirstValue(this.selectLater.get(from, count))
    this.deleteExpired.run(from, next ?? END, now)
    if (next === undefined) this.delete.run(SWEEP_ID)
    else this.upsert.run(SWEEP_ID, next, NEVER)
  }
}
