// What an outage admitted reaches the server once, whatever becomes of the calls on the way.
import { createLimiter } from '@spillway/core'
import { Bucket, programOf, runProgram, sharedStore } from '@spillway/core/driver'
import { afterEach, beforeEach, expect, it, vi } from 'vitest'
import { HOUR, MINUTE, SECOND } from './support/fixtures.js'

beforeEach(() => void vi.useFakeTimers({ toNotFake: ['nextTick', 'queueMicrotask'] }))
afterEach(() => void vi.useRealTimers())

const pass = (ms) => vi.advanceTimersByTimeAsync(ms)

/** `server.deliver` gets a function that runs the batch, and decides what the store hears. */
function fleetOn(options, storeOptions = {}) {
  const [stored, answers] = [new Map(), new Map()]
  const server = { deliver: (run) => run(), batches: [], skewMs: 0 }
  function run(batch, notAfter) {
    const now = (Date.now() + server.skewMs) * 1000
    if (now > notAfter && !answers.has(batch.onceId)) return { now, buckets: undefined }
    const ids = batch.buckets.map(({ keyspace, key }) => `${keyspace}:${key}`)
    const answer = answers.get(batch.onceId) ?? {
      now,
      buckets: ids.map((id) => stored.get(id) ?? new Bucket()),
    }
    if (!answers.has(batch.onceId))
      runProgram(programOf(batch), answer.buckets, now).forEach((bucket, at) => stored.set(ids[at], bucket))
    if (batch.onceId) answers.set(batch.onceId, answer)
    return structuredClone(answer)
  }
  const member = (runBatch) => {
    const store = sharedStore({ name: 'server', laneOf: () => 0, run: runBatch }, storeOptions)
    const limiter = createLimiter({ name: 'api', ...options, store })
    limiter.on('storeError', () => {})
    return limiter
  }
  return {
    server,
    peer: member(async (batch, notAfter) => run(batch, notAfter)),
    limiter: member(async (batch, notAfter) => {
      server.batches.push(batch)
      return server.deliver(() => run(batch, notAfter), batch)
    }),
    fail: () => (server.deliver = () => Promise.reject(new Error('Down.'))),
    mend: () => ((server.deliver = (run) => run()), pass(SECOND)),
  }
}

const FIFTY = { rate: '0/s', capacity: 50 }
const left = async (limiter, key = 'k') => (await limiter.peek(key)).remaining
const later = (ms, answer) => new Promise((resolve) => setTimeout(resolve, ms, answer))

it('does not charge again for a batch whose answer came late', async () => {
  const { limiter, peer, server, mend } = fleetOn(FIFTY)
  server.deliver = (run) => later(400, run())
  const taken = Promise.all([limiter.take('k', 3), limiter.take('k', 3)])
  await pass(300)
  await Promise.all([taken, limiter.take('k', 4)])
  await pass(200)
  await mend()
  expect(await left(peer)).toBe(40)
})

it('repays once when the reply to the repayment is lost', async () => {
  const { limiter, peer, server, fail, mend } = fleetOn(FIFTY)
  fail()
  await limiter.take('k', 20)
  server.deliver = (run, { steps }) => (steps.length > 0 ? (run(), fail()()) : run())
  await pass(SECOND)
  expect([await left(peer), limiter.stats().storeDown]).toEqual([30, true])
  await mend()
  expect([await left(peer), limiter.stats().storeDown]).toEqual([30, false])
})

it('repays down to an empty bucket at most', async () => {
  const { limiter, peer, fail, mend } = fleetOn(FIFTY)
  fail()
  await Promise.all([limiter.take('k', 30), peer.take('k', 40)])
  await mend()
  expect((await peer.refund('k', 1)).remaining).toBe(1)
})

it('does not repay what has refilled since', async () => {
  const { limiter, peer, fail, mend } = fleetOn({ rate: '1/min', capacity: 50 })
  fail()
  await limiter.take('k', 20)
  await pass(5 * MINUTE)
  await mend()
  expect(await left(peer)).toBe(35)
})

it('repays a bucket ahead of its next decision, however many others are owed', async () => {
  const { limiter, server, fail } = fleetOn(FIFTY)
  fail()
  await Promise.all(Array.from({ length: 5000 }, (_, index) => limiter.take(String(index), 50)))
  server.deliver = (run) => later(10, run())
  const decision = new Promise((resolve) => limiter.on('storeRecovered', () => resolve(limiter.take('4999'))))
  await pass(SECOND)
  expect(await decision).toMatchObject({ allowed: false })
})

it('ends a ban that began in the outage on time', async () => {
  const { limiter, peer, fail, mend } = fleetOn({ rate: '1/s', ban: { after: 1, within: '1min', for: '1h' } })
  fail()
  for (const allowed of [true, false]) expect(await limiter.take('k')).toMatchObject({ allowed })
  await pass(10 * MINUTE)
  await mend()
  expect((await peer.take('k')).retryAfterMs).toBe(50 * MINUTE - SECOND)
  await pass(50 * MINUTE)
  expect(await peer.take('k')).toMatchObject({ allowed: true })
})

it('repays at close if the server is back', async () => {
  const { limiter, peer, server, fail } = fleetOn(FIFTY)
  fail()
  await limiter.take('k', 20)
  server.deliver = (run) => run()
  await limiter.close()
  expect(await left(peer)).toBe(30)
})

it.each([-HOUR, HOUR])("goes on from what it saw when the server's clock is %i ms off", async (skewMs) => {
  const { limiter, server, fail } = fleetOn({ rate: '1/min', capacity: 50 })
  server.skewMs = skewMs
  await limiter.take('k', 50)
  fail()
  await pass(2 * MINUTE)
  expect(await limiter.take('k', 0)).toMatchObject({ remaining: 2 })
})

it('keeps drained buckets through a flood of more keys than it can hold', async () => {
  const { limiter, fail } = fleetOn(FIFTY)
  const drained = Array.from({ length: 8000 }, (_, index) => `drained ${index}`)
  await Promise.all(drained.map((key) => limiter.take(key, 50)))
  fail()
  for (let index = 0; index < 130_000; index++) await limiter.take(String(index))
  expect(limiter.stats()).toMatchObject({ keys: 100_000, evicted: 38_000 })
  const decisions = await Promise.all(drained.map((key) => limiter.take(key)))
  expect(decisions.filter(({ allowed }) => allowed).length).toBe(0)
})

it('never changes a batch that a driver still holds', async () => {
  const { limiter, server } = fleetOn(FIFTY, { localShare: 0.5 })
  const serializeBatch = (batch) => JSON.stringify([batch.buckets, batch.steps, programOf(batch)])
  let asSent
  server.deliver = (_, batch) => ((asSent ??= serializeBatch(batch)), new Promise(() => {}))
  const taken = limiter.take('first', 2)
  await pass(SECOND)
  await Promise.all([taken, limiter.take('second', 3)])
  expect(serializeBatch(server.batches[0])).toEqual(asSent)
})

it('lets no decision overtake the repayment of its bucket, as a pool of connections could', async () => {
  const { limiter, server, fail } = fleetOn(FIFTY)
  fail()
  await limiter.take('k', 50)
  server.deliver = (run, { steps }) => later(steps[0]?.operation.stopsAtEmpty ? 50 : 1).then(run)
  const decision = new Promise((resolve) => limiter.on('storeRecovered', () => resolve(limiter.take('k'))))
  await pass(SECOND)
  expect(await decision).toMatchObject({ allowed: false })
})

it('lets a failed repayment lapse in a second outage, like any debt', async () => {
  const options = { rate: '1/min', ban: { after: 1, within: '1min', for: '5min' } }
  const { limiter, peer, server, fail, mend } = fleetOn(options)
  fail()
  for (const allowed of [true, false]) expect(await limiter.take('k')).toMatchObject({ allowed })
  server.deliver = (run, { steps }) => (steps.length > 0 ? fail()() : run())
  await pass(6 * MINUTE)
  await mend()
  expect(await peer.take('k')).toMatchObject({ allowed: true })
})

it("refills once at a UTC boundary when the server's clock is ahead", async () => {
  vi.setSystemTime(Date.UTC(2030, 0, 1, 0, 0, 30))
  const { limiter, server, fail } = fleetOn({ rate: '5/min', algorithm: 'stepped' })
  server.skewMs = 5 * SECOND
  await limiter.take('k', 5)
  fail()
  let admitted = 0
  for (let second = 0; second < 60; second++) {
    if ((await limiter.take('k', 5)).allowed) admitted++
    await pass(SECOND)
  }
  expect(admitted).toBe(1)
})

it.each(['fixed-window', 'token-bucket'])(
  'repays what a share of a %s lacks, unscaled',
  async (algorithm) => {
    const { limiter, peer, server, fail } = fleetOn({ rate: '100/h', algorithm }, { localShare: 0.25 })
    fail()
    await limiter.take('k', 25)
    vi.advanceTimersByTime(HOUR)
    await limiter.take('k', 5)
    server.deliver = (run) => run()
    await limiter.close()
    expect(await left(peer)).toBe(95)
  },
)

it('goes on from the later of two replies that come out of order', async () => {
  const { limiter, server, fail } = fleetOn(FIFTY)
  server.deliver = (run) => later(server.batches.length === 1 ? 50 : 0, run())
  const first = limiter.take('k', 1)
  await pass(5)
  await Promise.all([first, limiter.take('k', 49), pass(100)])
  fail()
  expect(await limiter.take('k')).toMatchObject({ allowed: false })
})

it('makes no tokens by refunding what its repayment did not charge', async () => {
  const { limiter, peer, fail, mend } = fleetOn(FIFTY)
  fail()
  const [decision] = await Promise.all([limiter.take('k', 50), peer.take('k', 50)])
  await mend()
  await decision.settle(0)
  expect(await left(peer)).toBe(0)
})

it.each([
  ['fixed-window', 50 * MINUTE],
  ['sliding-window', 56 * MINUTE],
])('ends a %s that opened in the outage on time', async (algorithm, waitMs) => {
  const { limiter, peer, fail, mend } = fleetOn({ rate: '10/h', algorithm })
  fail()
  await limiter.take('k', 5)
  await pass(10 * MINUTE)
  await mend()
  await peer.take('k', 5)
  expect((await peer.take('k')).retryAfterMs).toBe(waitMs - SECOND)
})

it('keeps a leaky bucket to its share when a reply arrives during the outage', async () => {
  const { limiter, server, fail } = fleetOn({ algorithm: 'leaky-bucket', rate: '2/s' }, { localShare: 0.25 })
  server.deliver = (run) => later(100, run())
  void limiter.peek('k')
  await pass(10)
  fail()
  expect(await limiter.take('k')).toMatchObject({ allowed: true })
  await pass(800)
  expect(await limiter.take('k')).toMatchObject({ allowed: false })
})
