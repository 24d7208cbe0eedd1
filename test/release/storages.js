// Copies format 1 out of a server and back in, with no help from Spillway. Times are microseconds since 1970.
import { postgres, redis, redisCluster } from '../support/backends.js'

const STEPPED = 2
const ONCE_KEY = /^spillway:(\{..\})?!once:/

/** A stepped bucket stays on its UTC boundaries, so it moves to the start of the present period. */
function shifted({ refill, period, anchor }, shift) {
  return refill === STEPPED ? Math.floor((Date.now() * 1000) / period) * period : anchor + shift
}

const redisFormat = {
  async dump(client) {
    const nodes = client.isCluster ? client.nodes('master') : [client]
    const keys = (await Promise.all(nodes.map((node) => node.keys('*')))).flat().sort()
    const read = async (key) => ({
      key,
      value: (await client.getBuffer(key)).toString('hex'),
      lifetimeMs: await client.pttl(key),
    })
    return Promise.all(keys.map(read))
  },

  async restore(client, stored, shift) {
    for (const { key, value, lifetimeMs } of stored) {
      const bytes = Buffer.from(value, 'hex')
      if (!ONCE_KEY.test(key)) {
        const bucket = {
          refill: bytes[1] % 4,
          period: bytes.readDoubleLE(10),
          anchor: bytes.readDoubleLE(34),
        }
        bytes.writeDoubleLE(shifted(bucket, shift), 34)
      }
      await client.set(key, bytes, 'PX', lifetimeMs)
    }
  },
}

const postgresFormat = {
  /** The table as the release made it. */
  schema: `CREATE TABLE IF NOT EXISTS spillway_buckets (
    id uuid PRIMARY KEY, state text NOT NULL, expires_at bigint NOT NULL
  ) WITH (fillfactor = 70)`,

  dump: async (pool) => (await pool.query('SELECT * FROM spillway_buckets ORDER BY id')).rows,

  async restore(pool, stored, shift) {
    await pool.query(`${this.schema}; TRUNCATE spillway_buckets`)
    for (const { id, state, expires_at: expiresAt } of stored) {
      const fields = state.split(' ')
      const [, refill, , , period, , , , anchor] = fields.map(Number)
      const moved = fields.length === 9 ? shifted({ refill, period, anchor }, shift) - anchor : 0
      const row = moved
        ? [fields.with(8, anchor + moved).join(' '), Number(expiresAt) + moved]
        : [state, expiresAt]
      await pool.query('INSERT INTO spillway_buckets VALUES ($1, $2, $3)', [id, ...row])
    }
  },
}

/** `restore` moves every stored time forward by `shift`, so that a bucket is as old as when it was dumped. */
export const storages = [
  { ...redis, ...redisFormat, file: 'redis.json' },
  { ...redisCluster, ...redisFormat, file: 'redis-cluster.json' },
  { ...postgres, ...postgresFormat, file: 'postgres.json' },
]
