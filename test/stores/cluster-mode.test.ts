// A plain client on a server that has slots.
import { beforeEach, describe, expect, it, vi } from 'vitest'
import { startClusterOfOne, startRedis } from '../support/redis/servers.js'
import { connect, LIBRARIES, SETUPS } from './clients.js'
import {
  countAllowed,
  itConforms,
  limiterOn,
  SLOW,
  strictStore,
  times,
  useClient,
  useServer,
} from './fixtures.js'

const server = useServer(startClusterOfOne)
const api = { name: 'api', rate: SLOW, capacity: 10 }

beforeEach(() => server.command('FLUSHALL'))

describe.each(SETUPS)('%s', (_, library, options) => {
  const client = useClient(() => library.single(server, options))

  it('names a bucket alike whether a store starts with one key or with many', async () => {
    const [lone, busy] = times(2, () => limiterOn(strictStore(client()), api))
    expect(
      await countAllowed(
        lone,
        times(4, () => 'k0'),
      ),
    ).toBe(4)
    expect(
      await countAllowed(
        busy,
        times(90, (index) => `k${index % 3}`),
      ),
    ).toBe(6 + 10 + 10)
    expect(await server.command('KEYS', '*k0')).toEqual([`${options.keyPrefix ?? ''}spillway:{u0}api/api:k0`])
  })
})

describe.each(LIBRARIES)('$name', (library) => {
  const client = useClient(() => library.single(server))
  itConforms(() => strictStore(client()))

  it('returns from an outage', async () => {
    const limiter = limiterOn(strictStore(client()), api)
    limiter.on('storeError', () => {})
    await limiter.take('k', 4)
    await server.command('CONFIG', 'SET', 'maxmemory', 1)
    await limiter.take('k').finally(() => server.command('CONFIG', 'SET', 'maxmemory', 0))
    expect(limiter.stats().storeDown).toBe(true)
    await vi.waitUntil(() => !limiter.stats().storeDown, { timeout: 20_000 })
    expect((await limiter.peek('k')).remaining).toBe(6)
  })
})

describe('a bucket that was stored without a hash tag', () => {
  const plain = useServer(startRedis)
  const plainClient = useClient(() => connect(plain))
  const client = useClient(() => connect(server))

  it('is carried on, and can be reset', async () => {
    const key = 'spillway:api/api:k'
    await limiterOn(strictStore(plainClient()), api).take('k', 7)
    await client().set(key, await plainClient().getBuffer(key))

    const limiter = limiterOn(strictStore(client()), api)
    expect(await countAllowed(limiter, ['other', ...times(5, () => 'k')])).toBe(1 + 3)
    expect((await limiter.peek('k')).remaining).toBe(0)
    await limiter.reset('k')
    expect((await limiter.peek('k')).remaining).toBe(10)
  })

  it("keeps its name under the prefix's own tag", async () => {
    await limiterOn(strictStore(client(), { prefix: '{limits}:' }), api).take('k')
    expect(await server.command('KEYS', '*')).toEqual(['{limits}:api/api:k'])
  })
})
