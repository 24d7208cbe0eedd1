import type { SharedStore } from '@spillway/core'
import {
  checkOptionNames,
  SHARED_STORE_OPTIONS,
  sharedStore,
  type SharedStoreOptions,
} from '@spillway/core/driver'
import { readDatabase, type SqliteDatabase } from './database.js'
import { SqliteDriver } from './driver.js'
import { readTableName } from './table.js'

export type { SqliteDatabase }

export interface SqliteStoreOptions extends SharedStoreOptions {
  /** From `node:sqlite`, better-sqlite3 or `bun:sqlite`, and yours to close. Its journal and sync settings apply as they are. */
  database: SqliteDatabase
  /** Created if it is missing. Default `'spillway_buckets'`. */
  table?: string | undefined
}

/** Keeps limits through restarts, and shares them among the processes that open the same file. */
export function sqliteStore(options: SqliteStoreOptions): SharedStore {
  checkOptionNames(options, [...SHARED_STORE_OPTIONS, 'database', 'table'], 'sqliteStore')
  const { database, table = 'spillway_buckets' } = options
  return sharedStore(new SqliteDriver(readDatabase(database), readTableName(table)), options)
}
