// The driver's contract, without core between.
import { randomUUID } from 'node:crypto'
import { expect, it, vi } from 'vitest'
import { createBucketConfig } from '../../packages/core/src/algorithms/bucket-config.js'
import { PostgresDriver } from '../../packages/postgres/src/driver.js'
import { filePostgres, poolOn } from '../support/postgres/pools.js'
import { relayTo } from '../support/relay.js'
import { times } from './fixtures.js'

const server = filePostgres()
const rule = createBucketConfig({ tokens: 1, per: 1e11 }, 1000)
const PROBE = { lane: 0, buckets: [], steps: [], onceId: 'probe' }

const driverOn = (pool) => new PostgresDriver(pool, { name: 'buckets' }, 10_000)
const soon = () => (Date.now() + 20_000) * 1000
const tokensSpent = ({ buckets }) => buckets?.map(({ spent }) => Math.round(spent / rule.unit))

function takeOf(keys, onceId) {
  const bucketRequests = [{ costSpec: { rule, cost: rule.unit, requiredUnits: rule.unit, shadow: false } }]
  const steps = keys.map((_, position) => ({
    operation: { kind: 'take', bucketRequests },
    positions: [position],
    times: 1,
  }))
  return { lane: 0, buckets: keys.map((key) => ({ keyspace: 'limit', key })), steps, onceId }
}

it('runs a batch with an id once, and answers each repeat alike, late or racing', async () => {
  const [one, other] = times(2, () => driverOn(poolOn(server())))
  const keys = times(300, () => randomUUID())
  await one.run(takeOf(keys), soon())
  const batch = takeOf(keys, randomUUID())
  const results = await Promise.all([one, other, one, one].map((driver) => driver.run(batch, soon())))
  results.push(await other.run(batch, 0))
  expect(results).toEqual(times(5, () => results[0]))
  expect(tokensSpent(results[0])).toEqual(times(300, () => 1))
  expect(tokensSpent(await one.run(takeOf(keys), soon()))).toEqual(times(300, () => 2))
})

it('drops only the late among batches that share a statement, and remembers no id for them', async () => {
  const driver = driverOn(poolOn(server()))
  const batch = takeOf([randomUUID()])
  const once = { ...batch, onceId: randomUUID() }
  const runs = [batch, batch, once, batch, once].map((each, index) =>
    driver.run(each, index === 2 ? 0 : soon()),
  )
  expect((await Promise.all(runs)).map(tokensSpent)).toEqual([[0], [1], undefined, [2], [3]])
})

it('merges the batches that wait, and answers them in order', async () => {
  const relay = await relayTo(server().port, { roundTripMs: 5 })
  const driver = driverOn(poolOn(server(), { port: relay.port }))
  const hot = randomUUID()
  const answers = []
  const batches = times(400, () => takeOf([hot, ...times(10, () => randomUUID())]))
  await Promise.all(batches.map((batch) => driver.run(batch, soon()).then((result) => answers.push(result))))
  expect(answers.map((answer) => tokensSpent(answer)[0])).toEqual(times(400, (index) => index))
  expect(new Set(answers.map(({ now }) => now)).size).toBe(4)
})

it('lets other buckets pass a batch that waits for a row, but no probe', async () => {
  const pool = poolOn(server())
  const driver = driverOn(pool)
  const locked = takeOf([randomUUID()])
  await driver.run(locked, soon())
  const holder = await poolOn(server()).connect()
  await holder.query('BEGIN; SELECT FROM buckets FOR UPDATE')
  const answered = []
  const run = (name, batch) => driver.run(batch, soon()).then(() => answered.push(name))
  const runs = [run('locked', locked)]
  await run('other', takeOf([randomUUID()]))
  runs.push(run('probe', PROBE))
  await vi.waitFor(() => expect(pool.idleCount).toBe(1), { timeout: 15_000 })
  await holder.query('SELECT pg_sleep(0.1); COMMIT').finally(() => holder.release())
  await Promise.all(runs)
  expect(answered).toEqual(['other', 'locked', 'probe'])
})

it('fails a probe where the server cannot write', async () => {
  expect(await driverOn(poolOn(server())).run(PROBE, soon())).toMatchObject({ buckets: [] })
  const readOnly = poolOn(server(), { options: '-c default_transaction_read_only=on' })
  await expect(driverOn(readOnly).run(PROBE, soon())).rejects.toThrow('read-only')
})

it('goes on with one connection where the server allows no second', async () => {
  await driverOn(poolOn(server())).run(PROBE, soon())
  await poolOn(server()).query('CREATE ROLE one LOGIN CONNECTION LIMIT 1; GRANT ALL ON buckets TO one')
  const relay = await relayTo(server().port, { roundTripMs: 5 })
  const driver = driverOn(poolOn(server(), { user: 'one', port: relay.port }))
  await driver.run(PROBE, soon())
  for (let round = 0; round < 10; round++) {
    const results = await Promise.all(times(3, () => driver.run(takeOf([randomUUID()]), soon())))
    expect(results.map(tokensSpent)).toEqual([[0], [0], [0]])
  }
})
