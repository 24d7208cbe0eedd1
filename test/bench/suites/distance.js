// How long decisions wait when the server is far away, with the stores' default options. Takes arrive at a steady
// rate whether or not earlier ones have been answered, as requests do.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { backends, postgres, redis } from '../../support/backends.js'
import { distinctKeys, scatteringPrime } from '../contenders/limiters.js'
import { launch } from '../harness/compare.js'
import { startDistantRelay } from '../harness/distant-relay.js'
import { format, median, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 1

const warmUpMs = 500
const roundMs = 1000
/** Never reached, so that every decision is a write. */
const roomy = { tokens: 1e6, seconds: 1e6 }
const spread = { processes: 1, keyCount: 10_000, limit: roomy }

const loads = [
  ...[1, 10, 100].map((awayMs) => ({ ...spread, awayMs, perSecond: 150 })),
  { processes: 20, keyCount: 1, limit: { tokens: 50, seconds: 1 }, awayMs: 4, perSecond: 250 },
  ...[15_000, 30_000].map((perSecond) => ({ ...spread, awayMs: 100, perSecond, only: redis })),
]

const peerOf = (backend) => (backend === redis ? '@fastify/rate-limit' : 'rate-limiter-flexible')

/** Each returns `take(key)`, which resolves with whether it was allowed. */
const contenders = {
  async spillway({ backend, client, limit, id, onOutage }) {
    const library = await import('../../support/library.js')
    const rate = { tokens: limit.tokens, per: limit.seconds * 1000 }
    const limiter = library.createLimiter({ name: id, rate, store: backend.store(library, client) })
    limiter.on('storeError', onOutage)
    return (key) => limiter.take(key).then(({ allowed }) => allowed)
  },

  async '@fastify/rate-limit'({ client, limit, id }) {
    const { default: RedisStore } = await import('@fastify/rate-limit/store/RedisStore.js')
    const store = new RedisStore(false, false, client, id)
    return (key) =>
      new Promise((resolve, reject) => {
        const done = (error, result) => (error ? reject(error) : resolve(result.current <= limit.tokens))
        store.incr(key, done, limit.seconds * 1000, limit.tokens)
      })
  },

  async 'rate-limiter-flexible'({ client, limit, id }) {
    const { RateLimiterPostgres } = await import('rate-limiter-flexible')
    const options = { storeClient: client, tableName: 'peer', keyPrefix: id }
    const limiter = await new Promise((resolve, reject) => {
      const sizes = { points: limit.tokens, duration: limit.seconds }
      const made = new RateLimiterPostgres({ ...options, ...sizes }, (error) =>
        error ? reject(error) : resolve(made),
      )
    })
    const refused = (reason) => (reason instanceof Error ? Promise.reject(reason) : false)
    return (key) => limiter.consume(key).then(() => true, refused)
  },
}

export async function prepare({ name, server, port, id, limit, keyCount, perSecond, processes, index }) {
  const backend = backends.find((each) => each.name === server)
  const client = backend.connect(
    port,
    perSecond > 1000 && name !== 'spillway' ? { enableAutoPipelining: true } : {},
  )
  let outages = 0
  const take = await contenders[name]({ backend, client, limit, id, onOutage: () => outages++ })
  const keys = distinctKeys(keyCount)
  const gapMs = (1000 * processes) / perSecond
  let calls = 0
  await take('connecting')

  return async function round() {
    const lengthMs = calls === 0 ? warmUpMs : roundMs
    const waits = []
    const answers = []
    let admitted = 0
    const start = performance.now()
    const startedAt = Date.now()
    // The processes of a fleet take turns. A wait is counted from the call, so a late timer is not the store's.
    for (let dueMs = (gapMs * index) / processes; dueMs < lengthMs; dueMs += gapMs) {
      const earlyMs = start + dueMs - performance.now()
      if (earlyMs > 0) await sleep(earlyMs)
      const askedAt = performance.now()
      const answer = take(keys[(calls++ * scatteringPrime) % keyCount]).then((allowed) => {
        waits.push(performance.now() - askedAt)
        if (allowed) admitted++
      })
      answers.push(answer)
    }
    const offeredMs = performance.now() - start
    await Promise.all(answers)
    return { waits, admitted, outages, offeredMs, startedAt, endedAt: Date.now() }
  }
}

async function trueRoundTripMs(backend, port) {
  const client = backend.connect(port)
  const ping = () => (backend === postgres ? client.query('SELECT 1') : client.ping())
  await ping()
  const times = []
  for (const end = performance.now() + 300; performance.now() < end;) {
    const start = performance.now()
    await ping()
    times.push(performance.now() - start)
  }
  await backend.disconnect(client)
  return median(times)
}

/** The first round warms up, and only its outages count. */
async function measure(spec, rounds) {
  const fleet = []
  try {
    // The first creates any table alone.
    const add = (index) => fleet[fleet.push(launch(import.meta.url, { ...spec, index })) - 1].ready()
    await add(0)
    await Promise.all(Array.from({ length: spec.processes - 1 }, (_, index) => add(index + 1)))
    const results = []
    for (let round = 0; round <= rounds; round++)
      results.push(await Promise.all(fleet.map((each) => each.round())))
    return summarise(results.slice(1))
  } finally {
    await Promise.all(fleet.map((each) => each.stop()))
  }
}

function summarise(rounds) {
  const all = rounds.flat()
  const sum = (results, field) => results.reduce((total, result) => total + result[field], 0)
  const waits = Float64Array.from(all.flatMap((result) => result.waits)).sort()
  return {
    p50: waits[Math.floor(waits.length * 0.5)],
    p99: waits[Math.floor(waits.length * 0.99)],
    takes: waits.length,
    offered:
      (waits.length * 1000) / (rounds.length * Math.max(roundMs, ...all.map((each) => each.offeredMs))),
    admitted: sum(all, 'admitted'),
    outages: sum(rounds.at(-1), 'outages'),
    seconds:
      (Math.max(...all.map((each) => each.endedAt)) - Math.min(...all.map((each) => each.startedAt))) / 1000,
  }
}

function report(backend, { awayMs, perSecond, processes, limit }, roundTripMs, results) {
  const who = processes > 1 ? `, ${processes} processes on one key at ${limit.tokens}/s` : ''
  const title = `${backend.name} ${awayMs} ms away (measured: ${format(roundTripMs, 1)} ms)${who}, ${format(perSecond)} takes a second`
  printTable(title, [
    ['', 'takes a second', 'admitted', 'p50 ms', 'p99 ms'],
    ...Object.entries(results).map(([name, { offered, admitted, p50, p99 }]) => [
      name,
      format(offered),
      format(admitted),
      format(p50, 1),
      format(p99, 1),
    ]),
  ])
  const { outages, p99, admitted, takes, seconds } = results.spillway
  printTarget('outages', outages, { atMost: 0, unit: '' })
  printTarget('p99', p99, { atMost: Number((3 * roundTripMs + 10).toFixed(1)), unit: ' ms' })
  if (limit === roomy)
    return printTarget('refused with tokens left', takes - admitted, { atMost: 0, unit: '' })
  const ceiling = Math.floor(limit.tokens * (1 + seconds / limit.seconds))
  printTarget('admitted', admitted, { atMost: ceiling, unit: '' })
}

export async function run({ rounds }) {
  for (const backend of backends) {
    const server = await backend.start()
    try {
      for (const { only = backend, ...load } of loads)
        if (only === backend) await runLoad(backend, server, load, rounds)
    } finally {
      await server.stop()
    }
  }
}

async function runLoad(backend, server, load, rounds) {
  const { port, stop } = await startDistantRelay(server.port, load.awayMs)
  try {
    const roundTripMs = await trueRoundTripMs(backend, port)
    assert(roundTripMs >= load.awayMs, 'The relay is quicker than it should be.')
    const results = {}
    for (const name of ['spillway', peerOf(backend)])
      results[name] = await measure({ name, server: backend.name, port, id: randomUUID(), ...load }, rounds)
    report(backend, load, roundTripMs, results)
  } finally {
    await stop()
  }
}
