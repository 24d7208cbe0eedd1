// The exceptions to the ceiling that come from the server: its clock steps, or it loses data.
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { storages } from '../release/storages.js'
import { limiterOn } from '../stores/fixtures.js'
import { redis, STRICT } from '../support/backends.js'
import * as library from '../support/library.js'
import { relayTo } from '../support/relay.js'
import { admitted, ownRedis, remaining, WAIT_OPTIONS } from './fixtures.js'
import { waitUntil } from '../support/wait.js'

const HOUR = 3600e6

describe.each(storages.filter(({ name }) => name !== 'Redis Cluster'))(
  "when $name's clock steps",
  (storage) => {
    let client
    beforeAll(async () => {
      const server = await storage.start()
      client = storage.connect(server.port)
      return async () => {
        await storage.disconnect(client)
        await server.stop()
      }
    }, 60_000)

    /** Moving the stored times one way is what moving the clock the other way does to a bucket. */
    async function drainedBefore(step, options) {
      const limiter = limiterOn(storage.store(library, client, STRICT), options)
      await limiter.take('alice', options.capacity)
      await storage.restore(client, await storage.dump(client), -step)
      return limiter
    }

    it.each([
      [3, 3],
      [100, 10],
    ])('forward by %i hours, a bucket of ten at one an hour gains %i', async (hours, gained) => {
      const limiter = await drainedBefore(hours * HOUR, { rate: '1/h', capacity: 10 })
      expect(await remaining(limiter, 'alice')).toBe(gained)
    })

    it('back, nothing is gained, and refill goes on from the new time', async () => {
      const slow = await drainedBefore(-5 * HOUR, { rate: '1/h', capacity: 10 })
      expect((await slow.peek('alice')).retryAfterMs / 3_600_000).toBeCloseTo(1, 1)

      const quick = await drainedBefore(-5 * HOUR, { rate: '10/s', capacity: 600 })
      await waitUntil(async () => expect((await quick.take('alice', 3)).allowed).toBe(true), WAIT_OPTIONS)
    })
  },
)

describe('Redis', () => {
  function limiterAt({ port }) {
    const client = redis.connect(port)
    onTestFinished(() => client.disconnect())
    return limiterOn(redis.store(library, client, STRICT), { name: 'api', rate: '1/day', capacity: 10 })
  }

  it('gives back what an evicted bucket lacked, once', async () => {
    const server = await ownRedis()
    await limiterAt(server).take('alice', 7)
    await server.command('CONFIG', 'SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', 1)
    await waitUntil(async () => expect(await server.command('DBSIZE')).toBe(0), WAIT_OPTIONS)
    await server.command('CONFIG', 'SET', 'maxmemory', 0)
    expect(await admitted(limiterAt(server), 'alice', 99)).toBe(10)
  })

  it('gives back in a failover only what had not been replicated', async () => {
    const [primary, replica] = await Promise.all([ownRedis(), ownRedis()])
    const relay = await relayTo(primary.port)
    const [before, after] = [primary, replica].map(limiterAt)
    await primary.command('CONFIG', 'SET', 'repl-diskless-sync-delay', 0)
    await replica.command('REPLICAOF', '127.0.0.1', relay.port)
    await before.take('alice', 4)
    await waitUntil(
      async () => expect(await replica.command('EXISTS', 'spillway:api/api:alice')).toBe(1),
      WAIT_OPTIONS,
    )
    relay.stall()
    await before.take('alice', 3)
    await replica.command('REPLICAOF', 'NO', 'ONE')
    expect(await admitted(after, 'alice', 99)).toBe(6)
  })
})
