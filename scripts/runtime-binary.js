import { spawnSync } from 'node:child_process'
import { join } from 'node:path'

/** Where `programs.js` installs the npm package of a runtime, outside the lockfile. */
export const getRuntimeDirectory = (name) =>
  join(import.meta.dirname, '../node_modules/.cache/runtimes', name)

/** The command for `name`, 'bun' or 'deno': the one on the PATH, or else the one that `programs.js` installs. */
export const getRuntimeBinary = (name) =>
  spawnSync(name, ['--version']).error ? join(getRuntimeDirectory(name), 'node_modules/.bin', name) : name
