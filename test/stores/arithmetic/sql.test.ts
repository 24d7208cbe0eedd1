import { postgresSchema } from '@spillway/postgres'
import pg from 'pg'
import { afterAll, beforeAll, expect, it } from 'vitest'
import { createFunction, createStoredRoutine } from '../../../packages/postgres/src/routines.js'
import { getBucketId } from '../../../packages/postgres/src/row.js'
import { quoteText } from '../../../packages/postgres/src/sql.js'
import { createCall, decodeReply, encodeCalls } from '../../../packages/postgres/src/wire.js'
import { filePostgres } from '../../support/postgres/pools.js'
import { expectSameArithmetic } from './mirror.js'
import { describeRuleChanges } from './rule-changes.js'

const server = filePostgres()

const SERVER_CLOCK = quoteText("round(date_part('epoch', clock_timestamp()) * 1e6)").slice(2, -1)
const TEST_CLOCK = quoteText("current_setting('test.now')::float8").slice(2, -1)

let pool

beforeAll(async () => {
  pool = new pg.Pool({ ...server().connection, options: '-c synchronous_commit=off' })
  const definition = createFunction('decide', 'public.buckets').replace(SERVER_CLOCK, TEST_CLOCK)
  await pool.query(postgresSchema('buckets') + definition)
})
afterAll(() => pool.end())

async function run(batch, now) {
  const query = async (sql) => (await pool.query(`SET test.now = ${now}; ${sql}`)).map(({ rows }) => rows)
  const call = createCall({ buckets: batch.buckets, steps: batch.steps }, now)
  return decodeReply(await createStoredRoutine('decide')({ query }, encodeCalls([call], 0)))[0]
}

async function expectExpiries(expiries) {
  const { rows } = await pool.query("SELECT encode(uuid_send(id), 'hex') AS id, expires_at FROM buckets")
  expect(new Map(rows.map((row) => [row.id, Number(row.expires_at)]))).toEqual(
    new Map(expiries.map(([name, due]) => [getBucketId(name), due])),
  )
}

it('gives the same answers, buckets and expiries in SQL as in TypeScript', { timeout: 120_000 }, async () => {
  await expectSameArithmetic({ clear: () => pool.query('DELETE FROM buckets'), run, expectExpiries }, 800)
})

describeRuleChanges(run, 16)
