import assert from 'node:assert/strict'
import { executionAsyncResource } from 'node:async_hooks'
import { scatteringPrime } from '../contenders/limiters.js'
import { MemoryConnection, requestWith } from './memory-connection.js'

const requestsPerRound = 1000
const warmUpRequests = 12_000

// If a full collection finds none of `nextTick`'s objects alive, V8 drops their shape and makes them slowly from then on.
// That adds 4 µs to each request in one process out of several, whatever its limiter.
process.nextTick(() => (globalThis.keptTick = executionAsyncResource()))

/**
 * Warms a server up until it has seen every client, and returns a function that sends one round of requests through
 * memory and gives the µs for each. A client is `{ address, url, headers }`; they take turns in a scattered order.
 */
export async function requestRounds(
  server,
  clients,
  { isLimited = true, isReplayed = false, inFlight = 10 } = {},
) {
  const connections = Array.from({ length: inFlight }, () => new MemoryConnection(server))
  const requests = clients.map(requestWith)
  let sent = 0

  function send(connection) {
    const index = (sent++ * scatteringPrime) % clients.length
    connection.remoteAddress = clients[index].address
    return connection.get(requests[index])
  }

  async function sendUntil(total, connection) {
    while (sent < total) {
      const response = await send(connection)
      assert(response.startsWith('HTTP/1.1 200'), response)
    }
  }

  async function round(count = requestsPerRound) {
    const total = sent + count
    const start = performance.now()
    await Promise.all(connections.map((connection) => sendUntil(total, connection)))
    return ((performance.now() - start) * 1000) / count
  }

  await round(Math.max(warmUpRequests, clients.length))
  const response = await send(connections[0])
  assert.equal(/^(x-)?ratelimit/im.test(response), isLimited, `Unexpected headers:\n${response}`)
  assert.equal(response.includes('spillway;hit'), isReplayed, `Unexpected headers:\n${response}`)
  return round
}
