// For the tests that hold Redis and PostgreSQL to the same behaviour in trouble.
import { randomUUID } from 'node:crypto'
import { beforeAll, expect, onTestFinished } from 'vitest'
import { STRICT } from '../support/backends.js'
import * as library from '../support/library.js'
import { relayTo } from '../support/relay.js'
import { WAIT_OPTIONS } from './fixtures.js'
import { waitUntil } from '../support/wait.js'

/** A server for the enclosing suite, and ways to reach it. All that they open is closed with the test. */
export function useBackend(backend) {
  let server
  beforeAll(async () => {
    server = await backend.start()
    return () => server.stop()
  }, 60_000)

  function limiterAt(port, limit, storeOptions) {
    const client = backend.connect(port)
    const limiter = library.createLimiter({ ...limit, store: backend.store(library, client, storeOptions) })
    const errors = []
    limiter.on('storeError', (error) => void errors.push(error))
    onTestFinished(async () => {
      await limiter.close()
      // Not awaited: a pool waits for its connections, and the relay that holds them up may stop later.
      void backend.disconnect(client)
    })
    return { ...limiter, errors }
  }

  /** `observer` shares the limit over a sound connection. `join` adds a store behind a relay of its own. */
  function share(options) {
    const limit = { name: randomUUID(), ...options }
    async function join(storeOptions = {}, relayOptions = {}) {
      const relay = await relayTo(server.port, relayOptions)
      const limiter = limiterAt(relay.port, limit, storeOptions)
      await waitUntil(() => limiter.peek('warming up'), WAIT_OPTIONS)
      limiter.errors.length = 0
      return { ...limiter, relay }
    }
    return { limit, join, observer: limiterAt(server.port, limit, STRICT) }
  }

  return { server: () => server, share }
}

/** Stalls the limiter's relay, and waits until it has noticed. */
export async function beginOutage(limiter) {
  limiter.relay.stall()
  await expect(limiter.peek('nobody')).rejects.toMatchObject({ code: 'SPILLWAY_STORE_UNAVAILABLE' })
}

export async function endOutage(limiter) {
  limiter.relay.resume()
  await waitUntil(() => expect(limiter.stats().storeDown).toBe(false), WAIT_OPTIONS)
}

/** Waits until the server has answered, so that a busy machine's stray outage is over and charged. */
export const remainingFor = (limiter, key) =>
  waitUntil(async () => (await limiter.peek(key)).remaining, WAIT_OPTIONS)
