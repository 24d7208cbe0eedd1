import { createServer } from 'node:http'
import { DatabaseSync } from 'node:sqlite'
import { createLimiter } from '@spillway/core'
import { sqliteStore } from '@spillway/sqlite'
import type { Database } from 'better-sqlite3'

export function build() {
  const store = sqliteStore({ database: new DatabaseSync(':memory:'), timeout: '30s', onError: 'deny' })
  const limiter = createLimiter({ name: 'api', rate: '1/year', anchor: new Date(), store })
  return createServer(async (_request, response) => {
    response.writeHead((await limiter.take('everyone')).allowed ? 200 : 429).end()
  })
}

export const onBetterSqlite = (database: Database) => sqliteStore({ database })

// @ts-expect-error A path is no database.
export const misconfigured = () => sqliteStore({ database: 'limits.db' })
