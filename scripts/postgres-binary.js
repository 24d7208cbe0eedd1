import { existsSync, readdirSync } from 'node:fs'
import { delimiter, join } from 'node:path'

/** Debian keeps the server's programs off the PATH, in a folder for each version. */
const DEBIAN_ROOT = '/usr/lib/postgresql'

/** Finds PgBouncer or one of PostgreSQL's programs: on the PATH, or else in Debian's folders, the newest version first. */
export function postgresBinary(name) {
  const versions = existsSync(DEBIAN_ROOT) ? readdirSync(DEBIAN_ROOT).sort((a, b) => b - a) : []
  const folders = [
    ...(process.env.PATH ?? '').split(delimiter),
    ...versions.map((version) => join(DEBIAN_ROOT, version, 'bin')),
    '/usr/sbin',
  ]
  return folders.map((folder) => join(folder, name)).find(existsSync) ?? name
}
