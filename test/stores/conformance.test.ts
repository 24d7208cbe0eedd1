import { memoryStore } from '@spillway/core'
import { storeConformance } from '@spillway/core/testing'
import { describe, expect, it } from 'vitest'
import { startRedis } from '../support/redis/servers.js'
import { SETUPS } from './clients.js'
import { countAllowed, itConforms, limiterOn, SLOW, strictStore, useClient, useServer } from './fixtures.js'

const server = useServer(startRedis)

describe('the memory store', () => {
  const store = memoryStore()
  itConforms(() => store)
})

it('fails a store whose limiters do not share their buckets', async () => {
  const racing = storeConformance(() => memoryStore()).find(({ name }) => name.includes('racing'))
  await expect(racing.run()).rejects.toMatchObject({ actual: 150, expected: 50 })
})

describe.each(SETUPS)('Redis through %s', (_, library, options) => {
  const client = useClient(() => library.single(server, options))
  itConforms(() => strictStore(client()))

  it("loads its script again when Redis has lost it, and keeps to the client's key prefix", async () => {
    await server.command('FLUSHALL')
    await server.command('SCRIPT', 'FLUSH')
    const limiter = limiterOn(strictStore(client()), { rate: SLOW, capacity: 2 })
    expect(await countAllowed(limiter, ['k', 'k', 'k'])).toBe(2)
    expect(await server.command('KEYS', `${options.keyPrefix ?? ''}spillway:*`)).toHaveLength(1)
  })
})
