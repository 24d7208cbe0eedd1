import { describe, expect, it } from 'vitest'
import { fileRedis, ioredis, libraries, limiterOn, LONG_TIMEOUT, takeAll, UNAVAILABLE } from './fixtures.js'

const port = fileRedis()

const spoilers = {
  text: (admin, key) => admin.set(key, 'two\nlines'),
  'empty text': (admin, key) => admin.set(key, ''),
  'a hash': (admin, key) => admin.multi().del(key).hset(key, 'tokens', 5).exec(),
  'another format version': async (admin, key) => admin.set(key, (await admin.getBuffer(key)).fill(99, 0, 1)),
}

describe.each(libraries)('$name', (library) => {
  it.each(Object.keys(spoilers))('%s under one key fails only that key, until it is reset', async (kind) => {
    const admin = await ioredis.connect(port())
    const limiter = limiterOn(await library.connect(port()), { onError: 'deny', timeout: LONG_TIMEOUT })
    await limiter.take('bad')
    const [key] = await admin.keys(`*${limiter.name}*`)
    await spoilers[kind](admin, key)
    const spoiled = await admin.dumpBuffer(key)

    const denied = { allowed: false, limits: [] }
    const decisions = await takeAll(limiter, ['good', 'bad', 'bad', 'good'])
    expect(decisions).toMatchObject([{ remaining: 4 }, denied, denied, { remaining: 3 }])
    await limiter.refund('bad')
    await expect(limiter.peek('bad')).rejects.toMatchObject(UNAVAILABLE)
    expect(await admin.dumpBuffer(key)).toEqual(spoiled)
    expect(limiter.errors).toMatchObject([UNAVAILABLE])
    expect(limiter.stats().storeDown).toBe(false)

    await limiter.reset('bad')
    expect(await limiter.take('bad')).toMatchObject({ allowed: true, remaining: 4 })
  })
})

it('names the limit with the foreign value, and charges no other limit on the server', async () => {
  const client = await ioredis.connect(port())
  const limits = ['first', 'second'].map((name) => ({ name, rate: '5/day' }))
  const limiter = limiterOn(client, { timeout: LONG_TIMEOUT }, { limits })
  await limiter.take('alice')
  const [key] = await client.keys(`*${limiter.name}/second*`)
  await spoilers.text(client, key)
  await limiter.take('alice')
  expect(limiter.errors[0].message).toContain('/second')
  await limiter.reset('alice', { limit: 'second' })
  expect((await limiter.peek('alice')).limits).toMatchObject([{ remaining: 4 }, { remaining: 5 }])
})
