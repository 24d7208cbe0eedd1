// A server's connections, set up as the docs advise. The servers take turns among the three Redis clients.
import { once } from 'node:events'
import { DatabaseSync } from 'node:sqlite'
import { postgresStore } from '@spillway/postgres'
import { redisStore } from '@spillway/redis'
import { sqliteStore } from '@spillway/sqlite'
import pg from 'pg'
import { FRAMEWORKS, HOST, LOCAL_SHARE, POLICIES, STORES } from '../settings.js'

const pause = (attempt) => Math.min(attempt * 50, 500)
const ignore = () => {}

async function likeIoredis(Client, url) {
  const client = new Client(url, { retryStrategy: pause })
  await once(client.on('error', ignore), 'ready')
  return { client, disconnect: () => client.quit() }
}

const REDIS_CLIENTS = [
  async (url) => likeIoredis((await import('ioredis')).Redis, url),
  async (url) => {
    const { createClient } = await import('redis')
    const client = createClient({ url, socket: { reconnectStrategy: pause } })
    await client.on('error', ignore).connect()
    return { client, disconnect: () => client.close() }
  },
  async (url) => likeIoredis((await import('iovalkey')).Redis, url),
]

const BACKENDS = {
  async redis(port, framework) {
    const open = REDIS_CLIENTS[FRAMEWORKS.indexOf(framework) % REDIS_CLIENTS.length]
    const { client, disconnect } = await open(`redis://${HOST}:${port}`)
    return { create: (options) => redisStore({ client, ...options }), disconnect }
  },
  postgres(port) {
    const pool = new pg.Pool({ host: HOST, port, user: 'postgres', connectionTimeoutMillis: 2000 })
    pool.on('error', ignore)
    return { create: (options) => postgresStore({ pool, ...options }), disconnect: () => pool.end() }
  },
  sqlite(file) {
    const database = new DatabaseSync(file, { timeout: 1000 })
    database.exec('PRAGMA synchronous = NORMAL')
    return { create: (options) => sqliteStore({ database, ...options }), disconnect: () => database.close() }
  },
}

/** Resolves to `{ byPolicy, disconnect }`: a store for each outage policy, on one client. */
export async function connect(store, address, framework) {
  const { backend, timeoutMs } = STORES[store]
  const { create, disconnect } = await BACKENDS[backend](address, framework)
  const storeFor = (onError) =>
    create({ timeout: timeoutMs, onError, localShare: onError === 'local' ? LOCAL_SHARE : undefined })
  return { byPolicy: Object.fromEntries(POLICIES.map((policy) => [policy, storeFor(policy)])), disconnect }
}
