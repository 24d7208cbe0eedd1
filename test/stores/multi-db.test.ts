import { redisStore } from '@spillway/redis'
import {
  createMultiDbClient,
  createMultiDbClientPool,
  createMultiDbCluster,
  createMultiDbSentinel,
} from 'redis'
import { expect, it, onTestFinished, vi } from 'vitest'
import { startClusterOfOne, startRedis, startSentinel } from '../support/redis/servers.js'
import { countAllowed, limiterOn, SLOW, strictStore, times } from './fixtures.js'

async function startServer(start) {
  const server = await start()
  onTestFinished(() => server.stop())
  return server
}

async function connectClient({ client }) {
  onTestFinished(() => client.destroy())
  return client.on('error', () => {}).connect()
}

it.each([
  ['client', createMultiDbClient, startRedis, ({ url }) => ({ url })],
  ['pool', createMultiDbClientPool, startRedis, ({ url }) => ({ url })],
  ['cluster', createMultiDbCluster, startClusterOfOne, ({ url }) => ({ rootNodes: [{ url }] })],
  [
    'Sentinel',
    createMultiDbSentinel,
    startSentinel,
    ({ name, port }) => ({ name, sentinelRootNodes: [{ host: '127.0.0.1', port }] }),
  ],
])('admits exactly the limit through a multi-database %s', async (_kind, createClient, start, getOptions) => {
  const options = getOptions(await startServer(start))
  const client = await connectClient(createClient({ databases: [{ options }] }))
  const limiter = limiterOn(strictStore(client), { rate: SLOW, capacity: 5 })
  expect(
    await countAllowed(
      limiter,
      times(40, (index) => `key-${index % 4}`),
    ),
  ).toBe(20)
})

it('follows a failover to the next database', async () => {
  const servers = [await startServer(startRedis), await startServer(startRedis)]
  const databases = servers.map(({ url }, index) => ({ options: { url }, weight: 1 - index / 2 }))
  const client = await connectClient(
    createMultiDbClient({ databases, healthCheck: { interval: 200, timeout: 150 } }),
  )
  const limiter = limiterOn(redisStore({ client, onError: 'deny' }), { rate: SLOW, capacity: 5 })
  const waitUntilAllowed = (key) =>
    vi.waitUntil(async () => (await limiter.take(key)).allowed, { timeout: 20_000 })
  await waitUntilAllowed('before')
  await servers[0].kill()
  await waitUntilAllowed('after')
  expect(await servers[1].command('KEYS', '*:after')).toHaveLength(1)
})

it('rejects the { client, controller } pair with a coded error', () => {
  const pair = createMultiDbClient({ databases: [{ options: { url: 'redis://127.0.0.1' } }] })
  expect(() => redisStore({ client: pair })).toThrow(
    expect.objectContaining({
      code: 'SPILLWAY_INVALID_OPTION',
      message: expect.stringContaining('client property'),
    }),
  )
})
