// Vitest fails a run on any unhandled rejection or exception, so every test here checks for those too.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { redisStore } from '@spillway/redis'
import { Cluster, Redis } from 'ioredis'
import { createClient, createCluster } from 'redis'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { startRedis } from '../support/redis/servers.js'
import { waitUntil } from '../support/wait.js'

const host = '127.0.0.1'

/** For tests of an outage. */
export const DEADLINE_MS = 200
/** For tests in which a busy machine must not pass for an outage. */
export const LONG_TIMEOUT = '20s'
/** Generous, yet well short of the five seconds and more for which the clients hold a command. */
export const NEAR_DEADLINE_MS = 3000
export const UNAVAILABLE = { code: 'SPILLWAY_STORE_UNAVAILABLE' }

function owned(client, close) {
  onTestFinished(() => close(client))
  return client.on('error', () => {})
}

const ownedIoredis = (client) => owned(client, () => client.disconnect())
const ownedNodeRedis = (client) => owned(client, () => client.isOpen && client.destroy())
const whenReady = (client) => once(client, 'ready').then(() => client)

export const ioredis = {
  name: 'ioredis',
  scriptMethod: 'evalshaBuffer',
  unconnected: (port) => ownedIoredis(new Redis({ host, port })),
  connect: (port) => whenReady(ioredis.unconnected(port)),
  connectCluster: (ports) => whenReady(ownedIoredis(new Cluster(ports.map((port) => ({ host, port }))))),
}

export const nodeRedis = {
  name: 'node-redis',
  scriptMethod: 'evalSha',
  unconnected: (port) => ownedNodeRedis(createClient({ socket: { host, port } })),
  connect: (port) => nodeRedis.unconnected(port).connect(),
  async connectCluster(ports) {
    const client = createCluster({ rootNodes: ports.map((port) => ({ socket: { host, port } })) })
    await ownedNodeRedis(client).connect()
    return client
  },
}

/** Both on their default settings, and closed when the test ends. */
export const libraries = [ioredis, nodeRedis]

/** A server that one test may break. */
export async function ownRedis() {
  const server = await startRedis()
  onTestFinished(() => server.stop())
  return server
}

/** A server for all the tests of a file. Returns a function that gives its port. */
export function fileRedis() {
  let server
  beforeAll(async () => void (server = await startRedis()))
  afterAll(() => server.stop())
  return () => server.port
}

/** A limiter of five a day on a store of its own, with its store's `events` and `errors` so far. */
export function limiterOn(client, storeOptions = {}, options = {}) {
  const store = redisStore({ client, timeout: DEADLINE_MS, ...storeOptions })
  const sizes = options.limits ? {} : { rate: '1/day', capacity: 5 }
  const name = options.name ?? randomUUID()
  const limiter = createLimiter({ ...sizes, ...options, name, store })
  const events = []
  const errors = []
  limiter.on('storeError', (error) => void (events.push('storeError'), errors.push(error)))
  limiter.on('storeRecovered', () => void events.push('storeRecovered'))
  onTestFinished(() => limiter.close())
  return { ...limiter, name, events, errors }
}

export const WAIT_OPTIONS = { timeout: 20_000, interval: 5 }
export const recovery = (limiter) =>
  waitUntil(() => expect(limiter.stats().storeDown).toBe(false), WAIT_OPTIONS)

export const keysOf = (count, stem = 'key') => Array.from({ length: count }, (_, index) => `${stem}${index}`)
export const takeAll = (limiter, keys) => Promise.all(keys.map((key) => limiter.take(key)))
export const countAllowed = (decisions) => decisions.filter(({ allowed }) => allowed).length
export const admitted = async (limiter, key, count) =>
  countAllowed(await takeAll(limiter, Array(count).fill(key)))
export const remaining = async (limiter, key) => (await limiter.peek(key)).remaining

/** Counts the script calls that a client is given, and those that it still holds. */
export function watchCalls(client, { scriptMethod }) {
  const calls = { made: 0, pending: 0, mostPending: 0 }
  const original = client[scriptMethod]
  client[scriptMethod] = function (...args) {
    calls.made++
    calls.mostPending = Math.max(calls.mostPending, ++calls.pending)
    return original.apply(this, args).finally(() => calls.pending--)
  }
  return calls
}

/** Runs `during` while 50 requests arrive every 5 ms. Checks that each was answered near the deadline. */
export async function underLoad(limiter, during) {
  const keys = keysOf(50, 'load')
  const waits = []
  const arrive = () => {
    const start = performance.now()
    // At a tiny cost, so that none is refused from memory and each has to reach the server.
    const decisions = Promise.all(keys.map((key) => limiter.take(key, 0.001)))
    waits.push(decisions.then(() => performance.now() - start))
  }
  arrive()
  const timer = setInterval(arrive, 5)
  try {
    await sleep(25)
    await during()
  } finally {
    clearInterval(timer)
  }
  expect(Math.max(...(await Promise.all(waits)))).toBeLessThan(NEAR_DEADLINE_MS)
}
