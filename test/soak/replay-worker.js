// One process of `replay-log.js`. Its store has the default options.
import { setTimeout as sleep } from 'node:timers/promises'
import { durableBackends } from '../support/backends.js'
import * as library from '../support/full-library.js'

const ESTIMATED_COST = 50
const WORK_MS = 25
const CONNECTION_TIMEOUT_MS = 10_000

const settings = JSON.parse(process.argv[2])
const backend = durableBackends.find(({ name }) => name === settings.backend)
const store = backend.store(library, backend.connect(settings.port))
const limiter = library.createLimiter({ ...settings.options, store })
const counts = { outageCount: 0, lostWriteCount: 0 }
limiter.on('storeRecovered', () => void counts.outageCount++)
limiter.on('storeError', ({ lostWrites = [] }) => void (counts.lostWriteCount += lostWrites.length))

async function handleRequest({ client, cost, dueMs }) {
  await sleep(dueMs)
  await using decision = await limiter.take(client, ESTIMATED_COST)
  if (!decision.allowed) return []
  await sleep(WORK_MS)
  await decision.settle(cost, 'monthly')
  return [{ client, cost }]
}

const commands = {
  /** Resolves with the requests that were admitted and settled. */
  replay: async (requests) => (await Promise.all(requests.map(handleRequest))).flat(),

  /** A client library reconnects after a backoff of its own, and the store is unreachable until then. */
  async waitForConnection() {
    const endTime = performance.now() + CONNECTION_TIMEOUT_MS
    while (limiter.stats().storeDown && performance.now() < endTime) await sleep(20)
    return {}
  },

  async close() {
    await limiter.close()
    return counts
  },
}

process.on('message', async ({ command, args }) => process.send(await commands[command](...args)))
process.once('disconnect', () => process.exit())
await limiter.usage('worker').catch(() => {})
process.send('ready')
