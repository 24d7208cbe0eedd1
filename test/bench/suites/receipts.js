// What exactly-once writes cost: this code beside release 0.2.0, which kept no receipts, with 256 calls in flight.
import assert from 'node:assert/strict'
import { buildRelease } from '../../release/release.js'
import { backends, STRICT } from '../../support/backends.js'
import { distinctKeys } from '../contenders/limiters.js'
import { compare } from '../harness/compare.js'
import { callerInFlight, manyInFlight } from '../harness/redis-load.js'
import { format, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 9

const RELEASE = '0.2.0'
const CALLS_PER_ROUND = 10_000

const LIMITS = [
  { title: 'a rate', atLeast: 0.95, options: { rate: '1/day', capacity: 1e9 } },
  { title: 'a quota', atLeast: 0.85, options: { rate: '1000000000/month' } },
  { title: 'a slot, taken and released', atLeast: 0.85, options: { concurrent: 1000 } },
]

export async function prepare({ name, releaseUrl, backendName, port, options }) {
  const library = await import(name === RELEASE ? releaseUrl : '../../support/library.js')
  const backend = backends.find((each) => each.name === backendName)
  const store = backend.store(library, backend.connect(port), STRICT)
  const limiter = library.createLimiter({ name: `p${process.pid}`.padEnd(9, '0'), store, ...options })
  async function takeAndRelease(key) {
    const decision = await limiter.take(key)
    assert(decision.allowed)
    if (options.concurrent) await decision.release()
  }
  const runCalls = callerInFlight(takeAndRelease, distinctKeys(10_000), manyInFlight)
  for (let warmUp = 0; warmUp < 3; warmUp++) await runCalls(CALLS_PER_ROUND)
  return async () => {
    const start = performance.now()
    await runCalls(CALLS_PER_ROUND)
    return (CALLS_PER_ROUND * 1000) / (performance.now() - start)
  }
}

/** Each gives the size of every receipt on the server, in bytes. */
const receiptSizeReaders = {
  Redis: async (client) =>
    Promise.all((await client.keys('*!receipt:*')).map((key) => client.memory('USAGE', key))),
  async PostgreSQL(pool) {
    const sql = "SELECT pg_column_size(state) AS size FROM spillway_buckets WHERE state LIKE '%:%'"
    return (await pool.query(sql)).rows.map(({ size }) => size)
  },
}

async function measureBackend(backend, releaseUrl, rounds) {
  const server = await backend.start()
  const client = backend.connect(server.port)
  try {
    for (const { title, atLeast, options } of LIMITS) {
      const spec = { releaseUrl, backendName: backend.name, port: server.port, options }
      const results = await compare({ suite: import.meta.url, names: ['spillway', RELEASE], spec, rounds })
      const speeds = printComparison(`calls a second on ${backend.name}: ${title}`, results)
      printTarget(`speed against ${RELEASE}`, speeds.spillway / speeds[RELEASE], { atLeast })
    }
    const sizes = await receiptSizeReaders[backend.name](client)
    const totalBytes = sizes.reduce((sum, size) => sum + size, 0)
    console.log(
      `  The two processes with a quota or a slot left ${sizes.length} receipts: ${format(totalBytes)} bytes.`,
    )
  } finally {
    await backend.disconnect(client)
    await server.stop()
  }
}

export async function run({ rounds }) {
  const release = await buildRelease(RELEASE)
  try {
    for (const backend of backends) await measureBackend(backend, release.url, rounds)
  } finally {
    release.remove()
  }
}
