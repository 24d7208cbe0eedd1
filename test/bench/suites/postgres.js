// Exact decisions a second on one PostgreSQL. Both contenders have a default pool and a logged table, and the
// server flushes each commit to disk. None regains a token during a run, so every decision is a write.
import assert from 'node:assert/strict'
import pg from 'pg'
import { startPostgres } from '../../support/postgres/server.js'
import { spillwaySizes } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { manyInFlight } from '../harness/redis-load.js'
import { printComparison, printTarget } from '../harness/report.js'
import { storeRounds } from '../harness/store-rounds.js'

export const defaultRounds = 5

const limit = 1e9
const peer = 'rate-limiter-flexible'
const manyKeys = { keyCount: 10_000, inFlight: manyInFlight }
const lone = { ...manyKeys, inFlight: 1 }

const loads = [
  { title: '256 in flight, 10,000 keys', atLeast: 5, ...manyKeys, storesKeys: true },
  { title: '256 in flight, one key', atLeast: 100, ...manyKeys, keyCount: 1 },
  { title: 'one in flight, keys that another process charged last', atLeast: 0.65, ...lone },
  { title: 'one in flight, keys that this process charged last', atLeast: 0.65, ...lone, storesKeys: true },
]

/** Each returns `take(key)`, which resolves with the tokens left. */
const contenders = {
  async spillway(pool) {
    const { createLimiter } = await import('@spillway/core')
    const { postgresStore } = await import('@spillway/postgres')
    // The peer has no deadline, so a slow disk must not count as an outage.
    const store = postgresStore({ pool, onError: 'deny', timeout: '20s' })
    const limiter = createLimiter({ name: 'api', store, ...spillwaySizes(limit) })
    return (key) => limiter.take(key).then(({ allowed, remaining }) => (allowed ? remaining : -1))
  },

  async [peer](pool) {
    const { RateLimiterPostgres } = await import('rate-limiter-flexible')
    const limiter = await new Promise((resolve, reject) => {
      const options = { storeClient: pool, points: limit, duration: 3600 }
      const created = new RateLimiterPostgres(options, (error) => (error ? reject(error) : resolve(created)))
    })
    return (key) => limiter.consume(key).then(({ remainingPoints }) => remainingPoints)
  },
}

async function checkDurability(pool) {
  const { rows } = await pool.query(`
    SELECT current_setting('fsync') AS fsync, current_setting('synchronous_commit') AS commit,
      (SELECT count(*)::int FROM pg_class WHERE relpersistence <> 'p') AS unlogged`)
  assert.deepEqual(rows, [{ fsync: 'on', commit: 'on', unlogged: 0 }], 'The durability is not the default.')
}

export async function prepare({ connection, ...load }) {
  const pool = new pg.Pool(connection)
  const round = await storeRounds(await contenders[load.name](pool), load)
  await checkDurability(pool)
  return round
}

export async function run({ rounds }) {
  const { connection, stop } = await startPostgres()
  const setup = { suite: import.meta.url, names: Object.keys(contenders), rounds }
  try {
    for (const { title, atLeast, ...load } of loads) {
      const speeds = await compare({ ...setup, spec: { connection, ...load } })
      const medians = printComparison(`Decisions a second: ${title}`, speeds)
      printTarget(`speed against ${peer}`, medians.spillway / medians[peer], { atLeast })
    }
  } finally {
    await stop()
  }
}
