// The servers and the file behind the stores.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { startPostgres } from '../support/postgres/server.js'
import { startRedis } from '../support/redis/servers.js'
import { startRelay } from '../support/relay-server.js'
import { STORES } from './settings.js'

function startSqlite() {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-soak-'))
  const file = join(folder, 'limits.db')
  const database = new DatabaseSync(file, { timeout: 5000 })
  database.exec('PRAGMA journal_mode = WAL')
  return {
    file,
    lock: () => database.exec('BEGIN IMMEDIATE'),
    unlock: () => database.exec('ROLLBACK'),
    stop() {
      database.close()
      rmSync(folder, { recursive: true })
    },
  }
}

/** Gives each store's `{ server, relay, address }`, where the address is a port or a file. `stack` stops them. */
export async function startBackends(stack) {
  const own = async (starting) => stack.adopt(await starting, (started) => started.stop())
  const servers = {
    redis: await own(startRedis()),
    postgres: await own(startPostgres()),
    sqlite: await own(startSqlite()),
  }
  const backends = {}
  for (const [store, { backend, roundTripMs }] of Object.entries(STORES)) {
    const server = servers[backend]
    const relay = roundTripMs && (await own(startRelay(server.port, { roundTripMs })))
    backends[store] = { server, relay, address: server.file ?? (relay ?? server).port }
  }
  return backends
}
