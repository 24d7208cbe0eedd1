import type { SharedStore } from '@spillway/core'
import {
  checkOptionNames,
  SHARED_STORE_OPTIONS,
  sharedStore,
  type SharedStoreOptions,
  timeoutOf,
} from '@spillway/core/driver'
import { PostgresDriver } from './driver.js'
import { type PostgresPool, readPool } from './pool.js'
import { DEFAULT_TABLE, postgresSchema, readTableName } from './table.js'

export { type PostgresPool, postgresSchema }

export interface PostgresStoreOptions extends SharedStoreOptions {
  /** A `pg.Pool`, yours to end. The store borrows at most two of its connections. */
  pool: PostgresPool
  /** `'name'` or `'schema.name'`. Created if it is missing. Default `'spillway_buckets'`. */
  table?: string | undefined
}

/** Holds one limit across all the processes that use the same database, table and limiter name. */
export function postgresStore(options: PostgresStoreOptions): SharedStore {
  checkOptionNames(options, [...SHARED_STORE_OPTIONS, 'pool', 'table'], 'postgresStore')
  const { pool, table = DEFAULT_TABLE } = options
  return sharedStore(new PostgresDriver(readPool(pool), readTableName(table), timeoutOf(options)), options)
}
