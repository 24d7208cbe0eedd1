// The limiters on Redis, all through ioredis. None regains a token or forgets a key during a run, so every
// allowed decision is a write. `take` resolves with the tokens left: a negative number is a refusal.
import { once } from 'node:events'
import { Cluster, Redis } from 'ioredis'
import { generousLimit } from './apps.js'

const hour = 3_600_000
const pipelined = ', auto-pipelined'

export const peers = ['rate-limit-redis', 'rate-limiter-flexible', '@fastify/rate-limit']
export const leasing = 'spillway, leasing'
export const blockingPeer = 'rate-limiter-flexible, blocking in memory'

export const bothWays = (name) => [name, name + pipelined]
export const libraryOf = (name) => name.replace(pipelined, '')
export const redisContenders = ['spillway', ...peers.flatMap(bothWays)]

/** Several ports are a cluster. */
export async function connect(ports, name = '') {
  const nodes = ports.map((port) => ({ host: '127.0.0.1', port }))
  const options = { enableAutoPipelining: name.endsWith(pipelined) }
  const client = nodes.length > 1 ? new Cluster(nodes, options) : new Redis({ ...nodes[0], ...options })
  await once(client, 'ready')
  return client
}

/** Ends the contender at an outage, where the figures would be those of the outage policy. */
export async function spillwayOptions(client, prefix, lease = false) {
  const { redisStore } = await import('@spillway/redis')
  process.on('warning', (warning) => {
    if (warning.code === 'SPILLWAY_STORE_UNAVAILABLE') throw warning
  })
  return { name: 'api', store: redisStore({ client, prefix, onError: 'deny', lease }) }
}

export const spillwaySizes = (capacity) => ({ rate: { tokens: 1, per: hour }, capacity })

export async function rateLimitRedisStore(client, prefix) {
  const { RedisStore } = await import('rate-limit-redis')
  if (!client.isCluster)
    return new RedisStore({ prefix, sendCommand: (...command) => client.call(...command) })
  const onEveryNode = async (command) =>
    (await Promise.all(client.nodes('master').map((node) => node.call(...command))))[0]
  return new RedisStore({
    prefix,
    sendCommandCluster: ({ command }) =>
      command[0] === 'SCRIPT' ? onEveryNode(command) : client.evalsha(...command.slice(1)),
  })
}

/** For each library, a function that returns the options which put its middleware on Redis. */
export const createStoreOptions = {
  spillway: async (client, prefix) => ({
    ...(await spillwayOptions(client, prefix)),
    ...spillwaySizes(generousLimit),
  }),
  'express-rate-limit': async (client, prefix) => ({ store: await rateLimitRedisStore(client, prefix) }),
  'koa-ratelimit': (db, namespace) => ({ driver: 'redis', db, namespace }),
  '@fastify/rate-limit': (redis, nameSpace) => ({ redis, nameSpace }),
}

async function spillway(client, prefix, options, lease) {
  const { createLimiter } = await import('@spillway/core')
  const limiter = createLimiter({ ...(await spillwayOptions(client, prefix, lease)), ...options })
  const tokensLeft = ({ allowed, remaining }) => (allowed ? remaining : -1)
  return (subject) => limiter.take(subject).then(tokensLeft)
}

async function flexible(storeClient, keyPrefix, points, options) {
  const { RateLimiterRedis } = await import('rate-limiter-flexible')
  const limiter = new RateLimiterRedis({ storeClient, keyPrefix, points, duration: hour / 1000, ...options })
  const allowed = ({ remainingPoints }) => remainingPoints
  const refused = (reason) => (reason instanceof Error ? Promise.reject(reason) : -1)
  return (key) => limiter.consume(key).then(allowed, refused)
}

const libraries = {
  spillway: (client, prefix, limit) => spillway(client, prefix, spillwaySizes(limit)),

  [leasing]: (client, prefix, limit) => spillway(client, prefix, spillwaySizes(limit), true),

  async 'rate-limit-redis'(client, prefix, limit) {
    const store = await rateLimitRedisStore(client, prefix)
    await store.init({ windowMs: hour })
    const tokensLeft = ({ totalHits }) => limit - totalHits
    return (key) => store.increment(key).then(tokensLeft)
  },

  'rate-limiter-flexible': flexible,

  [blockingPeer]: (client, prefix, limit) =>
    flexible(client, prefix, limit, { inMemoryBlockOnConsumed: limit }),

  async '@fastify/rate-limit'(client, prefix, limit) {
    const { default: RedisStore } = await import('@fastify/rate-limit/store/RedisStore.js')
    const store = new RedisStore(false, false, client, prefix)
    return (key) =>
      new Promise((resolve, reject) =>
        store.incr(
          key,
          (error, result) => (error ? reject(error) : resolve(limit - result.current)),
          hour,
          limit,
        ),
      )
  },
}

/** Returns `take(key)`. Without a `prefix`, the library's own applies. */
export const oneLimit = ({ name, client, prefix, limit }) => libraries[libraryOf(name)](client, prefix, limit)

/**
 * Returns `take(subject)`, with a limit on each of the subject's `fields`. Spillway checks them together. A peer
 * is stacked, one after the other, as its middleware would be.
 */
export async function severalLimits({ name, client, prefix, limit, fields, shardBy }) {
  if (name === 'spillway') {
    const limits = fields.map((field) => ({
      name: field,
      key: (subject) => subject[field],
      ...spillwaySizes(limit),
    }))
    return spillway(client, prefix, { limits, shardBy })
  }
  const takes = await Promise.all(
    fields.map((field) => oneLimit({ name, client, prefix: prefix + field, limit })),
  )
  return async (subject) => {
    let least = Infinity
    for (let index = 0; index < fields.length; index++)
      least = Math.min(least, await takes[index](subject[fields[index]]))
    return least
  }
}
