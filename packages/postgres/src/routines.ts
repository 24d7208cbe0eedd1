// Three ways to run one script, for roles that may create a function, a temporary one, or nothing.
import { hash } from 'node:crypto'
import type { Connection } from './connections.js'
import { PARAMETERS, createScript } from './script.js'
import { BUILT_INS_ONLY, quoteText } from './sql.js'
import { isFunctionMissing } from './sql-state.js'

/** Runs the script in one statement. Takes a literal for each of its parameters, and gives its reply. */
export type Routine = (connection: Connection, values: readonly string[]) => Promise<string>

/** Plans are made once, and use the primary key even if the table was empty then. */
const SETTINGS = [
  `search_path = ${BUILT_INS_ONLY}`,
  'enable_seqscan = off',
  'enable_bitmapscan = off',
  'plan_cache_mode = force_generic_plan',
]

/** Named after its text, so that each table and each version has its own. */
export function getFunctionName(table: string): string {
  return `spillway_${hash('sha256', createFunction('', table)).slice(0, 16)}`
}

export function createFunction(name: string, table: string): string {
  return `CREATE OR REPLACE FUNCTION ${name}(${PARAMETERS.map((each) => each.join(' ')).join(', ')}, OUT reply text)
    LANGUAGE plpgsql ${SETTINGS.map((setting) => `SET ${setting}`).join(' ')} AS ${quoteText(createScript(table))};`
}

export function createStoredRoutine(name: string): Routine {
  return (connection, values) => getReply(connection, createSelectSql(name, values))
}

export function createTemporaryRoutine(table: string): Routine {
  const name = `pg_temp.${getFunctionName(table)}`
  const definition = createFunction(name, table)
  const defined = new WeakSet<object>()
  return async (connection, values) => {
    try {
      if (defined.has(connection.client)) return await getReply(connection, createSelectSql(name, values))
    } catch (error) {
      // Behind a pooler, each transaction may have another session.
      if (!isFunctionMissing(error)) throw error
    }
    defined.add(connection.client)
    return getReply(connection, definition + createSelectSql(name, values))
  }
}

/** The server compiles the script each time. A block returns nothing, so its reply comes by way of a setting. */
export function createInlineRoutine(table: string): Routine {
  const settings = SETTINGS.map((setting) => `SET LOCAL ${setting};`).join(' ')
  const script = createScript(table)
  return (connection, values) => {
    const variables = PARAMETERS.map(([name, type], index) => `${name} ${type} := '${values[index]}';`)
    const block = `DECLARE ${variables.join(' ')} reply text;
      BEGIN ${script}; PERFORM set_config('spillway.reply', reply, true); END`
    return getReply(
      connection,
      `${settings} DO ${quoteText(block)}; SELECT current_setting('spillway.reply') AS reply`,
    )
  }
}

/** With every type given, no other function of that name can be a better match. */
function createSelectSql(name: string, values: readonly string[]): string {
  return `SELECT ${name}(${PARAMETERS.map(([, type], index) => `'${values[index]}'::${type}`).join()}) AS reply`
}

async function getReply(connection: Connection, sql: string): Promise<string> {
  return (await connection.query(sql)).at(-1)![0]!.reply!
}
