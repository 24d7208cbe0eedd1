import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { Redis } from 'ioredis'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { startRedis } from '../support/redis/servers.js'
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

const server = useServer(startRedis)
const client = useClient(() => new Redis({ host: server.host, port: server.port }))
const POLL_OPTIONS = { timeout: 10_000 }

/** A leasing limiter, and a view of its bucket as the server has it. */
function setUp(options, storeOptions, connection = client()) {
  const limit = { name: randomUUID(), rate: SLOW, ...options }
  const store = strictStore(connection, { lease: true, ...storeOptions })
  const exact = limiterOn(strictStore(client()), limit)
  const onServer = async (key = 'k') => (await exact.peek(key)).remaining
  return { limit, store, exact, onServer, limiter: limiterOn(store, limit) }
}

async function takeInTurn(limiter, count) {
  const decisions = []
  while (count-- > 0) decisions.push(await limiter.take('k'))
  return decisions
}

/** Stops the windows, so that a lease stays for as long as the test needs it. */
function holdWindows() {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] })
  onTestFinished(() => void vi.useRealTimers())
}

async function startMember(limit) {
  const settings = JSON.stringify({ library: 'ioredis', port: server.port, limit, lease: true })
  const child = fork(new URL('../faults/fleet-member.js', import.meta.url), [settings], { execArgv: [] })
  onTestFinished(() => void child.kill('SIGKILL'))
  await once(child, 'message')
  async function take(count, inFlight) {
    child.send({ count, inFlight })
    return (await once(child, 'message'))[0]
  }
  return { child, take }
}

describe('conformance', () => itConforms(() => strictStore(client(), { lease: true })))

it('leaves the unspent tokens of a lease out of usage()', async () => {
  holdWindows()
  const { limiter, onServer } = setUp({ rate: '0/s', capacity: 10_000 })
  await takeInTurn(limiter, 40)
  expect(await onServer()).toBeLessThan(9960)
  expect(await limiter.usage('k')).toMatchObject([{ used: 40, remaining: 9960 }])
})

it('rejects a lease option that is no boolean', () => {
  expect(() => strictStore(client(), { lease: 'often' })).toThrow(/lease/)
})

it.each([
  ['a quiet key', { capacity: 10_000 }, 15],
  ['a small limit', { capacity: 120 }, 60],
  ['a window', { rate: '10000/day', algorithm: 'fixed-window' }, 60],
])('does not lease %s', async (_, options, count) => {
  const { limiter, onServer } = setUp(options)
  const before = await onServer()
  await takeInTurn(limiter, count)
  expect(await onServer()).toBe(before - count)
})

it('spares a busy key its round trips, and counts the lease as remaining', async () => {
  holdWindows()
  const { limiter, store } = setUp({ capacity: 1e6 })
  let roundTrips = 0
  store.observe({ roundTrip: () => roundTrips++ })
  const decisions = await takeInTurn(limiter, 5000)
  expect(decisions.map(({ remaining }) => remaining)).toEqual(times(5000, (index) => 1e6 - index - 1))
  expect((await limiter.peek('k')).remaining).toBe(1e6 - 5000)
  expect(roundTrips).toBeLessThan(100)
})

it('holds at most 1/32 of the bucket, and lets one process spend it to the last token', async () => {
  holdWindows()
  const { limiter, onServer } = setUp({ capacity: 3200 })
  const held = []
  for (let left = 3200; left > 0; left -= 50) {
    expect((await takeInTurn(limiter, 50)).every(({ allowed }) => allowed)).toBe(true)
    held.push(left - 50 - (await onServer()))
  }
  expect(Math.max(...held)).toBeGreaterThan(0)
  expect(Math.max(...held)).toBeLessThanOrEqual(100)
  expect(Math.max(...held.slice(-10))).toBeLessThanOrEqual(25)
  expect((await limiter.take('k')).allowed).toBe(false)
})

it.each([
  ['the key goes quiet', () => vi.advanceTimersByTime(200), 9900],
  ['the limiter is closed', ({ limiter }) => limiter.close(), 9900],
  [
    'the limit changes',
    ({ store, limit }) => limiterOn(store, { ...limit, capacity: 20_000 }).take('k'),
    9899,
  ],
  ['the key is reset', async ({ limiter }) => limiter.reset('k').then(() => limiter.take('k')), 9999],
])('ends a lease when %s', async (_, end, left) => {
  holdWindows()
  const setup = setUp({ capacity: 10_000 })
  await takeInTurn(setup.limiter, 100)
  expect(await setup.onServer()).toBeLessThan(9900)
  await end(setup)
  expect(await setup.onServer()).toBe(left)
  vi.advanceTimersByTime(200)
  expect(await setup.onServer()).toBe(left)
})

it('charges no lease when another limit refuses', async () => {
  holdWindows()
  const limits = [
    { name: 'large', rate: SLOW, capacity: 10_000 },
    { name: 'small', rate: SLOW, capacity: 50 },
  ]
  const store = strictStore(client(), { lease: true })
  const name = randomUUID()
  const decisions = await takeInTurn(limiterOn(store, { name, limits }), 100)
  expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(50)
  const large = limiterOn(store, { name, limits: [limits[0], { ...limits[1], capacity: 1e6 }] })
  expect((await large.peek('k')).remaining).toBe(9950)
})

it('exceeds the ceiling by no more than the tokens on lease', async () => {
  holdWindows()
  const { limiter, exact, onServer } = setUp({ capacity: 3200 })
  await takeInTurn(limiter, 100)
  const onLease = 3100 - (await onServer())
  // Stands for a bucket that has refilled while the lease was out.
  await exact.reset('k')
  const burst = (await exact.take('k', 3200)).allowed ? 3200 : 0
  const admitted =
    burst +
    (await countAllowed(
      limiter,
      times(500, () => 'k'),
    ))
  expect(onLease).toBeGreaterThan(0)
  expect(admitted).toBe(3200 + onLease)
})

it('takes no lease from the outage policy', async () => {
  holdWindows()
  const own = new Redis({ host: server.host, port: server.port })
  const { limiter, onServer } = setUp({ capacity: 3200 }, { onError: 'local' }, own)
  limiter.on('storeError', () => {})
  await takeInTurn(limiter, 100)
  await limiter.peek('k')
  expect(await onServer()).toBeLessThan(3100)
  own.disconnect()
  await once(own, 'end')
  const decisions = await takeInTurn(limiter, 4000)
  // The lease runs out before its top-up is known to have failed.
  expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(3100)
})

it('never lets four racing processes admit more than 1,000 tokens, and loses none', async () => {
  const { limit, onServer } = setUp({ capacity: 1000 })
  const members = await Promise.all(times(4, () => startMember(limit)))
  const counts = await Promise.all(members.map(({ take }) => take(1000, 4)))
  const admitted = counts.reduce((sum, count) => sum + count)
  expect(admitted).toBeLessThanOrEqual(1000)
  expect(admitted).toBeGreaterThanOrEqual(1000 - (4 * 1000) / 32)
  await expect.poll(() => onServer('everybody'), POLL_OPTIONS).toBe(1000 - admitted)
}, 30_000)

it('goes on for the others when a process is killed under load', async () => {
  const { limit, onServer } = setUp({ capacity: 1e9 })
  const [victim, survivor] = await Promise.all([startMember(limit), startMember(limit)])
  victim.child.send({ count: 1e8, inFlight: 32 })
  await vi.waitFor(async () => expect(await onServer('everybody')).toBeLessThan(1e9 - 10_000), {
    timeout: 10_000,
  })
  const surviving = survivor.take(20_000, 32)
  victim.child.kill('SIGKILL')
  expect(await surviving).toBe(20_000)
  expect(await onServer('everybody')).toBeGreaterThan(1e9 - 1e8 - (2 * 1e9) / 32)
}, 30_000)

it('loses at most the lease of a killed process', async () => {
  const { limit, onServer } = setUp({ capacity: 32_000 })
  const { child, take } = await startMember(limit)
  expect(await take(2000, 32)).toBe(2000)
  child.kill('SIGKILL')
  await once(child, 'exit')
  const lost = 30_000 - (await onServer('everybody'))
  expect(lost).toBeGreaterThanOrEqual(0)
  expect(lost).toBeLessThanOrEqual(1000)
}, 30_000)
