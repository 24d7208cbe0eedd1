// Each field of a board is a row of the store's table. docs/admin.md describes the format.
import { type BoardCall, type BoardReply, VERSION_FIELD } from '@spillway/core/driver'
import type { Connection } from './connections.js'
import { getBoardId, getFieldId } from './row.js'
import { BUILT_INS_ONLY, CLOCK, quoteText, READ_COMMITTED } from './sql.js'

const NEVER = '9223372036854775807'
const NOW = "current_setting('spillway.now')::int8"

/** An advisory lock serialises writers, because a row that does not exist yet cannot be locked. */
export async function runBoardCall(
  connection: Connection,
  table: string,
  call: BoardCall,
  timeoutMs: number,
): Promise<BoardReply> {
  const { name, knownVersion, changes, only, isConditional } = call
  const board = getBoardId(name)
  const version = `coalesce((SELECT state FROM ${table} WHERE id = '${getFieldId(name, VERSION_FIELD)}'), '${VERSION_FIELD}=')`
  const isNew =
    knownVersion === undefined ? 'true' : `${version} <> ${quoteText(`${VERSION_FIELD}=${knownVersion}`)}`
  const isSelected = only
    ? `id IN (${only.map((field) => `'${getFieldId(name, field)}'`).join()})`
    : `id BETWEEN '${board.padEnd(32, '0')}' AND '${board.padEnd(32, 'f')}'`
  const results = await connection.query(`${READ_COMMITTED}
    SET LOCAL lock_timeout = ${timeoutMs}; SET LOCAL search_path = ${BUILT_INS_ONLY};
    ${changes.length === 0 ? '' : `SELECT pg_advisory_xact_lock(x'${board}'::int8);`}
    SELECT set_config('spillway.now', floor(${CLOCK} / 1000)::int8::text, true) AS now, CASE WHEN ${isNew} THEN (
      SELECT coalesce(string_agg(state, chr(10)), '') FROM ${table}
      WHERE ${isSelected}
    ) END AS fields;
    ${changes.length === 0 ? '' : createWriteSql(table, call, isConditional ? `NOT (${isNew})` : 'true')}`)
  const { now, fields } = results.flat().find((row) => 'now' in row)!
  return { now: Number(now), isSelective: true, fields: fields?.split('\n').filter(Boolean).map(splitField) }
}

function createWriteSql(
  table: string,
  { name, changes, expiresAt, notAfter }: BoardCall,
  condition: string,
): string {
  const rows = changes.map(
    ([field, value]) =>
      `('${getFieldId(name, field)}'::uuid, ${value === null ? 'NULL' : quoteText(`${field}=${value}`)})`,
  )
  return `WITH changes AS (SELECT * FROM (VALUES ${rows.join()}) AS given (id, state) WHERE ${NOW} <= ${notAfter} AND ${condition}),
    deleted AS (DELETE FROM ${table} WHERE id = ANY (ARRAY(SELECT id FROM changes WHERE state IS NULL)))
    INSERT INTO ${table} (id, state, expires_at)
    SELECT id, state, ${expiresAt === undefined ? NEVER : expiresAt * 1000} FROM changes WHERE state IS NOT NULL
    ON CONFLICT (id) DO UPDATE SET state = excluded.state, expires_at = excluded.expires_at`
}

function splitField(state: string): [string, string] {
  const at = state.indexOf('=')
  return [state.slice(0, at), state.slice(at + 1)]
}
