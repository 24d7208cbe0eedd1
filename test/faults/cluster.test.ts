import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import { startCluster } from '../support/redis/servers.js'
import {
  countAllowed,
  ioredis,
  keysOf,
  libraries,
  limiterOn,
  LONG_TIMEOUT,
  recovery,
  takeAll,
  underLoad,
} from './fixtures.js'

let cluster
beforeAll(async () => void (cluster = await startCluster()), 30_000)
afterAll(() => cluster.stop())

const keys = keysOf(200)
const remainders = (decisions) => new Set(decisions.map(({ remaining }) => remaining))

/** Moves one slot of the limiter's from the first node to the second, in two halves with a pause between. */
async function moveSlot({ name }) {
  const admins = await Promise.all(cluster.ports.map((port) => ioredis.connect(port)))
  const [source, target] = admins
  const [sourceId, targetId] = await Promise.all(admins.map((admin) => admin.cluster('MYID')))
  const [key] = await source.keys(`*${name}*`)
  const slot = await source.cluster('KEYSLOT', key)
  const migrate = (names) => source.migrate('127.0.0.1', cluster.ports[1], '', 0, 5000, 'KEYS', ...names)

  await target.cluster('SETSLOT', slot, 'IMPORTING', sourceId)
  await source.cluster('SETSLOT', slot, 'MIGRATING', targetId)
  await migrate([key])
  await sleep(100)
  await migrate(await source.cluster('GETKEYSINSLOT', slot, 10_000))
  for (const admin of [target, source, admins[2]]) await admin.cluster('SETSLOT', slot, 'NODE', targetId)
  expect(await target.exists(key)).toBe(1)
}

describe.each(libraries)('$name', (library) => {
  it('keeps every balance while a slot moves under load', async () => {
    const limiter = limiterOn(await library.connectCluster(cluster.ports), { timeout: 1000 })
    await takeAll(limiter, [...keys, ...keysOf(50, 'load')])
    await underLoad(limiter, () => moveSlot(limiter))
    await recovery(limiter)
    expect(remainders(await takeAll(limiter, keys))).toEqual(new Set([3]))
  })

  it('stays exact on the other nodes while one is down, and returns by itself', async () => {
    const client = await library.connectCluster(cluster.ports)
    const limiter = limiterOn(client, { onError: 'deny', timeout: 400 })
    await takeAll(limiterOn(client, { timeout: LONG_TIMEOUT }, { name: limiter.name }), keys)
    const node = cluster.nodes[2]
    const lostKeys = await (await ioredis.connect(node.port)).keys(`*${limiter.name}*`)

    await underLoad(limiter, async () => {
      await node.kill()
      const decisions = await takeAll(limiter, keys)
      expect(lostKeys.length).toBeGreaterThan(0)
      expect(countAllowed(decisions)).toBe(keys.length - lostKeys.length)
      expect(remainders(decisions.filter(({ allowed }) => allowed))).toEqual(new Set([3]))
      expect(limiter.stats().storeDown).toBe(true)
      await node.restart()
      await recovery(limiter)
    })
    expect(countAllowed(await takeAll(limiter, keys))).toBe(keys.length)
    expect(limiter.events).toEqual(['storeError', 'storeRecovered'])
  })
})
