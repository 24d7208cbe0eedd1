// Copies the data of release 0.2.0 out of a store and back in, without Spillway.
//
// Periods and slot epochs follow the process's clock, which the tests set to the time of capture. A server's clock cannot
// be set, so `restore` adds `shiftMs` to the times that are compared with it: a bucket's `anchor`, an expiry and a rule's `end`.
import { postgres, redis, redisCluster, sqlite } from '../../support/backends.js'

const BUCKET_BYTE_LENGTH = 42
const ANCHOR_OFFSET = 34
const BUCKET_STATE = /^1( -?\d+){8}$/
const NO_EXPIRY = '9223372036854775807'

const shiftRuleEnd = (text, shiftMs) =>
  text.replace(/"end":(\d+)/, (_, end) => `"end":${Number(end) + shiftMs}`)
const getPrimaries = (client) => (client.isCluster ? client.nodes('master') : [client])

const redisFormat = {
  hasOwnClock: true,

  async dump(client) {
    const keys = (await Promise.all(getPrimaries(client).map((node) => node.keys('*')))).flat().sort()
    async function readEntry(key) {
      const content =
        (await client.type(key)) === 'hash'
          ? { fields: await client.hgetall(key) }
          : { value: (await client.getBuffer(key)).toString('hex') }
      return { key, ...content, lifetimeMs: await client.pttl(key) }
    }
    return Promise.all(keys.map(readEntry))
  },

  async restore(client, entries, shiftMs) {
    await client.ping()
    await Promise.all(getPrimaries(client).map((node) => node.flushall()))
    async function writeEntry({ key, value, fields, lifetimeMs }) {
      if (fields === undefined) {
        const bytes = Buffer.from(value, 'hex')
        if (bytes.length === BUCKET_BYTE_LENGTH && !key.includes('!once:'))
          bytes.writeDoubleLE(bytes.readDoubleLE(ANCHOR_OFFSET) + shiftMs * 1000, ANCHOR_OFFSET)
        await client.set(key, bytes)
      } else {
        await client.hset(
          key,
          ...Object.entries(fields).flatMap(([field, text]) => [field, shiftRuleEnd(text, shiftMs)]),
        )
      }
      if (lifetimeMs > 0) await client.pexpire(key, lifetimeMs)
    }
    await Promise.all(entries.map(writeEntry))
  },
}

const postgresFormat = {
  hasOwnClock: true,

  dump: async (pool) => (await pool.query('SELECT * FROM spillway_buckets ORDER BY id')).rows,

  async restore(pool, rows, shiftMs) {
    const shiftMicros = (text) => String(BigInt(text) + BigInt(shiftMs) * 1000n)
    const shiftedRows = rows.map(({ id, state, expires_at: expiresAt }) => ({
      id,
      state: BUCKET_STATE.test(state) ? state.replace(/\d+$/, shiftMicros) : shiftRuleEnd(state, shiftMs),
      expires_at: expiresAt === NO_EXPIRY ? expiresAt : shiftMicros(expiresAt),
    }))
    await pool.query(`DROP TABLE IF EXISTS spillway_buckets; CREATE TABLE spillway_buckets (
      id uuid PRIMARY KEY, state text NOT NULL, expires_at bigint NOT NULL
    ) WITH (fillfactor = 70)`)
    await pool.query(
      'INSERT INTO spillway_buckets SELECT * FROM json_populate_recordset(NULL::spillway_buckets, $1)',
      [JSON.stringify(shiftedRows)],
    )
  },
}

const sqliteFormat = {
  hasOwnClock: false,

  dump: (database) => database.prepare('SELECT * FROM spillway_buckets ORDER BY id').all(),

  restore(database, rows) {
    database.exec(`BEGIN; DROP TABLE IF EXISTS spillway_buckets;
      CREATE TABLE spillway_buckets (id TEXT PRIMARY KEY, state TEXT NOT NULL, expires_at INTEGER NOT NULL) WITHOUT ROWID`)
    const insert = database.prepare('INSERT INTO spillway_buckets VALUES (:id, :state, :expires_at)')
    for (const row of rows) insert.run(row)
    database.exec('COMMIT')
  },
}

export const storages = [
  { ...redis, ...redisFormat, file: 'redis.json' },
  { ...redisCluster, ...redisFormat, file: 'redis-cluster.json' },
  { ...postgres, ...postgresFormat, file: 'postgres.json' },
  { ...sqlite, ...sqliteFormat, file: 'sqlite.json' },
]
