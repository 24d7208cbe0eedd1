// Allowed requests a second through each adapter on each store, fed through memory.
import { mkdtempDisposableSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { clusterStore, serveClusterStore } from '@spillway/cluster'
import { postgresStore } from '@spillway/postgres'
import { redisStore } from '@spillway/redis'
import { sqliteStore } from '@spillway/sqlite'
import pg from 'pg'
import { startPostgres } from '../../support/postgres/server.js'
import { startRedis } from '../../support/redis/servers.js'
import { distinctKeys } from '../contenders/limiters.js'
import { allAdapters, limitedApp } from '../contenders/more-apps.js'
import { connect } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { inWorker } from '../harness/in-worker.js'
import { format, median, printTable } from '../harness/report.js'
import { requestRounds } from '../harness/request-rounds.js'

export const defaultRounds = 10

const inFlight = 64
const clientCounts = [10, 20_000]
/** An outage would fail the run, rather than pass for a quick store. */
const strict = { onError: 'deny', timeout: '20s' }

const stores = {
  memory: () => undefined,
  'node:cluster': () => clusterStore(strict),
  Redis: async ({ port }) => redisStore({ client: await connect([port]), ...strict }),
  'Redis, leased': async ({ port }) => redisStore({ client: await connect([port]), lease: true, ...strict }),
  PostgreSQL: ({ connection }) => postgresStore({ pool: new pg.Pool(connection), ...strict }),
  SQLite({ folder }) {
    const database = new DatabaseSync(join(folder, `${process.pid}.db`))
    database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL')
    return sqliteStore({ database, ...strict })
  },
}

async function prepareApp({ framework, name, clientCount, servers }) {
  const options = { name: `api-${process.pid}`, store: await stores[name](servers) }
  const server = await limitedApp(framework, options)
  const clients = distinctKeys(clientCount).map((address) => ({ address }))
  return requestRounds(server, clients, { inFlight })
}

export const prepare = (spec) =>
  spec.name === 'node:cluster' ? inWorker(serveClusterStore, () => prepareApp(spec)) : prepareApp(spec)

async function measure(servers, rounds) {
  const names = Object.keys(stores)
  for (const clientCount of clientCounts) {
    const rows = [['', ...names]]
    for (const framework of allAdapters) {
      const spec = { framework, clientCount, servers }
      const micros = await compare({ suite: import.meta.url, names, spec, rounds })
      rows.push([framework, ...names.map((name) => format(1e6 / median(micros[name])))])
    }
    printTable(`Requests a second: ${inFlight} in flight, ${format(clientCount)} clients`, rows)
  }
}

export async function run({ rounds }) {
  using folder = mkdtempDisposableSync(join(tmpdir(), 'spillway-bench-'))
  const redis = await startRedis()
  try {
    const postgres = await startPostgres()
    const servers = { port: redis.port, connection: postgres.connection, folder: folder.path }
    await measure(servers, rounds).finally(postgres.stop)
  } finally {
    await redis.stop()
  }
}
