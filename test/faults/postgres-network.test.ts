// PostgreSQL at a distance, and connections that are cold, refused or silent.
import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { postgresStore } from '@spillway/postgres'
import { describe, expect, it, onTestFinished } from 'vitest'
import { filePostgres, poolOn } from '../support/postgres/pools.js'
import { relayTo } from '../support/relay.js'
import { times } from '../stores/fixtures.js'
import { admitted, countAllowed, LONG_TIMEOUT, recovery, remaining, WAIT_OPTIONS } from './fixtures.js'
import { waitUntil } from '../support/wait.js'

const server = filePostgres()

function limiterOn(pool, limit, storeOptions) {
  const limiter = createLimiter({ ...limit, store: postgresStore({ pool, ...storeOptions }) })
  const errors = []
  limiter.on('storeError', (error) => void errors.push(error.cause))
  onTestFinished(() => limiter.close())
  return { ...limiter, errors }
}

const newLimit = (capacity) => ({ name: randomUUID(), rate: '1/day', capacity })
const nearLimiter = (limit) => limiterOn(poolOn(server()), limit, { timeout: LONG_TIMEOUT })

async function poolAway(roundTripMs, options) {
  const relay = await relayTo(server().port, { roundTripMs })
  return { relay, pool: poolOn(server(), { port: relay.port, ...options }) }
}

/** Starts a take every `everyMs`, without waiting for the last. */
async function allowedAtPace(limiter, count, everyMs) {
  const decisions = []
  while (decisions.push(limiter.take('k')) < count) await sleep(everyMs)
  return countAllowed(await Promise.all(decisions))
}

describe('a pool that has to connect', () => {
  it('is no outage, when it is cold or has closed its idle connections', async () => {
    const limit = newLimit(5)
    await admitted(nearLimiter(limit), 'spent', 5)
    // Opening takes longer than the timeout, as with TLS and a password far away.
    const { pool } = await poolAway(20, { idleTimeoutMillis: 50, onConnect: () => sleep(1200) })
    const limiter = limiterOn(pool, limit, { timeout: '1s' })
    expect(await admitted(limiter, 'spent', 10)).toBe(0)
    await waitUntil(() => expect(pool.totalCount).toBe(0), WAIT_OPTIONS)
    expect([await admitted(limiter, 'new', 10), limiter.errors]).toEqual([5, []])
  })

  it('is an outage as soon as the connection is refused', async () => {
    const { relay, pool } = await poolAway(0)
    relay.stop()
    const limiter = limiterOn(pool, newLimit(5), { timeout: '1min' })
    await limiter.take('k')
    expect(limiter.errors).toMatchObject([{ code: 'ECONNREFUSED' }])
  })
})

it('is exact 100 ms away, from a cold start on the default timeout', async () => {
  const limit = newLimit(60)
  const limiters = await Promise.all(times(2, async () => limiterOn((await poolAway(100)).pool, limit)))
  const counts = await Promise.all(limiters.map((limiter) => allowedAtPace(limiter, 150, 10)))
  expect([counts[0] + counts[1], limiters.flatMap(({ errors }) => errors)]).toEqual([60, []])
})

it('holds twenty distant stores on one key to the ceiling', async () => {
  const limit = { name: randomUUID(), rate: '50/s' }
  const pools = await Promise.all(times(20, () => poolAway(4)))
  const limiters = pools.map(({ pool }) => limiterOn(pool, limit, { timeout: '2s' }))
  await Promise.all(limiters.map((limiter) => limiter.peek('k')))
  const start = performance.now()
  const counts = await Promise.all(limiters.map((limiter) => allowedAtPace(limiter, 12, 80)))
  const allowed = counts.reduce((sum, count) => sum + count)
  expect(limiters.flatMap(({ errors }) => errors)).toEqual([])
  expect(allowed).toBeGreaterThan(50)
  expect(allowed).toBeLessThanOrEqual(50 + (performance.now() - start) / 20)
})

it('goes on while another process is frozen in the middle of its batches', async () => {
  const { relay } = await poolAway(4)
  const connection = JSON.stringify({ ...server().connection, port: relay.port })
  const child = fork(join(import.meta.dirname, 'postgres-member.js'), [connection], { execArgv: [] })
  onTestFinished(() => child.kill('SIGKILL'))
  await once(child, 'message')
  const limit = { name: 'fleet', rate: '1/day', capacity: 1e8 }
  child.send({ limit, keys: ['a', 'b'], count: 1e6, inFlight: 16 })
  const limiter = limiterOn(poolOn(server()), limit, { timeout: '5s' })
  for (let freezes = 0; freezes < 10; freezes++) {
    const left = await remaining(limiter, 'a')
    await waitUntil(async () => expect(await remaining(limiter, 'a')).toBeLessThan(left), WAIT_OPTIONS)
    child.kill('SIGSTOP')
    await sleep(15)
    await limiter.take('a')
    child.kill('SIGCONT')
  }
  expect(limiter.errors).toEqual([])
})

it('comes back when all the connections of a full pool have fallen silent', { timeout: 30_000 }, async () => {
  const limit = newLimit(5)
  const { relay, pool } = await poolAway(0, { idleTimeoutMillis: 0 })
  await Promise.all(times(10, () => pool.query('SELECT 1')))
  const limiter = limiterOn(pool, limit)
  await limiter.take('k')
  relay.silence()
  await limiter.take('k')
  expect(limiter.stats().storeDown).toBe(true)
  // At the full patience for each connection, this would give up first.
  await recovery(limiter)
  await waitUntil(async () => expect(await remaining(nearLimiter(limit), 'k')).toBe(3), WAIT_OPTIONS)
  relay.cut()
})

it.each([
  ['was held up', (relay) => relay.stall(), (relay) => relay.resume()],
  ['was lost', (relay) => (relay.losesReplies = true), (relay) => relay.cut()],
])('charges what an outage admitted, after an answer that %s', async (_, begin, end) => {
  const limit = newLimit(50)
  const { relay, pool } = await poolAway(0)
  const limiter = limiterOn(pool, limit)
  await limiter.take('k', 10)
  begin(relay)
  await limiter.take('other')
  expect([limiter.stats().storeDown, await admitted(limiter, 'k', 20)]).toEqual([true, 20])
  end(relay)
  await recovery(limiter)
  expect(await remaining(limiter, 'k')).toBe(20)
})
