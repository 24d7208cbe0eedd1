// One interface to each kind of shared store, for tests that expect the same behaviour of several.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { Cluster, Redis } from 'ioredis'
import pg from 'pg'
import { startPostgres } from './postgres/server.js'
import { startCluster, startRedis } from './redis/servers.js'

const host = '127.0.0.1'

/** `connect` gives a client on its default settings, not yet connected. `library` holds the stores' factories. */
export const redis = {
  name: 'Redis',
  start: startRedis,
  connect: (port, options) => new Redis({ host, port, ...options }).on('error', () => {}),
  disconnect: (client) => client.disconnect(),
  store: (library, client, options) => library.redisStore({ client, ...options }),
}

export const postgres = {
  name: 'PostgreSQL',
  start: startPostgres,
  connect: (port) => new pg.Pool({ host, port, user: 'postgres' }).on('error', () => {}),
  disconnect: (pool) => pool.end(),
  store: (library, pool, options) => library.postgresStore({ pool, ...options }),
}

export const redisCluster = {
  ...redis,
  name: 'Redis Cluster',
  start: () => startCluster().then((cluster) => ({ ...cluster, port: cluster.ports[0] })),
  connect: (port) => new Cluster([{ host, port }]),
}

/** Its `port` is the path of the database file. `lock` holds the write lock until `unlock`. */
export const sqlite = {
  name: 'SQLite',
  async start(openDatabase = sqlite.connect) {
    const directory = mkdtempSync(join(tmpdir(), 'spillway-sqlite-'))
    const path = join(directory, 'limits.db')
    const database = openDatabase(path)
    database.exec('PRAGMA journal_mode = WAL')
    return {
      port: path,
      database,
      lock: () => database.exec('BEGIN IMMEDIATE'),
      unlock: () => database.exec('ROLLBACK'),
      stop() {
        database.close()
        rmSync(directory, { recursive: true })
      },
    }
  },
  connect: (path) => new DatabaseSync(path, { timeout: 5000 }),
  disconnect: (database) => database.close(),
  store: (library, database, options) => library.sqliteStore({ database, ...options }),
}

/** For a worker of node:cluster, whose connection is its IPC channel. */
export const nodeCluster = {
  name: 'node:cluster',
  connect: () => undefined,
  store: (library, _client, options) => library.clusterStore(options),
}

export const backends = [redis, postgres]
export const durableBackends = [redis, redisCluster, postgres, sqlite]

/** A busy machine is no outage, and nothing but the server can allow a request. */
export const STRICT = { timeout: '20s', onError: 'deny' }
