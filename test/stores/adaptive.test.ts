import { randomUUID } from 'node:crypto'
import { memoryStore } from '@spillway/core'
import { describe, expect, it, vi } from 'vitest'
import * as faults from '../faults/fixtures.js'
import { waitUntil } from '../support/wait.js'
import { countAllowed, limiterOn, SLOW, strictStore, times } from './fixtures.js'

const { ioredis, nodeRedis, remaining, WAIT_OPTIONS } = faults
const port = faults.fileRedis()
const ban = { after: 3, within: '1h', for: '7 days' }
const TEN = { rate: SLOW, capacity: 10 }
const admitted = (limiter, count, subject = 'a') => countAllowed(limiter, Array(count).fill(subject))
const onRedis = async (library) => strictStore(await library.connect(port()))
const isBanned = async (limiter) => (await limiter.take('a')).limits[0].banned === true

describe.each([
  ['memory', () => memoryStore()],
  ['ioredis', () => onRedis(ioredis)],
  ['node-redis', () => onRedis(nodeRedis)],
])('on %s', (_, createStore) => {
  const create = async (options) => limiterOn(await createStore(), { ...TEN, ...options })

  it('a scale keeps the fill in proportion, and settling uses the scale that was charged', async () => {
    let scale = 1
    const limiter = await create({ scale: () => scale })
    const decision = await limiter.take('a', 4)
    scale = 0.5
    expect(await remaining(limiter, 'a')).toBe(3)
    await decision.settle(2)
    expect(await admitted(limiter, 10)).toBe(4)
    scale = 0
    expect(await limiter.take('b')).toMatchObject({ allowed: false, retryAfterMs: Infinity })
  })

  it('a reserve serves a high priority after a low one was refused', async () => {
    const limiter = await create({ key: 'global', reserve: 0.3, priority: (subject) => subject })
    expect([await admitted(limiter, 20, 0), await admitted(limiter, 20, 1)]).toEqual([7, 3])
  })

  it.each([0, 3, 4, 7])('only the first settling counts, at %i', async (cost) => {
    const limiter = await create()
    await limiter.take('a', 2)
    const decision = await limiter.take('a', 4)
    await Promise.all([decision.settle(cost), decision.settle(0), decision.settle(9)])
    expect(await remaining(limiter, 'a')).toBe(8 - cost)
  })

  it('settling a refused, peeked or skipped decision does nothing', async () => {
    const limiter = await create({ skip: (subject) => subject === 'staff' })
    await limiter.take('a', 6)
    for (const decision of [await limiter.take('a', 6), await limiter.peek('a'), await limiter.take('staff')])
      await decision.settle(0)
    expect(await remaining(limiter, 'a')).toBe(4)
  })

  it('a burst of refusals bans one key once, and a reset lifts the ban and the count', async () => {
    const limiter = await create({ ban })
    const onBan = vi.fn()
    limiter.on('ban', onBan)
    expect(await admitted(limiter, 30)).toBe(10)
    expect([await isBanned(limiter), await admitted(limiter, 1, 'b')]).toEqual([true, 1])
    expect(onBan).toHaveBeenCalledExactlyOnceWith(expect.objectContaining({ key: 'a' }), 'a')
    await limiter.reset('a')
    expect(await admitted(limiter, 11)).toBe(10)
    expect([await isBanned(limiter), await isBanned(limiter)]).toEqual([false, true])
  })

  it('a refund does not lift a ban', async () => {
    const limiter = await create({ ban })
    const decision = await limiter.take('a', 10)
    await admitted(limiter, 3)
    await decision.settle(0)
    expect(await isBanned(limiter)).toBe(true)
  })
})

it('two limiters on one Redis add up their refusals, remembered ones too, and either lifts the ban', async () => {
  const options = { ...TEN, name: randomUUID(), ban: { ...ban, after: 6 } }
  const [a, b] = [limiterOn(await onRedis(ioredis), options), limiterOn(await onRedis(nodeRedis), options)]
  await a.take('a', 10)
  const banned = []
  for (const limiter of [a, b, a, b, a, b]) banned.push(await isBanned(limiter))
  expect(banned).toEqual([...times(5, () => false), true])
  await waitUntil(async () => expect(await isBanned(a)).toBe(true), WAIT_OPTIONS)
  await a.reset('a')
  expect((await a.take('a')).allowed).toBe(true)
  await waitUntil(async () => expect((await b.take('a')).allowed).toBe(true), WAIT_OPTIONS)
})

it('a late refund, a debt and a ban leave no key without an expiry', async () => {
  const client = await ioredis.connect(port())
  const limiter = limiterOn(strictStore(client), { ...TEN, ban })
  const [refunded, indebted] = [await limiter.take('a'), await limiter.take('b')]
  await client.flushall()
  await Promise.all([refunded.settle(0), indebted.settle(50)])
  expect([await admitted(limiter, 14), await admitted(limiter, 1, 'b')]).toEqual([10, 0])
  const keys = await client.keys('*')
  expect(keys).not.toEqual([])
  for (const key of keys) expect(await client.pttl(key)).toBeGreaterThan(0)
})

describe('in an outage', () => {
  /** Starts connected. `fail()` begins the outage, and `recover()` ends it. */
  async function breakable(storeOptions, options) {
    const client = await ioredis.connect(port())
    const limiter = faults.limiterOn(client, { timeout: '1s', ...storeOptions }, { ...TEN, ...options })
    return {
      limiter,
      fail: () => new Promise((resolve) => client.once('end', resolve).disconnect()),
      recover: () => client.connect().then(() => faults.recovery(limiter)),
    }
  }

  it.each([
    ['local', 3, 0],
    ['allow', 5, 5],
    ['deny', 0, 3],
  ])(
    "under '%s', settling resolves and creates no tokens on either side",
    async (onError, stillAdmitted, left) => {
      const { limiter, fail, recover } = await breakable({ onError })
      const [over, under] = [await limiter.take('a', 4), await limiter.take('a', 1)]
      await fail()
      const during = await limiter.take('a', 10)
      await Promise.all([over.settle(0), under.settle(3)])
      expect(await admitted(limiter, 5)).toBe(stillAdmitted)
      await recover()
      await Promise.all([during.settle(0), over.settle(0)])
      expect(await remaining(limiter, 'a')).toBe(left)
      expect(limiter.events).toEqual(['storeError', 'storeRecovered'])
    },
  )

  it('settling corrects the local share in proportion', async () => {
    const { limiter, fail } = await breakable({ localShare: 0.5 })
    await fail()
    await (await limiter.take('a', 4)).settle(2)
    expect(await admitted(limiter, 10)).toBe(3)
  })

  it('charges on the server, and gives nothing back, in settling what an outage admitted', async () => {
    const { limiter, fail, recover } = await breakable({ localShare: 0.5 })
    await fail()
    const [over, under] = [await limiter.take('a', 3), await limiter.take('a', 1)]
    await recover()
    await Promise.all([over.settle(1), under.settle(2)])
    expect(await remaining(limiter, 'a')).toBe(5)
  })

  it("'local' bans by itself after the full count, and a reset that rejects changes nothing", async () => {
    const { limiter, fail } = await breakable({ localShare: 0.5 }, { ban })
    await fail()
    expect(await admitted(limiter, 6)).toBe(5)
    expect([await isBanned(limiter), await isBanned(limiter)]).toEqual([false, true])
    await expect(limiter.reset('a')).rejects.toMatchObject(faults.UNAVAILABLE)
    expect(await isBanned(limiter)).toBe(true)
  })

  it.each(['allow', 'deny'])("'%s' bans nobody, and an earlier ban outlasts it", async (onError) => {
    const { limiter, fail, recover } = await breakable({ onError }, { ban })
    await admitted(limiter, 13)
    await fail()
    expect(await admitted(limiter, 20, 'b')).toBe(onError === 'allow' ? 20 : 0)
    await recover()
    expect([await isBanned(limiter), await admitted(limiter, 1, 'b')]).toEqual([true, 1])
  })
})
