import { setTimeout as sleep } from 'node:timers/promises'
import { Redis as Redis5 } from 'ioredis5'
import { describe, expect, it, onTestFinished } from 'vitest'
import {
  admitted,
  fileRedis,
  ioredis,
  keysOf,
  libraries,
  limiterOn,
  LONG_TIMEOUT,
  recovery,
  remaining,
  takeAll,
  underLoad,
  WAIT_OPTIONS,
  watchCalls,
} from './fixtures.js'
import { relayTo } from '../support/relay.js'
import { waitUntil } from '../support/wait.js'

const port = fileRedis()

/** `limiter` reaches Redis through the relay. `peer` shares its buckets, and has a sound connection. */
async function throughRelay(library, storeOptions) {
  const relay = await relayTo(port())
  const limiter = limiterOn(await library.connect(relay.port), { timeout: LONG_TIMEOUT, ...storeOptions })
  const peer = limiterOn(await ioredis.connect(port()), { timeout: LONG_TIMEOUT }, { name: limiter.name })
  await limiter.peek('alice')
  return { relay, limiter, peer }
}

describe.each(libraries)('$name, cut off after Redis has run a command,', (library) => {
  it.each([
    ['refund', 1],
    ['reset', 5],
  ])('creates no tokens by a %s', async (method, givenBack) => {
    const { relay, limiter, peer } = await throughRelay(library)
    await peer.take('alice', 5)
    relay.losesReplies = true
    const pending = Promise.allSettled([limiter[method]('alice')])
    await waitUntil(() => expect(relay.lostReplies).toBe(1), WAIT_OPTIONS)
    expect(await peer.take('alice', givenBack)).toMatchObject({ allowed: true, remaining: 0 })
    relay.cut()
    await pending
    await recovery(limiter)
    expect(await remaining(limiter, 'alice')).toBe(0)
  })

  it('answers a take, and charges it at most twice', async () => {
    const { relay, limiter } = await throughRelay(library)
    relay.losesReplies = true
    const pending = limiter.take('alice')
    await waitUntil(() => expect(relay.lostReplies).toBe(1), WAIT_OPTIONS)
    relay.cut()
    expect(await pending).toMatchObject({ allowed: true })
    await recovery(limiter)
    expect(await remaining(limiter, 'alice')).toBe(3)
  })

  it('answers under load, and returns by itself', async () => {
    const { relay, limiter, peer } = await throughRelay(library, { timeout: 200 })
    await underLoad(limiter, async () => {
      relay.losesReplies = true
      await waitUntil(() => expect(limiter.stats().storeDown).toBe(true), WAIT_OPTIONS)
      relay.cut()
      await recovery(limiter)
    })
    expect(await admitted(limiter, 'alice', 3)).toBe(3)
    expect(await admitted(peer, 'alice', 9)).toBe(2)
  })
})

it('still returns by itself when the client has dropped many commands without settling them', async () => {
  const relay = await relayTo(port())
  const client = new Redis5({ host: '127.0.0.1', port: relay.port, autoResendUnfulfilledCommands: false })
  onTestFinished(() => client.disconnect())
  await client.on('error', () => {}).ping()
  const limiter = limiterOn(client, { timeout: 100 })
  const calls = watchCalls(client, ioredis)
  for (let outages = 0; outages < 5; outages++) {
    relay.losesReplies = true
    await takeAll(limiter, keysOf(1024))
    await sleep(50)
    relay.cut()
    await recovery(limiter)
  }
  expect(calls.pending).toBeGreaterThan(30)
  expect(await admitted(limiter, 'alice', 9)).toBe(5)
})
