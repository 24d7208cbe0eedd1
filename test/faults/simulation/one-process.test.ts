// Rules that turn on exact times or sizes, on fake time.
import { createLimiter } from '@spillway/core'
import { sharedStore } from '@spillway/core/driver'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { admitted, countAllowed, keysOf, takeAll } from '../fixtures.js'
import { Connection, Server } from './network.js'

const DAILY = { rate: '1/day', capacity: 50 }
const pass = (ms) => vi.advanceTimersByTimeAsync(ms)

let server
beforeEach(() => {
  vi.useFakeTimers({
    now: new Date('2027-01-04T12:00:00Z'),
    toFake: ['Date', 'hrtime', 'performance', 'setTimeout', 'clearTimeout', 'setInterval', 'clearInterval'],
  })
  server = new Server()
})
afterEach(() => void vi.useRealTimers())

function start(limit, storeOptions = {}, connection = new Connection(server)) {
  const limiter = createLimiter({ name: 'api', ...limit, store: sharedStore(connection, storeOptions) })
  limiter.on('storeError', () => {})
  return { ...limiter, connection }
}

/** How long a take goes unanswered. */
async function waitOf(limiter) {
  const askedAt = Date.now()
  let answeredAt
  void limiter.take('alice').then(() => (answeredAt = Date.now()))
  while (answeredAt === undefined) await pass(10)
  return answeredAt - askedAt
}

describe('the timeout', () => {
  it.each([
    [250, 'near the server', 2, {}],
    [800, '200 ms away', 200, {}],
    [300, 'if that is what was asked for', 200, { timeout: 300 }],
  ])('is %i ms %s', async (expectedMs, _, roundTripMs, options) => {
    const limiter = start(DAILY, options, new Connection(server, roundTripMs))
    for (let count = 0; count < 5; count++) await waitOf(limiter)
    limiter.connection.stall(10_000)
    const waitedMs = await waitOf(limiter)
    expect(waitedMs).toBeGreaterThanOrEqual(expectedMs)
    expect(waitedMs).toBeLessThan(expectedMs * 1.25)
  })

  function connectingFor(ms) {
    const connectedAt = Date.now() + ms
    const connection = Object.assign(new Connection(server, 2), {
      isConnecting: () => Date.now() < connectedAt,
    })
    connection.stall(ms)
    return start(DAILY, {}, connection)
  }

  it('waits for a connection that is opening, and the server decides', async () => {
    await start(DAILY).take('alice', 50)
    const limiter = connectingFor(2000)
    const decision = limiter.take('alice')
    await pass(2100)
    expect(await decision).toMatchObject({ allowed: false })
    expect(limiter.stats().storeDown).toBe(false)
  })

  it('gives up on a connection after about three seconds', async () => {
    const waitedMs = await waitOf(connectingFor(60_000))
    expect(waitedMs).toBeGreaterThanOrEqual(3000)
    expect(waitedMs).toBeLessThan(3500)
  })
})

describe('after an outage', () => {
  it('what has refilled since is not charged', async () => {
    const limit = { rate: '1/s', capacity: 50 }
    const limiter = start(limit)
    limiter.connection.refuse(10_000)
    expect(await admitted(limiter, 'alice', 30)).toBe(30)
    await pass(12_500)
    expect((await start(limit).peek('alice')).remaining).toBe(32)
  })

  it('a ban that began in it ends on time', async () => {
    const limit = { rate: '1/s', ban: { after: 1, within: '1s', for: '1min' } }
    const [limiter, other] = [start(limit), start(limit)]
    limiter.connection.refuse(20_000)
    expect(await admitted(limiter, 'alice', 2)).toBe(1)
    await pass(30_000)
    expect(await admitted(other, 'alice', 2)).toBe(0)
    await pass(29_900)
    for (const each of [limiter, other])
      expect((await each.peek('alice')).limits).toMatchObject([{ banned: true }])
    await pass(200)
    for (const each of [limiter, other]) expect((await each.peek('alice')).allowed).toBe(true)
  })
})

it('applies localShare to the refill too', async () => {
  const limiter = start({ rate: '4/s', capacity: 100 }, { localShare: 0.25 })
  await limiter.take('alice', 100)
  limiter.connection.refuse(60_000)
  await limiter.take('bob')
  await pass(10_100)
  expect(await admitted(limiter, 'alice', 100)).toBe(10)
})

it('remembers 100,000 buckets, and forgets the fullest first', async () => {
  const limiter = start({ rate: '1/day', capacity: 5 })
  const [drained, others] = [keysOf(100, 'drained'), keysOf(120_000)]
  await Promise.all(drained.map((key) => limiter.take(key, 5)))
  for (let from = 0; from < others.length; from += 10_000)
    await takeAll(limiter, others.slice(from, from + 10_000))

  limiter.connection.refuse(60_000)
  expect(countAllowed(await takeAll(limiter, drained))).toBe(0)
  // Only a bucket that was forgotten can pay its whole capacity.
  const sample = others.filter((_, index) => index % 100 === 0)
  const forgotten = countAllowed(await Promise.all(sample.map((key) => limiter.take(key, 5)))) * 100
  expect(forgotten).toBeGreaterThan(15_000)
  expect(forgotten).toBeLessThan(45_000)
})

it('charges a stepped quota only what was spent since its boundary', async () => {
  const limit = { algorithm: 'stepped', rate: '10/min' }
  const limiter = start(limit)
  await pass(50_000)
  limiter.connection.refuse(20_000)
  await admitted(limiter, 'alice', 8)
  await pass(15_000)
  await admitted(limiter, 'alice', 3)
  await pass(10_000)
  expect((await start(limit).peek('alice')).remaining).toBe(7)
})
