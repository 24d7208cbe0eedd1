import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { postgresStore } from '@spillway/postgres'
import { describe, expect, it, onTestFinished } from 'vitest'
import { times } from '../support/client.js'
import { filePostgres, poolOn } from '../support/postgres/pools.js'
import {
  admitted,
  DEADLINE_MS,
  keysOf,
  LONG_TIMEOUT,
  recovery,
  remaining,
  takeAll,
  UNAVAILABLE,
  underLoad,
  WAIT_OPTIONS,
} from './fixtures.js'
import { waitUntil } from '../support/wait.js'

const server = filePostgres()
const newTable = () => `buckets_${randomUUID().slice(0, 8)}`

/** Five a day. Limiters on one table share their buckets. */
function limiterOn(pool, storeOptions) {
  const store = postgresStore({ pool, timeout: LONG_TIMEOUT, ...storeOptions })
  const limiter = createLimiter({ name: 'api', rate: '1/day', capacity: 5, store })
  const errors = []
  limiter.on('storeError', (error) => void errors.push(error))
  onTestFinished(() => limiter.close())
  return { ...limiter, errors }
}

/** The pool for a store, and how many connections the store holds or is waiting for. */
function watched(pool) {
  const use = { now: 0, most: 0 }
  const connect = async () => {
    use.most = Math.max(use.most, ++use.now)
    const client = await pool.connect().catch((error) => (use.now--, Promise.reject(error)))
    const { release } = client
    client.release = (error) => (use.now--, release(error))
    return client
  }
  async function query(...args) {
    use.most = Math.max(use.most, ++use.now)
    return pool.query(...args).finally(() => use.now--)
  }
  return { use, pool: Object.assign(Object.create(pool), { connect, query }) }
}

async function expectNoLeak(pool) {
  await waitUntil(
    () => expect([pool.waitingCount, pool.totalCount - pool.idleCount]).toEqual([0, 0]),
    WAIT_OPTIONS,
  )
  const { rows } = await pool.query("SELECT query FROM pg_stat_activity WHERE state LIKE 'idle in%'")
  expect(rows).toEqual([])
}

/** Each cuts the store off, and returns a function that mends it. */
const faults = {
  async 'PostgreSQL crashes and restarts'() {
    await server().kill()
    return () => server().restart()
  },
  async 'PostgreSQL freezes'() {
    server().freeze()
    return () => server().thaw()
  },
  async 'the application holds the whole pool'(pool) {
    const held = await Promise.all(Array.from({ length: pool.options.max }, () => pool.connect()))
    return () => held.forEach((client) => client.release())
  },
  async 'a migration locks the table'(_pool, table) {
    const migration = await poolOn(server()).connect()
    await migration.query(`BEGIN; LOCK TABLE ${table}`)
    return () => migration.query('COMMIT').finally(() => migration.release())
  },
}

describe('under load', () => {
  it.each(Object.keys(faults))('answers while %s, leaks nothing, and returns by itself', async (fault) => {
    const table = newTable()
    const pool = poolOn(server())
    const { use, pool: watchedPool } = watched(pool)
    const limiter = limiterOn(watchedPool, { table, timeout: DEADLINE_MS })
    const peer = limiterOn(poolOn(server()), { table })
    await peer.take('before', 2)
    // A store that is still connecting waits 3 s by design.
    await waitUntil(() => limiter.peek('before'), WAIT_OPTIONS)

    await underLoad(limiter, async () => {
      const mend = await faults[fault](pool, table)
      try {
        await waitUntil(() => expect(limiter.stats().storeDown).toBe(true), WAIT_OPTIONS)
        expect(await admitted(limiter, 'alice', 20)).toBe(5)
        await expect(limiter.peek('alice')).rejects.toMatchObject(UNAVAILABLE)
        await sleep(DEADLINE_MS * 3)
      } finally {
        await mend()
      }
      await recovery(limiter)
    })

    await recovery(limiter)
    expect(limiter.errors.at(-1)).toMatchObject({ ...UNAVAILABLE, cause: expect.any(Error) })
    expect(await remaining(peer, 'before')).toBe(3)
    await waitUntil(async () => expect(await remaining(peer, 'alice')).toBe(0), WAIT_OPTIONS)
    expect(await admitted(peer, 'bob', 3)).toBe(3)
    await waitUntil(async () => expect(await remaining(limiter, 'bob')).toBe(2), WAIT_OPTIONS)
    await limiter.close()
    await expectNoLeak(pool)
    expect(use.most).toBeOneOf([1, 2])
  })

  it("leaves the rest of the application's pool free", async () => {
    const pool = poolOn(server())
    const limiter = limiterOn(pool, { table: newTable() })
    await underLoad(limiter, () => takeAll(limiter, keysOf(3000)))
    expect(limiter.errors).toEqual([])
    expect(pool.totalCount).toBeOneOf([1, 2])
    await expectNoLeak(pool)
  })

  it('works on a pool of one connection', async () => {
    const limiter = limiterOn(poolOn(server(), { max: 1 }), { table: newTable(), onError: 'deny' })
    await underLoad(limiter, async () => expect(await admitted(limiter, 'alice', 20)).toBe(5))
    expect(limiter.errors).toEqual([])
  })
})

describe('several processes', () => {
  /** Starts a process for each job, sets them off together on a table that does not exist, and adds up. */
  async function race(jobs) {
    const member = join(import.meta.dirname, 'postgres-member.js')
    const fleet = jobs.map(() => fork(member, [JSON.stringify(server().connection)], { execArgv: [] }))
    onTestFinished(() => fleet.forEach((child) => child.kill()))
    async function nextMessage(child) {
      const ended = once(child, 'close').then(() => Promise.reject(new Error('A process ended early.')))
      return (await Promise.race([once(child, 'message'), ended]))[0]
    }
    const messages = () => Promise.all(fleet.map(nextMessage))
    const exits = Promise.all(fleet.map(async (child) => (await once(child, 'exit'))[0]))
    await messages()
    const table = newTable()
    fleet.forEach((child, index) => child.send({ table, keys: ['everybody'], inFlight: 16, ...jobs[index] }))
    const reports = await messages()
    expect(reports.flatMap(({ errors }) => errors)).toEqual([])
    expect(await exits).toEqual(times(jobs.length, 0))
    return reports.reduce((sum, { allowed }) => sum + allowed, 0)
  }

  it('create the table at once, and share it from the first request', async () => {
    expect(await race(times(8, { limit: { rate: '5/day' }, count: 3 }))).toBe(5)
  })

  it('admit exactly 1,000 when four race 20,000 requests', async () => {
    expect(await race(times(4, { limit: { rate: '1/day', capacity: 1000 }, count: 5000 }))).toBe(1000)
  })

  it('admit no more with leases, and lose little', async () => {
    const allowed = await race(
      times(4, { limit: { rate: '1/day', capacity: 1000 }, count: 5000, lease: true }),
    )
    expect(allowed).toBeLessThanOrEqual(1000)
    expect(allowed).toBeGreaterThanOrEqual(1000 - 4 * 32)
  })

  it('never deadlock when they meet limits and keys in opposite orders', async () => {
    const limits = ['a', 'b', 'c'].map((name) => ({ name, rate: '1/day', capacity: 20 }))
    const keys = keysOf(64)
    const forwards = { limit: { limits }, keys, count: 640 }
    const backwards = { limit: { limits: limits.toReversed() }, keys: keys.toReversed(), count: 640 }
    expect(await race([forwards, backwards, forwards, backwards])).toBe(64 * 20)
    // The server's own count also shows a deadlock that a retry has hidden.
    const { rows } = await poolOn(server()).query('SELECT sum(deadlocks)::int AS total FROM pg_stat_database')
    expect(rows).toEqual([{ total: 0 }])
  })
})
