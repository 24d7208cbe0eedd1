// A connection that stays open and carries nothing. Each test takes seconds, so it tries all its clients at once.
import { setTimeout as sleep } from 'node:timers/promises'
import { redisStore } from '@spillway/redis'
import { expect, it, onTestFinished, vi } from 'vitest'
import { startKeyRequiringProxy } from '../support/redis/key-requiring-proxy.js'
import { startCluster, startRedis } from '../support/redis/servers.js'
import { relayTo } from '../support/relay.js'
import { IOREDIS_LIKE, NODE_REDIS, owned } from './clients.js'
import { limiterOn, SLOW, useServer } from './fixtures.js'

const host = '127.0.0.1'
const server = useServer(startRedis)
const cluster = useServer(startCluster)

/** As in the manual, with shorter times. */
const NODE_REDIS_SETTINGS = {
  pingInterval: 500,
  socket: { socketTimeout: 2000, reconnectStrategy: () => 50 },
}
/** A silent connection would have been dropped by now. */
const PAST_THE_CHECK_MS = 4500

async function limiterThatHasTaken(client) {
  const limiter = limiterOn(redisStore({ client: owned(client), onError: 'deny' }), {
    rate: SLOW,
    capacity: 5,
  })
  const errors = []
  limiter.on('storeError', (error) => errors.push(error.message))
  await vi.waitUntil(async () => (await limiter.take('k')).allowed, { timeout: 20_000 })
  return { ...limiter, errors }
}

async function expectOutageAndReturn(limiter, during) {
  expect((await limiter.take('other')).allowed).toBe(false)
  await during?.()
  await vi.waitUntil(() => !limiter.stats().storeDown, { timeout: 25_000 })
  expect((await limiter.peek('k')).remaining).toBe(4)
}

it('is left for a new connection', async () => {
  async function onOneServer({ opening }, settings) {
    const relay = await relayTo(server.port)
    const limiter = await limiterThatHasTaken(opening.single(relay, settings))
    relay.silence()
    await expectOutageAndReturn(limiter)
    return limiter.errors.at(-1)
  }
  async function onCluster({ opening }) {
    const relays = await Promise.all(cluster.ports.map((port) => relayTo(port)))
    const entries = relays.map(({ port }, index) => [`${host}:${cluster.ports[index]}`, { host, port }])
    const limiter = await limiterThatHasTaken(opening.cluster(cluster, Object.fromEntries(entries)))
    await vi.waitFor(() => limiter.peek('other'), { timeout: 20_000 })
    for (const relay of relays) relay.silence()
    await expectOutageAndReturn(limiter)
    await vi.waitFor(() => limiter.peek('k'), { timeout: 20_000 })
  }
  const [nodeRedisErrors] = await Promise.all([
    Promise.all(NODE_REDIS.map((library) => onOneServer(library, NODE_REDIS_SETTINGS))),
    ...IOREDIS_LIKE.map((library) => onOneServer(library)),
    ...IOREDIS_LIKE.map((library) =>
      onOneServer(library, { commandTimeout: 500, enableAutoPipelining: true }),
    ),
    ...IOREDIS_LIKE.map(onCluster),
  ])
  for (const error of nodeRedisErrors) expect(error).toContain('socketTimeout')
})

it('is replaced on a server that rejects scripts without keys', async () => {
  const port = await startKeyRequiringProxy(server.port)
  await server.command('ACL', 'SETUSER', 'app', 'on', '>secret', '~app:spillway:*', '+@all')
  async function expectReplacement({ opening }) {
    const relay = await relayTo(port)
    const client = opening.single(relay, { username: 'app', password: 'secret', keyPrefix: 'app:' })
    const limiter = await limiterThatHasTaken(client)
    await expect(client.eval('return 1', 0)).rejects.toThrow('ERR')
    relay.silence()
    await expectOutageAndReturn(limiter)
  }
  await Promise.all(IOREDIS_LIKE.map(expectReplacement))
})

it("is not mistaken for the app's blocking command, nor for a server that stalls or pauses", async () => {
  async function keepsItsConnection({ opening }, disturb) {
    const own = await startRedis()
    onTestFinished(() => own.stop())
    const client = opening.single(own)
    const limiter = await limiterThatHasTaken(client)
    const id = await client.client('ID')
    const mend = await disturb(own, client)
    await expectOutageAndReturn(limiter, () => sleep(PAST_THE_CHECK_MS).then(mend))
    expect(await client.client('ID')).toBe(id)
  }
  function block(own, client) {
    const popped = client.blpop('jobs', 0)
    return async () => {
      await own.command('LPUSH', 'jobs', 'job')
      expect(await popped).toEqual(['jobs', 'job'])
    }
  }
  function freeze(own) {
    own.freeze()
    return () => own.thaw()
  }
  async function pauseWrites(own) {
    await own.command('CLIENT', 'PAUSE', 60_000, 'WRITE')
    return () => own.command('CLIENT', 'UNPAUSE')
  }
  await Promise.all(
    IOREDIS_LIKE.flatMap((library) =>
      [block, freeze, pauseWrites].map((how) => keepsItsConnection(library, how)),
    ),
  )
})
