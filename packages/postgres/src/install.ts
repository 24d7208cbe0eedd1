// Finds the store's table and function, and creates what is missing as far as the role may.
import type { Connection } from './connections.js'
import {
  createFunction,
  getFunctionName,
  createInlineRoutine,
  type Routine,
  createStoredRoutine,
  createTemporaryRoutine,
} from './routines.js'
import { BUILT_INS_ONLY, quoteName, READ_COMMITTED } from './sql.js'
import { INSUFFICIENT_PRIVILEGE, getSqlState } from './sql-state.js'
import { createTable, quoteTable, type TableName } from './table.js'

export interface Installation {
  /** Quoted, and with its schema, so that no connection's `search_path` matters. */
  readonly table: string
  readonly routine: Routine
}

interface TableInfo {
  readonly schema: string
  readonly mayWrite: boolean
  readonly mayCreate: boolean
  /** The functions that the role may execute, and whose owner already has the role's privileges. */
  readonly trustedFunctions: string[]
}

interface SchemaInfo {
  /** The `search_path` that the connection has now, which may be any tenant's. */
  readonly sessionPath: string[]
  /** The `search_path` that the connection was opened with. */
  readonly defaultPath: string[]
  readonly isDefaultConfigured: boolean
  readonly mayCreateInDefault: boolean | null
  readonly mayCreateTemporary: boolean
  /** The tables of our name, oldest first. */
  readonly tables: TableInfo[]
}

/** "SPILLWAY" in ASCII. One lock for all tables, as two spellings may name the same one. */
const CREATION_LOCK = "x'5350494c4c574159'::bigint"

export async function installSchema(
  connection: Connection,
  tableName: TableName,
  timeoutMs: number,
): Promise<Installation> {
  let schemaInfo = await readSchemaInfo(connection, tableName.name)
  async function create(sql: string): Promise<void> {
    await connection.query(`${READ_COMMITTED} SET LOCAL lock_timeout = ${timeoutMs};
      SELECT pg_catalog.pg_advisory_xact_lock(${CREATION_LOCK}); ${sql}`)
    schemaInfo = await readSchemaInfo(connection, tableName.name)
  }

  if (selectInstallation(schemaInfo, tableName) === undefined)
    await create(createTable({ ...tableName, schema: tableName.schema ?? getSchemaForNewTable(schemaInfo) }))
  const found = selectInstallation(schemaInfo, tableName)
  if (found === undefined) throw new Error(`The role may not write to the table ${quoteTable(tableName)}.`)

  const table = quoteTable({ ...tableName, schema: found.schema })
  const name = `${quoteName(found.schema)}.${getFunctionName(table)}`
  const isStored = (): boolean =>
    selectInstallation(schemaInfo, tableName)?.trustedFunctions.includes(getFunctionName(table)) ?? false
  if (!isStored() && found.mayCreate) await create(createFunction(name, table)).catch(ignoreRefusal)
  if (isStored()) return { table, routine: createStoredRoutine(name) }
  return {
    table,
    routine: schemaInfo.mayCreateTemporary ? createTemporaryRoutine(table) : createInlineRoutine(table),
  }
}

/**
 * Every process must select the same table, so `defaultPath` takes precedence. A table outside it was created under a
 * `search_path` that the app set, unless the default path is itself configured: then the table belongs to another app.
 */
function selectInstallation(
  { tables, defaultPath, sessionPath, isDefaultConfigured }: SchemaInfo,
  tableName: TableName,
): TableInfo | undefined {
  for (const schema of tableName.schema === undefined ? defaultPath : [tableName.schema]) {
    const found = tables.find((table) => table.schema === schema)
    if (
      found !== undefined &&
      (found.mayWrite || schema === tableName.schema || sessionPath.includes(schema))
    )
      return found
  }
  if (tableName.schema !== undefined) return undefined
  return tables.find(
    ({ schema, mayWrite }) => mayWrite && (!isDefaultConfigured || sessionPath.includes(schema)),
  )
}

function getSchemaForNewTable({
  defaultPath,
  sessionPath,
  mayCreateInDefault,
}: SchemaInfo): string | undefined {
  return (mayCreateInDefault ? defaultPath : sessionPath)[0]
}

async function readSchemaInfo(connection: Connection, tableName: string): Promise<SchemaInfo> {
  const path = 'pg_catalog.array_to_json(pg_catalog.current_schemas(false))::pg_catalog.text'
  const results = await connection.query(`${READ_COMMITTED}
    SELECT ${path} AS "sessionPath";
    SET LOCAL search_path TO DEFAULT;
    SELECT ${path} AS "defaultPath", pg_catalog.to_json(
      pg_catalog.has_schema_privilege(pg_catalog.current_schema()::pg_catalog.text, 'CREATE')
    )::pg_catalog.text AS "mayCreateInDefault";
    SET LOCAL search_path = ${BUILT_INS_ONLY};
    SELECT
      (SELECT reset_val <> boot_val FROM pg_settings WHERE name = 'search_path')::text AS "isDefaultConfigured",
      has_database_privilege(current_database(), 'TEMPORARY')::text AS "mayCreateTemporary",
      to_json(ARRAY(
        SELECT json_build_object(
          'schema', nspname,
          'mayWrite', has_schema_privilege(relnamespace, 'USAGE') AND has_table_privilege(class.oid, 'UPDATE'),
          'mayCreate', has_schema_privilege(relnamespace, 'CREATE'),
          'trustedFunctions', ARRAY(
            SELECT proname FROM pg_proc JOIN pg_roles ON pg_roles.oid = proowner
            WHERE pronamespace = relnamespace AND proname LIKE 'spillway%'
            GROUP BY proname
            HAVING bool_and(
              (rolname = current_user OR proowner = relowner OR rolsuper)
              AND has_function_privilege(pg_proc.oid, 'EXECUTE')
            )
          )
        )
        FROM pg_class AS class JOIN pg_namespace ON pg_namespace.oid = relnamespace
        WHERE relname = '${tableName}' AND relpersistence <> 't'
        ORDER BY class.oid
      ))::text AS tables`)
  const columns = results.flat().flatMap((row) => Object.entries(row))
  return Object.fromEntries(columns.map(([name, json]) => [name, JSON.parse(json ?? 'null')])) as SchemaInfo
}

function ignoreRefusal(error: unknown): void {
  if (getSqlState(error) !== INSUFFICIENT_PRIVILEGE) throw error
}
