// What a decision costs Redis, its latency, and requests a second through each adapter.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { startRedis } from '../../support/redis/servers.js'
import { createApp, generousLimit, peerOn } from '../contenders/apps.js'
import { keyAt } from '../contenders/limiters.js'
import {
  bothWays,
  connect,
  createStoreOptions,
  libraryOf,
  oneLimit,
  peers,
  redisContenders,
} from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import {
  keepInFlight,
  manyInFlight,
  ownPrefix,
  prepare as prepareLoad,
  readInfo,
} from '../harness/redis-load.js'
import { mapValues, printComparison } from '../harness/report.js'
import { requireWrk, wrk } from '../harness/wrk.js'

export const defaultRounds = 3

const suite = import.meta.url
const manyKeys = { keyCount: 10_000, inFlight: manyInFlight }

/** With each library's own prefix, and IPv4 addresses for keys. */
async function prepareBytes({ name, ports }) {
  const client = await connect(ports)
  const take = await oneLimit({ name, client, limit: 100 })
  const usedMemory = () => readInfo(client, 'memory', /used_memory:(\d+)/g)
  // Clients' buffers come and go, and would blur the figure.
  const keptMemory = async () =>
    (await usedMemory()) - (await readInfo(client, 'memory', /mem_clients_normal:(\d+)/g))
  return async () => {
    await take('loads the script')
    await client.flushall('SYNC')
    const before = await keptMemory()
    let stored = 0
    await keepInFlight(
      16,
      () => stored < manyKeys.keyCount,
      () => take(keyAt(stored++)),
    )
    assert.equal(await client.dbsize(), stored, 'Not every key is stored.')
    return ((await keptMemory()) - before) / stored
  }
}

async function prepareHttp({ name, ports, framework }) {
  const client = await connect(ports, name)
  const prefix = ownPrefix()
  const options = await createStoreOptions[libraryOf(name)](client, prefix)
  const server = await createApp({ framework, name: libraryOf(name), limit: generousLimit, options })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const round = async () => {
    const { unsuccessful, perSecond } = await wrk(server.address().port, -1)
    assert.equal(unsuccessful, 0, 'Not every response was a 200.')
    assert.equal((await client.keys(`${prefix}*`)).length, 1, 'The key is not in Redis.')
    return perSecond
  }
  await round() // warms up
  return round
}

export const prepare = (spec) =>
  ({ load: prepareLoad, bytes: prepareBytes, http: prepareHttp })[spec.kind](spec)

const figure = (results, field) => mapValues(results, (rounds) => rounds.map((round) => round[field]))

const load = (names, spec, rounds) =>
  compare({ suite, names, spec: { kind: 'load', ...manyKeys, ...spec }, rounds })

async function onOneServer({ port }, rounds) {
  const ports = [port]
  const results = await load(redisContenders, { ports, timed: true }, rounds)
  printComparison('µs of Redis CPU a decision: 256 in flight, 10,000 keys', figure(results, 'cpuMicros'), 2)
  printComparison('p99 latency in ms: 256 in flight, 10,000 keys', figure(results, 'p99Ms'), 2)

  const bytes = await compare({
    suite,
    names: ['spillway', ...peers],
    spec: { kind: 'bytes', ports },
    rounds: 1,
  })
  printComparison('Bytes of Redis memory a key, at 10,000 keys', bytes)

  for (const [framework, peer] of Object.entries(peerOn)) {
    const names = ['spillway', ...bothWays(peer)]
    const spec = { kind: 'http', ports, framework }
    // A round of wrk is several times as long as the others.
    const speeds = await compare({ suite, names, spec, rounds: Math.ceil(rounds / 3), core: 0 })
    printComparison(`${framework}: allowed requests a second, 32 connections, one key`, speeds)
  }
}

export async function run({ rounds }) {
  requireWrk()
  const server = await startRedis()
  try {
    await onOneServer(server, rounds)
  } finally {
    await server.stop()
  }
}
