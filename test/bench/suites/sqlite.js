// Exact decisions a second in an SQLite file. Both contenders use better-sqlite3, with the WAL journal and NORMAL syncs.
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import Database from 'better-sqlite3'
import { spillwaySizes } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { manyInFlight } from '../harness/redis-load.js'
import { printComparison, printTarget } from '../harness/report.js'
import { storeRounds } from '../harness/store-rounds.js'

export const defaultRounds = 7

const limit = 1e9
const peer = 'rate-limiter-flexible'
const manyKeys = { keyCount: 10_000, inFlight: manyInFlight, storesKeys: true }

const loads = [
  { title: '256 in flight, 10,000 keys', atLeast: 4, ...manyKeys },
  { title: '256 in flight, one key', atLeast: 20, ...manyKeys, keyCount: 1 },
  { title: 'one in flight', atLeast: 1.5, ...manyKeys, inFlight: 1 },
]

const contenders = {
  async spillway(database) {
    const { createLimiter } = await import('@spillway/core')
    const { sqliteStore } = await import('@spillway/sqlite')
    const store = sqliteStore({ database, onError: 'deny', timeout: '20s' })
    const limiter = createLimiter({ name: 'api', store, ...spillwaySizes(limit) })
    return (key) => limiter.take(key).then(({ allowed, remaining }) => (allowed ? remaining : -1))
  },

  async [peer](database) {
    const { RateLimiterSQLite } = await import('rate-limiter-flexible')
    const limiter = await new Promise((resolve, reject) => {
      const options = {
        storeClient: database,
        storeType: 'better-sqlite3',
        tableName: 'limits',
        points: limit,
        duration: 3600,
      }
      const created = new RateLimiterSQLite(options, (error) => (error ? reject(error) : resolve(created)))
    })
    return (key) => limiter.consume(key).then(({ remainingPoints }) => remainingPoints)
  },
}

export async function prepare({ folder, ...load }) {
  const database = new Database(join(folder, `${process.pid}.db`))
  database.exec('PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL')
  return storeRounds(await contenders[load.name](database), load)
}

export async function run({ rounds }) {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-bench-'))
  const setup = { suite: import.meta.url, names: Object.keys(contenders), rounds }
  try {
    for (const { title, atLeast, ...load } of loads) {
      const medians = printComparison(
        `Decisions a second: ${title}`,
        await compare({ ...setup, spec: { folder, ...load } }),
      )
      printTarget(`speed against ${peer}`, medians.spillway / medians[peer], { atLeast })
    }
  } finally {
    rmSync(folder, { recursive: true })
  }
}
