import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, it } from 'vitest'
import { captureWarnings } from '../support/warnings.js'
import {
  admitted,
  DEADLINE_MS,
  ioredis,
  keysOf,
  libraries,
  limiterOn,
  nodeRedis,
  ownRedis,
  LONG_TIMEOUT,
  recovery,
  remaining,
  takeAll,
  UNAVAILABLE,
  underLoad,
  WAIT_OPTIONS,
  watchCalls,
} from './fixtures.js'
import { waitUntil } from '../support/wait.js'

/** Each breaks the server, and returns a function that mends it. */
const faults = {
  async 'is killed and restarted'(server) {
    await server.kill()
    return () => server.restart()
  },
  async freezes(server) {
    await server.freeze()
    return () => server.thaw()
  },
  async 'runs out of memory'(server) {
    const admin = await ioredis.connect(server.port)
    await admin.set('ballast', Buffer.alloc(4_000_000))
    await admin.config('SET', 'maxmemory', '3mb')
    return () => admin.config('SET', 'maxmemory', '0')
  },
  async 'is demoted to a replica'(server) {
    const [admin, primary] = await Promise.all([ioredis.connect(server.port), ownRedis()])
    await admin.replicaof('127.0.0.1', primary.port)
    return () => admin.replicaof('NO', 'ONE')
  },
}

describe.each(libraries)('$name', (library) => {
  it.each(Object.keys(faults))('answers under load while Redis %s, and returns by itself', async (fault) => {
    const server = await ownRedis()
    const client = await library.connect(server.port)
    const calls = watchCalls(client, library)
    const limiter = limiterOn(client)
    const peer = limiterOn(client, { timeout: LONG_TIMEOUT }, { name: limiter.name })

    await underLoad(limiter, async () => {
      const mend = await faults[fault](server)
      await waitUntil(() => expect(limiter.stats().storeDown).toBe(true), WAIT_OPTIONS)
      const eventsSoFar = [...limiter.events]
      expect(await admitted(limiter, 'alice', 20)).toBe(5)
      await expect(limiter.peek('alice')).rejects.toMatchObject(UNAVAILABLE)
      await expect(limiter.reset('bob')).rejects.toMatchObject(UNAVAILABLE)
      await sleep(DEADLINE_MS * 1.5)
      expect(limiter.events).toEqual(eventsSoFar)
      await mend()
      await recovery(limiter)
    })

    await recovery(limiter)
    expect(limiter.events.slice(-2)).toEqual(['storeError', 'storeRecovered'])
    expect(limiter.errors.at(-1)).toMatchObject({ ...UNAVAILABLE, cause: expect.any(Error) })
    expect(calls.mostPending).toBeLessThan(40)
    expect(await admitted(limiter, 'alice', 3)).toBe(0)
    expect(await admitted(limiter, 'bob', 3)).toBe(3)
    expect([await admitted(peer, 'alice', 20), await admitted(peer, 'bob', 20)]).toEqual([0, 2])
  })

  it.each([
    ['that has been in use', ['first']],
    ['that has never had an answer', []],
  ])('charges nobody for a batch that arrives late, on a store %s', async (_case, earlier) => {
    const server = await ownRedis()
    const client = await library.connect(server.port)
    const calls = watchCalls(client, library)
    const limiter = limiterOn(client, { onError: 'allow' })
    await takeAll(limiter, earlier)
    await server.freeze()
    expect(await admitted(limiter, 'alice', 20)).toBe(20)
    await sleep(DEADLINE_MS * 1.5)
    await server.thaw()
    await recovery(limiter)
    await waitUntil(() => expect(calls.pending).toBe(0), WAIT_OPTIONS)
    expect(await remaining(limiter, 'alice')).toBe(5)
  })

  it('charges once after the scripts are flushed', async () => {
    const { port } = await ownRedis()
    const limiter = limiterOn(await library.connect(port), { timeout: LONG_TIMEOUT }, { capacity: 3 })
    await limiter.take('alice')
    await (await ioredis.connect(port)).script('FLUSH')
    expect(await admitted(limiter, 'alice', 3)).toBe(2)
    expect(limiter.events).toEqual([])
  })

  it('starts before Redis does, and survives listeners that fail', async () => {
    const warnings = captureWarnings()
    const server = await ownRedis()
    await server.kill()
    const client = library.unconnected(server.port)
    const limiter = limiterOn(client, { onError: 'allow' })
    for (const event of ['storeError', 'storeRecovered'])
      limiter.on(event, () => Promise.reject(new Error('Oops')))
    expect(await admitted(limiter, 'early', 20)).toBe(20)
    await server.restart()
    if (library === nodeRedis) await client.connect()
    await recovery(limiter)
    expect(await admitted(limiter, 'alice', 20)).toBe(5)
    expect(limiter.events).toEqual(['storeError', 'storeRecovered'])
    expect(warnings()).toMatchObject([{ code: 'SPILLWAY_LISTENER_FAILED' }])
  })
})

it('turns away what exceeds the backlog, and answers all the rest exactly', async () => {
  const { port } = await ownRedis()
  const limiter = limiterOn(await ioredis.connect(port), { timeout: LONG_TIMEOUT, onError: 'allow' })
  const decisions = await takeAll(limiter, Array(100_010).fill('alice'))
  expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(5)
  expect(decisions.findIndex(({ limits }) => limits.length === 0)).toBe(100_000)
  expect(decisions.at(-1)).toMatchObject({ allowed: false, retryAfterMs: 1000 })
  expect(limiter.errors).toMatchObject([UNAVAILABLE])
  expect(await takeAll(limiter, keysOf(1))).toMatchObject([{ allowed: true, remaining: 4 }])
})
