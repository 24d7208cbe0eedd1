import { setTimeout as sleep } from 'node:timers/promises'
import { expect, it } from 'vitest'
import { admitted, fileRedis, ioredis, limiterOn, LONG_TIMEOUT, watchCalls } from './fixtures.js'

const port = fileRedis()

/** A limiter that has just refused Alice a cost of 5, and another process's view of her bucket. */
async function afterRefusal(spent, options) {
  const client = await ioredis.connect(port())
  const limiter = limiterOn(client, { timeout: LONG_TIMEOUT }, options)
  const peer = limiterOn(await ioredis.connect(port()), { timeout: LONG_TIMEOUT }, { name: limiter.name })
  const [, refusal] = await Promise.all([limiter.take('alice', spent), limiter.take('alice', 5)])
  expect(refusal.allowed).toBe(false)
  return { limiter, peer, refusal, calls: watchCalls(client, ioredis) }
}

const ALLOWED = { allowed: true }

it('keeps a flood from the server, and still counts and describes each refusal', async () => {
  const { limiter, refusal, calls } = await afterRefusal(5)
  for (let count = 0; count < 2000; count++) await limiter.take('alice')
  const last = await limiter.take('alice', 5)
  expect(calls.made).toBeLessThan(20)
  expect(limiter.stats().refused).toBe(2002)
  expect(last).toMatchObject({ allowed: false, remaining: 0 })
  expect(last.retryAfterMs / refusal.retryAfterMs).toBeCloseTo(1, 3)
})

it('never refuses a cost that the bucket can afford, nor another key', async () => {
  const { limiter } = await afterRefusal(3)
  expect(await admitted(limiter, 'alice', 9)).toBe(2)
  expect(await limiter.take('bob', 5)).toMatchObject(ALLOWED)
})

it('never allows from memory', async () => {
  const { limiter, peer } = await afterRefusal(3)
  await peer.take('alice', 2)
  expect(await admitted(limiter, 'alice', 9)).toBe(0)
})

it('ends when the tokens are due', async () => {
  const { limiter, refusal } = await afterRefusal(5, { rate: '50/s' })
  await sleep(refusal.retryAfterMs + 2)
  expect(await limiter.take('alice', 5)).toMatchObject(ALLOWED)
})

it.each([
  ['refund', (limiter) => limiter.refund('alice')],
  ['reset', (limiter) => limiter.reset('alice')],
  ['update', (limiter) => limiter.update({ capacity: 6 })],
])('gives way to a local %s, even one that is not awaited', async (_name, change) => {
  const { limiter } = await afterRefusal(5)
  const [, decision] = await Promise.all([change(limiter), limiter.take('alice')])
  expect(decision).toMatchObject(ALLOWED)
})

it('learns nothing from a refusal that a refund has overtaken', async () => {
  const { limiter, peer } = await afterRefusal(5)
  await peer.take('bob', 5)
  const refusal = limiter.take('bob')
  await new Promise((resolve) => process.nextTick(resolve))
  const refund = limiter.refund('bob')
  expect(await refusal).toMatchObject({ allowed: false })
  expect(await limiter.take('bob')).toMatchObject(ALLOWED)
  await refund
})

it("shows another process's reset to peek at once, and to take within a second", async () => {
  const { limiter, peer } = await afterRefusal(5)
  expect(await admitted(limiter, 'bob', 6)).toBe(5)
  await Promise.all([peer.reset('alice'), peer.reset('bob')])
  expect(await limiter.peek('bob')).toMatchObject(ALLOWED)
  await sleep(1005)
  expect(await limiter.take('alice')).toMatchObject(ALLOWED)
})
