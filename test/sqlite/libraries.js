import { DatabaseSync } from 'node:sqlite'
import BetterSqlite from 'better-sqlite3'

/** Each opens a file as an app would. `readOnly` is the only option. */
export const libraries = {
  'node:sqlite': (path, { readOnly = false } = {}) => new DatabaseSync(path, { readOnly, timeout: 5000 }),
  'better-sqlite3': (path, { readOnly = false } = {}) => new BetterSqlite(path, { readonly: readOnly }),
}
