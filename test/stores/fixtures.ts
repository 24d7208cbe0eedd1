import { randomUUID } from 'node:crypto'
import { createLimiter } from '@spillway/core'
import { storeConformance } from '@spillway/core/testing'
import { redisStore } from '@spillway/redis'
import { afterAll, beforeAll, it, onTestFinished } from 'vitest'

/** Too slow to add a token while a test runs. */
export const SLOW = '1/day'

/** An object that holds what `start` resolves with while the suite runs. */
export function useServer(start) {
  const handle = {}
  beforeAll(async () => {
    const server = await start()
    Object.assign(handle, server, { command: server.command?.bind(server) })
    return () => server.stop()
  }, 60_000)
  return handle
}

/** Returns a getter for a client that stays open while the suite runs. */
export function useClient(connect) {
  let client
  beforeAll(async () => void (client = await connect()), 30_000)
  afterAll(() => disconnect(client))
  return () => client
}

export const disconnect = (client) => (client.destroy ? client.destroy() : client.disconnect())

/** A busy machine is no outage here, and nothing but Redis can allow a request. */
export const strictStore = (client, options) =>
  redisStore({ client, timeout: '20s', onError: 'deny', ...options })

export function limiterOn(store, options) {
  const limiter = createLimiter({ name: randomUUID(), store, ...options })
  onTestFinished(() => limiter.close())
  return limiter
}

export function itConforms(createStore) {
  for (const { name, run } of storeConformance(createStore)) it(name, run)
}

export async function countAllowed(limiter, subjects) {
  const decisions = await Promise.all(subjects.map((subject) => limiter.take(subject)))
  return decisions.filter(({ allowed }) => allowed).length
}

export const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))
