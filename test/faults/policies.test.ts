import { createLimiter } from '@spillway/core'
import { redisStore } from '@spillway/redis'
import { describe, expect, it, onTestFinished } from 'vitest'
import { captureWarnings } from '../support/warnings.js'
import {
  admitted,
  countAllowed,
  DEADLINE_MS,
  fileRedis,
  keysOf,
  libraries,
  ownRedis,
  limiterOn,
  nodeRedis,
  recovery,
  remaining,
  takeAll,
  UNAVAILABLE,
} from './fixtures.js'

const port = fileRedis()

/** A client that has yet to connect, so its commands fail at once. */
const offline = () => nodeRedis.unconnected(port())

describe('in an outage', () => {
  it.each([
    ['allow', { allowed: true, remaining: Infinity, retryAfterMs: 0, limits: [] }],
    ['deny', { allowed: false, remaining: 0, retryAfterMs: 1000, limits: [] }],
    ['local', { allowed: true, remaining: 4, limits: [{ capacity: 5 }] }],
  ])("'%s' answers takes, while peek and reset reject", async (onError, decision) => {
    const limiter = limiterOn(offline(), { onError })
    expect(await limiter.take('alice')).toMatchObject(decision)
    await expect(limiter.peek('alice')).rejects.toMatchObject(UNAVAILABLE)
    await expect(limiter.reset('alice')).rejects.toMatchObject(UNAVAILABLE)
    expect(limiter.stats().storeDown).toBe(true)
    expect(limiter.events).toEqual(['storeError'])
  })

  it("'deny' refuses nothing for a shadow limit", async () => {
    expect(await admitted(limiterOn(offline(), { onError: 'deny' }, { shadow: true }), 'alice', 9)).toBe(9)
  })

  it.each([
    [1, 100],
    [0.25, 25],
    [0.1, 10],
    [0.001, 1],
  ])('a localShare of %d admits %i of 100', async (localShare, expected) => {
    const limiter = limiterOn(offline(), { localShare }, { capacity: 100 })
    expect(await admitted(limiter, 'alice', 200)).toBe(expected)
  })

  it('a waiter is served from the local share', async () => {
    const limiter = limiterOn(offline(), { localShare: 0.5 }, { rate: '40/s', capacity: 2 })
    const decisions = await Promise.all(keysOf(3).map(() => limiter.wait('alice', { maxWait: '10s' })))
    expect(countAllowed(decisions)).toBe(3)
  })
})

it('goes on from one outage to the next, and warns once for each if nobody listens', async () => {
  const warnings = captureWarnings()
  const client = offline()
  const store = redisStore({ client, timeout: '20s' })
  const limiter = createLimiter({ name: 'flapping', rate: '5/day', store })
  onTestFinished(() => limiter.close())
  expect(await admitted(limiter, 'alice', 3)).toBe(3)
  await client.connect()
  await recovery(limiter)
  expect(await remaining(limiter, 'alice')).toBe(2)
  client.destroy()
  expect(await admitted(limiter, 'alice', 9)).toBe(2)
  expect(warnings()).toMatchObject([UNAVAILABLE, UNAVAILABLE])
})

describe.each(libraries)('with $name, it is no outage', (library) => {
  const block = (ms = DEADLINE_MS * 3) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms)

  it.each([
    ['before the client has written', (work) => process.nextTick(work)],
    ['while the reply is on its way', (work) => process.nextTick(setImmediate, work)],
  ])('when the event loop is blocked %s', async (_case, schedule) => {
    const limiter = limiterOn(await library.connect(port()), { onError: 'deny' })
    await limiter.take('alice', 3)
    const pending = Promise.all([limiter.refund('alice'), limiter.take('bob')])
    schedule(block)
    await pending
    expect([await remaining(limiter, 'alice'), await remaining(limiter, 'bob')]).toEqual([3, 4])
    expect(limiter.events).toEqual([])
  })

  it('when every turn of the event loop is slow, and the script has to be loaded', async () => {
    const limiter = limiterOn(await library.connect((await ownRedis()).port), { onError: 'deny' })
    let turn = setImmediate(function slowTurn() {
      turn = setImmediate(slowTurn)
      block(DEADLINE_MS * 0.6)
    })
    const decision = await limiter.take('alice').finally(() => clearImmediate(turn))
    expect([decision.allowed, limiter.events]).toEqual([true, []])
  })

  it('when 40,000 keys arrive at once', async () => {
    const limiter = limiterOn(await library.connect(port()), { onError: 'deny', timeout: 500 })
    expect(countAllowed(await takeAll(limiter, keysOf(40_000)))).toBe(40_000)
    expect(limiter.events).toEqual([])
  })
})
