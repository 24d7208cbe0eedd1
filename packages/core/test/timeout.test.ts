import { createLimiter } from '@spillway/core'
import { Bucket, sharedStore } from '@spillway/core/driver'
import { afterEach, beforeEach, expect, it, vi } from 'vitest'

beforeEach(() => void vi.useFakeTimers({ toNotFake: ['nextTick', 'queueMicrotask'] }))
afterEach(() => void vi.useRealTimers())

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

/** A server on which every bucket is full. Only an outage refuses. */
function limiterOn(network, storeOptions) {
  async function run({ buckets }, notAfter) {
    network.mostInFlight = Math.max(network.mostInFlight, ++network.inFlight)
    await sleep(Math.max(0, (network.connectedAt ?? 0) - Date.now()) + network.roundTripMs / 2)
    const now = Date.now() * 1000
    await sleep(network.roundTripMs / 2)
    network.inFlight--
    return { now, buckets: now > notAfter ? undefined : buckets.map(() => new Bucket()) }
  }
  const driver = { name: 'far', laneOf: () => 0, run, isConnecting: () => Date.now() < network.connectedAt }
  const store = sharedStore(driver, { onError: 'deny', ...storeOptions })
  const limiter = createLimiter({ name: 'api', rate: '1e9/s', store })
  limiter.on('storeError', () => {})
  return limiter
}

async function timedTake(limiter, key = 'k') {
  const start = Date.now()
  const { allowed } = await limiter.take(key)
  return { allowed, ms: Date.now() - start }
}

async function takeAndWait(limiter) {
  const taken = timedTake(limiter)
  await vi.advanceTimersByTimeAsync(5000)
  return taken
}

it.each([
  [2000, undefined, true],
  [2000, 100, true],
  [4000, undefined, false],
])(
  'with a connection that takes %i ms and timeout %s, the store decides: %s',
  async (ms, timeout, allowed) => {
    const limiter = limiterOn({ roundTripMs: 20, connectedAt: Date.now() + ms }, { timeout })
    const decision = await takeAndWait(limiter)
    expect(decision.allowed).toBe(allowed)
    expect(decision.ms).toBeLessThan(3100)
  },
)

it('waits four round trips by default, and obeys an explicit timeout', async () => {
  const network = { roundTripMs: 300 }
  const limiter = limiterOn(network)
  expect(await takeAndWait(limiter)).toEqual({ allowed: true, ms: 300 })
  expect(await takeAndWait(limiterOn(network, { timeout: 250 }))).toMatchObject({ allowed: false })
  network.roundTripMs = 60_000
  expect(await takeAndWait(limiter)).toEqual({ allowed: false, ms: expect.closeTo(1200, -2) })
})

it('follows a server that moves away, and does not take a stall for distance', async () => {
  const network = { roundTripMs: 2 }
  const limiter = limiterOn(network)
  await takeAndWait(limiter)
  network.roundTripMs = 600
  expect(await takeAndWait(limiter)).toMatchObject({ allowed: false })
  expect(await takeAndWait(limiter)).toMatchObject({ allowed: true })
  network.roundTripMs = 2
  await takeAndWait(limiter)
  network.roundTripMs = 60_000
  expect(await takeAndWait(limiter)).toEqual({ allowed: false, ms: expect.closeTo(250, -2) })
})

it.each([1, 30])('answers %i takes a millisecond in about one round trip each', async (perMs) => {
  const limiter = limiterOn({ roundTripMs: 100 })
  for (let count = 0; count < 100; count++) await takeAndWait(limiter)
  const takes = []
  for (let ms = 0; ms < 400; ms++) {
    for (let count = 0; count < perMs; count++) takes.push(timedTake(limiter, `${ms}/${count}`))
    await vi.advanceTimersByTimeAsync(1)
  }
  await vi.advanceTimersByTimeAsync(1000)
  expect((await Promise.all(takes)).filter(({ allowed, ms }) => !allowed || ms > 110)).toEqual([])
})

it('does not flood the server because a blocked event loop stretched its first round trips', async () => {
  const network = { roundTripMs: 200, inFlight: 0, mostInFlight: 0 }
  const limiter = limiterOn(network)
  const takes = Array.from({ length: 40_000 }, (_, index) => limiter.take(String(index)))
  await vi.advanceTimersByTimeAsync(150)
  network.roundTripMs = 2
  await vi.advanceTimersByTimeAsync(1000)
  await Promise.all(takes)
  expect(network.mostInFlight).toBeLessThan(40)
})
