// Redis evicts some of the three buckets of a period whose UTC and local names differ.
import { randomUUID } from 'node:crypto'
import { Redis } from 'ioredis'
import { beforeAll, describe, expect, it, vi } from 'vitest'
import { startRedis } from '../support/redis/servers.js'
import { limiterOn, strictStore, useClient, useServer } from './fixtures.js'

const server = useServer(startRedis)
const client = useClient(() => new Redis({ host: server.host, port: server.port }))
const NAME_SUFFIXES = { utc: '-10:k', local: '-11:k', baseline: '-11-east:k' }

// An absent bucket counts as evicted only on a server that has evicted a key.
beforeAll(async () => {
  await client().set('evictable', '1', 'EX', 3600)
  await client().config('SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', 1)
  await vi.waitUntil(async () => (await client().dbsize()) === 0, 10_000)
  await client().config('SET', 'maxmemory', 0)
})

describe.each(['the process that charged it', 'a new process'])(
  'a period that is read first by %s',
  (reader) => {
    it.each([
      'utc',
      'local',
      'baseline',
      'utc local',
      'utc baseline',
      'local baseline',
      'utc local baseline',
    ])('keeps its count after the eviction of: %s', async (buckets) => {
      const name = randomUUID()
      const options = { name, rate: '100/month', anchor: '2026-01-10T20:00Z', timeZone: 'Asia/Tokyo' }
      const [limiter, newLimiter] = [0, 1].map(() => limiterOn(strictStore(client()), options))
      limiter.on('storeError', () => {})
      await limiter.take('k', 40)
      for (const bucket of buckets.split(' '))
        expect(await client().del(await client().keys(`*${name}/=month-*${NAME_SUFFIXES[bucket]}`))).toBe(1)

      if (reader === 'a new process') await newLimiter.usage('k')
      await limiter.take('k', 10)
      for (const each of [limiter, newLimiter]) expect(await each.usage('k')).toMatchObject([{ used: 50 }])
    })
  },
)
