// Where the store keeps its table and runs its script, under each set of privileges, paths and poolers.
import { randomUUID } from 'node:crypto'
import { postgresSchema, postgresStore } from '@spillway/postgres'
import { describe, expect, it, onTestFinished } from 'vitest'
import { startPgBouncer } from '../support/postgres/pgbouncer.js'
import { filePostgres, poolOn } from '../support/postgres/pools.js'
import { countAllowed, limiterOn, SLOW, times } from './fixtures.js'

const server = filePostgres()

/** A database with a table that a migration made, unless `table` is null, and a role that may only use that. */
async function newDatabase({ table = 'spillway_buckets', setUp = '' } = {}) {
  const name = `db_${randomUUID().slice(0, 8)}`
  await poolOn(server()).query(`CREATE DATABASE ${name}`)
  const owner = { connection: { ...server().connection, database: name } }
  const admin = poolOn(owner)
  const sql = async (text) => (await admin.query(text.replaceAll('$app', name).replaceAll('$db', name))).rows
  await sql(`CREATE ROLE $app LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC; ${setUp}`)
  if (table) await sql(`${postgresSchema(table)} GRANT SELECT, INSERT, UPDATE, DELETE ON ${table} TO $app`)
  return { owner, app: { connection: { ...owner.connection, user: name } }, sql }
}

function limiterOnPool(pool, options) {
  const store = postgresStore({ pool, timeout: '20s', onError: 'deny', ...options })
  return limiterOn(store, { name: 'api', rate: SLOW, capacity: 5 })
}

/** Each limiter makes eight takes, one at a time, and none may meet an error. */
async function allowedAmong(limiters) {
  const errors = []
  let allowed = 0
  await Promise.all(
    limiters.map(async (limiter) => {
      limiter.on('storeError', (error) => errors.push(error.cause))
      for (let count = 0; count < 8; count++) if ((await limiter.take('k')).allowed) allowed++
    }),
  )
  expect(errors).toEqual([])
  return allowed
}

const FUNCTIONS = `SELECT DISTINCT substring(pronamespace::regnamespace::text, '^[^0-9]*') AS schema
  FROM pg_proc WHERE proname LIKE 'spillway%'`
const TABLES = "SELECT schemaname AS schema FROM pg_tables WHERE tablename = 'spillway_buckets'"

describe.each([
  ['may create a function', 'GRANT CREATE ON SCHEMA public TO $app', [{ schema: 'public' }]],
  ['may only use the table', '', [{ schema: 'pg_temp_' }]],
  ['may not even create temporary objects', 'REVOKE TEMPORARY ON DATABASE $db FROM PUBLIC', []],
])('a role that %s', (_, setUp, functions) => {
  it('shares a limit exactly', async () => {
    const { app, sql } = await newDatabase({ setUp })
    expect(await allowedAmong(times(3, () => limiterOnPool(poolOn(app))))).toBe(5)
    expect(await sql(FUNCTIONS)).toEqual(functions)
  })

  it.each([
    ['keeps sessions', []],
    ['discards each session', ['server_reset_query_always = 1']],
  ])('does so behind a PgBouncer that %s', async (_, settings) => {
    const { app } = await newDatabase({ setUp })
    const bouncer = await startPgBouncer(app.connection, settings)
    onTestFinished(() => bouncer.stop())
    const other = poolOn(bouncer)
    await Promise.all(times(5, () => other.query('SELECT pg_sleep(0.02)')))
    expect(await allowedAmong(times(3, () => limiterOnPool(poolOn(bouncer))))).toBe(5)
  })
})

it("uses the function that the table's owner has made", async () => {
  const { owner, app, sql } = await newDatabase()
  expect(await allowedAmong([limiterOnPool(poolOn(owner))])).toBe(5)
  expect(await allowedAmong([limiterOnPool(poolOn(app))])).toBe(0)
  expect(await sql(FUNCTIONS)).toEqual([{ schema: 'public' }])
})

it("runs neither a function of its own name nor an operator that is another role's", async () => {
  const { owner, sql } = await newDatabase({ setUp: 'GRANT CREATE ON SCHEMA public TO $app' })
  await limiterOnPool(poolOn(owner)).peek('k')
  const [{ name, parameters }] =
    await sql(`SELECT proname AS name, pg_get_function_arguments(oid) AS parameters
    FROM pg_proc WHERE proname LIKE 'spillway%'`)
  const raise = "LANGUAGE plpgsql AS 'BEGIN RAISE division_by_zero; END'"
  await sql(`DROP FUNCTION ${name}; SET LOCAL ROLE $app;
    CREATE FUNCTION ${name}(${parameters}) ${raise};
    CREATE FUNCTION other(float8, int) RETURNS bool ${raise};
    CREATE OPERATOR > (LEFTARG = float8, RIGHTARG = int, FUNCTION = other)`)
  expect(await allowedAmong([limiterOnPool(poolOn(owner))])).toBe(5)
})

it('makes its table and function again when they are dropped', async () => {
  const { owner, sql } = await newDatabase()
  const limiter = limiterOnPool(poolOn(owner))
  await limiter.take('k')
  await sql('DROP TABLE spillway_buckets')
  expect(await limiter.take('k')).toMatchObject({ allowed: true, remaining: 4 })
  await sql('DROP SCHEMA public CASCADE; CREATE SCHEMA public')
  expect(await allowedAmong([limiter])).toBe(5)
})

it('finds rows by the primary key, though the table was tiny when it was analysed', async () => {
  const { owner, sql } = await newDatabase()
  await sql('VACUUM ANALYZE spillway_buckets')
  const pool = poolOn(owner, { max: 1 })
  const limiter = limiterOnPool(pool)
  const scans = async (column) =>
    Number((await sql(`SELECT ${column} AS count FROM pg_stat_user_tables`))[0].count)
  await expect.poll(() => scans('seq_scan'), { timeout: 15_000 }).toBeGreaterThan(0)
  const before = await scans('seq_scan')
  for (const keys of times(20, (index) => times(index + 1, String))) await countAllowed(limiter, keys)
  await limiter.reset('0')
  // A session reports its counts when it ends.
  ;(await pool.connect()).release(true)
  await expect.poll(() => scans('n_tup_del'), { timeout: 15_000 }).toBeGreaterThan(0)
  expect(await scans('seq_scan')).toBe(before)
})

describe('where the app sets search_path', () => {
  const TENANTS = ['a', 'b', 'c']
  const setUp = TENANTS.map((tenant) => `CREATE SCHEMA ${tenant} AUTHORIZATION $app;`).join('')
  const tenantPool = (role, tenant) =>
    poolOn(role).on('connect', (client) => client.query(`SET search_path = ${tenant}`).catch(() => {}))
  const tenantLimiters = (role) => TENANTS.map((tenant) => limiterOnPool(tenantPool(role, tenant)))

  it('makes one table, on the default path', async () => {
    const { owner, sql } = await newDatabase({ table: null, setUp })
    expect(await allowedAmong(tenantLimiters(owner))).toBe(5)
    expect(await sql(TABLES)).toEqual([{ schema: 'public' }])
  })

  it('shares one table where the role may not create it there', async () => {
    const { app } = await newDatabase({ table: null, setUp })
    expect(await allowedAmong(tenantLimiters(app))).toBe(5)
  })

  it('finds a table that was made under such a path, from any connection', async () => {
    const { owner, sql } = await newDatabase({ table: 'b.spillway_buckets', setUp })
    expect(await allowedAmong([limiterOnPool(poolOn(owner)), ...tenantLimiters(owner)])).toBe(5)
    expect(await sql(TABLES)).toEqual([{ schema: 'b' }])
  })

  it("leaves another app's table alone if each is configured with a path of its own", async () => {
    const { owner } = await newDatabase({ table: null, setUp })
    for (const schema of TENANTS)
      expect(
        await allowedAmong([limiterOnPool(poolOn(owner, { options: `-c search_path=${schema}` }))]),
      ).toBe(5)
  })
})
