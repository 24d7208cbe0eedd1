import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { postgresSchema, postgresStore } from '@spillway/postgres'
import pg from 'pg'
import { afterAll, describe, expect, it, onTestFinished } from 'vitest'
import { startPostgres } from '../support/postgres/server.js'
import { captureWarnings } from '../support/warnings.js'
import { countAllowed, itConforms, limiterOn, SLOW, times, useServer } from './fixtures.js'
import { waitUntil } from '../support/wait.js'

const server = useServer(startPostgres)
const openPool = (options) => new pg.Pool({ ...server.connection, ...options }).on('error', () => {})
const storeOn = (pool, options) => postgresStore({ pool, timeout: '20s', onError: 'deny', ...options })
const WAIT_OPTIONS = { timeout: 15_000, interval: 50 }
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)

function poolForTest(options) {
  const pool = openPool(options)
  onTestFinished(() => pool.end())
  return pool
}

describe('conformance', () => {
  let pool
  afterAll(() => pool.end())
  itConforms(() => storeOn((pool ??= openPool())))
})

it('creates its table from many stores at once, which lock the same keys in opposite orders', async () => {
  const keys = times(40, String)
  const limit = { name: 'racing', rate: SLOW, capacity: 5 }
  const limiters = times(8, () => limiterOn(storeOn(poolForTest(), { table: 'public.order' }), limit))
  const counts = await Promise.all(
    limiters.map((limiter, index) => countAllowed(limiter, index % 2 ? keys : [...keys].reverse())),
  )
  expect(counts.reduce((sum, count) => sum + count)).toBe(200)
  expect(limiters.filter((limiter) => limiter.stats().storeDown)).toEqual([])
})

it('keeps many batches in order on two connections, and leaves no state on them', async () => {
  const pool = poolForTest({ options: '-c default_transaction_isolation=serializable' })
  const limiter = limiterOn(storeOn(pool), { rate: SLOW, capacity: 10 })
  const decisions = await Promise.all(times(2000, (index) => limiter.take(String(index % 100))))
  expect(decisions.findIndex(({ allowed }, index) => allowed !== index < 1000)).toBe(-1)
  await waitUntil(() => expect(pool.idleCount).toBe(pool.totalCount), WAIT_OPTIONS)
  expect(pool.totalCount).toBeLessThanOrEqual(2)
  const { rows } = await pool.query(
    `SELECT name FROM pg_settings WHERE source = 'session' AND setting <> 'serializable'
      UNION SELECT name FROM pg_prepared_statements`,
  )
  expect(rows).toEqual([])
})

it('keeps any key as data', async () => {
  const keys = ["'; DROP TABLE x; --", '"}', '\\', 'a\0', 'a', '\ud800', '\ud801', '🙂', 'x'.repeat(20_000)]
  const limiter = limiterOn(storeOn(poolForTest()), { rate: SLOW })
  expect([await countAllowed(limiter, keys), await countAllowed(limiter, keys)]).toEqual([keys.length, 0])
})

it('deletes expired rows from a migrated table, and no others', async () => {
  const pool = poolForTest()
  await pool.query(`${postgresSchema('swept')}
    INSERT INTO swept SELECT md5(n::text)::uuid, '', (n % 2) * 9e15 FROM generate_series(1, 2400) n`)
  const limiter = limiterOn(storeOn(pool, { table: 'swept' }), { rate: SLOW })
  await waitUntil(async () => {
    await Promise.all(times(250, (index) => limiter.peek(String(index))))
    expect((await pool.query('SELECT count(*)::int FROM swept')).rows).toEqual([{ count: 1200 }])
  }, WAIT_OPTIONS)
})

it.each([
  "state = '2' || substr(state, 2)",
  "state = 'it''s not ours,' || chr(10)",
  "state = 'late'",
  "state = state || ','",
])('leaves a row with %s alone, until it is reset', async (change) => {
  const pool = poolForTest()
  const limiter = limiterOn(storeOn(pool, { table: 'foreign' }), { rate: SLOW, capacity: 5 })
  const errors = []
  limiter.on('storeError', (error) => errors.push(error))
  await limiter.take('k')
  await pool.query(`UPDATE "foreign" SET ${change}`)
  expect([await countAllowed(limiter, ['k']), errors.length]).toEqual([0, 1])
  const others = times(8, () => randomUUID())
  expect(await countAllowed(limiter, ['k', ...others])).toBe(8)
  await limiter.reset('k')
  expect(await limiter.take('k')).toMatchObject({ allowed: true, remaining: 4 })
})

it('charges once, with no outage, when the event loop is blocked while a batch is out', async () => {
  const pool = poolForTest()
  const limits = ['a', 'b'].map((name) => ({ name, rate: SLOW, capacity: 5 }))
  const limiter = limiterOn(storeOn(pool, { timeout: '1s' }), { limits })
  await limiter.take('k')
  await waitUntil(() => expect(pool.idleCount).toBe(pool.totalCount), WAIT_OPTIONS)
  pool.once('acquire', () => setImmediate(block, 1200))
  expect(await limiter.take('k')).toMatchObject({ allowed: true, remaining: 3 })
})

describe('a lone decision', () => {
  const newLimit = (capacity) => ({ name: randomUUID(), rate: SLOW, capacity })

  /** Runs `before` ahead of each query. */
  function spiedPool(before) {
    return poolForTest().on('connect', (client) => {
      const query = client.query.bind(client)
      client.query = async (sql) => (await before(sql), query(sql))
    })
  }

  it('takes one round trip, whoever charged the key last', async () => {
    const limit = newLimit(5)
    const other = limiterOn(storeOn(poolForTest()), limit)
    const queries = []
    const limiter = limiterOn(
      storeOn(spiedPool((sql) => sql.includes('SKIP LOCKED') || queries.push(sql))),
      limit,
    )
    await limiter.take('first')
    queries.length = 0
    for (const each of [limiter, limiter, other, limiter]) await each.take('k')
    expect(queries).toHaveLength(3)
  })

  it('sees what another store has done since', async () => {
    const limit = newLimit(10)
    const limiter = limiterOn(storeOn(poolForTest()), limit)
    const other = limiterOn(storeOn(poolForTest()), limit)
    const left = []
    for (const each of [other, limiter, limiter, other, limiter]) left.push((await each.take('k')).remaining)
    await other.reset('k')
    expect([...left, (await limiter.take('k')).remaining]).toEqual([9, 8, 7, 6, 5, 9])
  })

  it.each(['read\\ committed', 'repeatable\\ read', 'serializable'])(
    'is exact among racing stores, under %s',
    async (level) => {
      const limit = newLimit(100)
      const options = `-c default_transaction_isolation=${level}`
      const limiters = times(4, () => limiterOn(storeOn(poolForTest({ options })), limit))
      let allowed = 0
      const errors = []
      await Promise.all(
        limiters.map(async (limiter) => {
          limiter.on('storeError', (error) => errors.push(error))
          for (let count = 0; count < 40; count++) if ((await limiter.take('k')).allowed) allowed++
        }),
      )
      expect([allowed, errors]).toEqual([100, []])
    },
  )

  it('changes nothing if it arrives after the timeout', async () => {
    const limit = newLimit(5)
    const exact = limiterOn(storeOn(poolForTest()), limit)
    await exact.take('k')
    const pool = spiedPool((sql) => /'\{[0-9a-f]{32}\}'/.test(sql) && sleep(450))
    const limiter = limiterOn(storeOn(pool, { timeout: 300 }), limit)
    limiter.on('storeError', () => {})
    expect((await limiter.take('k')).allowed).toBe(false)
    await waitUntil(() => expect(limiter.stats().storeDown).toBe(false), WAIT_OPTIONS)
    await waitUntil(() => expect(pool.idleCount).toBe(pool.totalCount), WAIT_OPTIONS)
    expect((await exact.peek('k')).remaining).toBe(4)
  })
})

it.each([16, 3000])(
  'has returned its lease once it is closed after %i takes, so the pool may end',
  async (count) => {
    const limit = { name: randomUUID(), rate: SLOW, capacity: 100_000 }
    const pool = openPool()
    const store = storeOn(pool, { lease: true })
    const limiter = limiterOn(store, limit)
    await countAllowed(limiter, Array(16).fill('k'))
    for (let taken = 16; taken < count; taken++) await limiter.take('k')
    await limiter.close()
    await pool.end()
    expect((await limiterOn(storeOn(poolForTest()), limit).peek('k')).remaining).toBe(100_000 - count)
  },
)

it('works for a role that may only read and write a migrated table', async () => {
  await poolForTest().query(`${postgresSchema('granted')}
    CREATE ROLE app LOGIN; GRANT SELECT, INSERT, UPDATE, DELETE ON granted TO app`)
  const limiter = limiterOn(storeOn(poolForTest({ user: 'app' }), { table: 'granted' }), { rate: SLOW })
  expect([await countAllowed(limiter, ['a']), await countAllowed(limiter, ['a', 'b'])]).toEqual([1, 1])
})

it('warns when the role may not delete expired rows', async () => {
  const warnings = captureWarnings()
  await poolForTest().query(`${postgresSchema('kept')}
    CREATE ROLE keeper LOGIN; GRANT SELECT, INSERT, UPDATE ON kept TO keeper`)
  const limiter = limiterOn(storeOn(poolForTest({ user: 'keeper' }), { table: 'kept' }), { rate: SLOW })
  expect(await countAllowed(limiter, ['a'])).toBe(1)
  const warning = { code: 'SPILLWAY_STORE_UNAVAILABLE', message: expect.stringContaining('Grant DELETE') }
  await waitUntil(() => expect(warnings()).toEqual([warning]), WAIT_OPTIONS)
})

it.each([
  { pool: 'postgres://user:secret@127.0.0.1' },
  { pool: new pg.Client() },
  { table: 'a"; --' },
  { table: 'a.b.c' },
  { table: null },
  { timeout: 0 },
])('rejects bad options (%#)', (options) => {
  const create = () => postgresStore({ pool: new pg.Pool(), ...options })
  expect(create).toThrow(Object.keys(options)[0])
  expect(create).not.toThrow('secret')
})

it('takes a burst on an event loop that is busy at every turn for no outage', async () => {
  const limiter = limiterOn(storeOn(poolForTest(), { timeout: '2s' }), { rate: SLOW })
  await limiter.take('first')
  const busy = setInterval(() => block(200), 1)
  onTestFinished(() => clearInterval(busy))
  expect(await countAllowed(limiter, times(1000, String))).toBe(1000)
})
