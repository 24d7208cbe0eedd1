import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { createLimiter, type Decision } from '@spillway/core'
import { storeConformance } from '@spillway/core/testing'
import { type RedisClient, redisStore } from '@spillway/redis'
import { Cluster, Redis } from 'ioredis'
import type * as ioredis5 from 'ioredis5'
import type * as iovalkey from 'iovalkey'
import type * as redis from 'redis'
import type * as redis5 from 'redis5'

export function build() {
  const client = new Redis(Number(process.env.REDIS_PORT), '127.0.0.1')
  // Under 'deny', only Redis can allow the first request.
  const store = redisStore({ client, timeout: '30s', onError: 'deny' })
  const limiter = createLimiter({ name: randomUUID(), rate: '1/h', store })
  return createServer(async (_request, response) => {
    response.writeHead((await limiter.take('everyone')).allowed ? 200 : 429).end()
  }).on('close', () => client.disconnect())
}

export const ioredisClients = (five: typeof ioredis5, valkey: typeof iovalkey): RedisClient[] => [
  new Redis({ keyPrefix: 'app:' }),
  new Cluster([]),
  new five.Redis(),
  new five.Cluster([]),
  new valkey.Redis(),
  new valkey.Cluster([]),
]

export const nodeRedisClients = (six: typeof redis, five: typeof redis5) => [
  redisStore({ client: six.createClient() }),
  redisStore({ client: six.createClient().withTypeMapping({ [six.RESP_TYPES.BLOB_STRING]: Buffer }) }),
  redisStore({ client: six.createCluster({ rootNodes: [] }) }),
  redisStore({ client: six.createSentinel({ name: 'primary', sentinelRootNodes: [] }) }),
  redisStore({ client: five.createClient() }),
  redisStore({ client: five.createCluster({ rootNodes: [] }) }),
  redisStore({ client: five.createSentinel({ name: 'primary', sentinelRootNodes: [] }) }),
]

export function promisesOnRedis(client: Redis): [Promise<Decision>[], Promise<void>] {
  const limiter = createLimiter({ name: 'api', store: redisStore({ client }) })
  // @ts-expect-error The decision has to be awaited.
  void limiter.take('alice').allowed
  return [[limiter.take('alice'), limiter.peek('alice'), limiter.refund('alice')], limiter.reset('alice')]
}

export const checks = (client: Redis) => storeConformance(() => redisStore({ client }))

// @ts-expect-error A URL is no client.
export const misconfigured = () => redisStore({ client: 'redis://127.0.0.1' })

// @ts-expect-error Nor is the promise of one.
export const unawaited = (client: Promise<Redis>) => redisStore({ client })
