import { invalidOption } from '@spillway/core/driver'
import { quoteName } from './sql.js'

export interface TableName {
  readonly schema: string | undefined
  readonly name: string
}

export const DEFAULT_TABLE = 'spillway_buckets'

const TABLE_NAME = /^(?:([a-z_][a-z0-9_]{0,62})\.)?([a-z_][a-z0-9_]{0,62})$/

export function readTableName(table: unknown): TableName {
  const parts = typeof table === 'string' ? TABLE_NAME.exec(table) : null
  if (parts !== null) return { schema: parts[1], name: parts[2]! }
  throw invalidOption(
    'table',
    table,
    "Expected a table name of lower-case letters, digits and _, such as 'limits' or 'app.limits'.",
  )
}

export function quoteTable({ schema, name }: TableName): string {
  return schema === undefined ? quoteName(name) : `${quoteName(schema)}.${quoteName(name)}`
}

export function createTable(table: TableName): string {
  return `CREATE TABLE IF NOT EXISTS ${quoteTable(table)} (
  id uuid PRIMARY KEY,
  state text NOT NULL,
  expires_at bigint NOT NULL
) WITH (fillfactor = 70);`
}

/** The SQL that creates the store's table, for your own migrations. */
export function postgresSchema(table: string = DEFAULT_TABLE): string {
  return createTable(readTableName(table))
}
