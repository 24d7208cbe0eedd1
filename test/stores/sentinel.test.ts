import { expect, it, onTestFinished, vi } from 'vitest'
import { startSentinel } from '../support/redis/servers.js'
import { LIBRARIES } from './clients.js'
import { countAllowed, disconnect, limiterOn, SLOW, strictStore, times, useServer } from './fixtures.js'

const pair = useServer(startSentinel)

it.each(LIBRARIES)("leaves the app's own replies as they were, through $name", async ({ name, sentinel }) => {
  const client = await sentinel(pair)
  onTestFinished(() => disconnect(client))
  await client.set(name, 'text')
  expect((await limiterOn(strictStore(client)).take('k')).allowed).toBe(true)
  expect(await client.get(name)).toBe('text')
})

// One failover serves all the libraries, as it takes seconds.
it('limits exactly before and after a failover, through every client', { timeout: 90_000 }, async () => {
  const limiters = await Promise.all(
    LIBRARIES.map(async ({ name, sentinel }) => {
      const client = await sentinel(pair)
      onTestFinished(() => disconnect(client))
      await client.ping()
      const limiter = limiterOn(strictStore(client, { timeout: '1s' }), { name, rate: SLOW, capacity: 10 })
      limiter.on('storeError', () => {})
      return [name, limiter]
    }),
  )
  async function expectOfEach(read, expected) {
    const results = await Promise.all(
      limiters.map(async ([name, limiter]) => [name, await read(limiter, name)]),
    )
    expect(results).toEqual(limiters.map(([name]) => [name, expected]))
  }
  const take = (count) => (limiter) =>
    countAllowed(
      limiter,
      times(count, () => 'k'),
    )
  const remaining = (limiter) => limiter.peek('k').then((decision) => decision.remaining, String)

  await expectOfEach(take(4), 4)

  let isPromoted = false
  const failover = pair.failover().finally(() => (isPromoted = true))
  const whileFailingOver = async (limiter) => {
    await vi.waitUntil(async () => (await limiter.take('other')) && isPromoted, { timeout: 40_000 })
  }
  await Promise.all([failover, ...limiters.map(([, limiter]) => whileFailingOver(limiter))])

  await vi.waitFor(() => expectOfEach(remaining, 6), { timeout: 40_000 })
  await expectOfEach(take(10), 6)
  await expectOfEach((limiter) => limiter.stats().storeDown, false)
})
