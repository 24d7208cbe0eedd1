// Exact decisions a second on one Redis, and how much of a flood reaches it.
import assert from 'node:assert/strict'
import { setTimeout as sleep } from 'node:timers/promises'
import { startRedis } from '../../support/redis/servers.js'
import { blockingPeer, connect, oneLimit, redisContenders } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { manyInFlight, ownPrefix, prepare as prepareLoad, readInfo } from '../harness/redis-load.js'
import { format, mapValues, printComparison, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 15

const manyKeys = { keyCount: 10_000, inFlight: manyInFlight }

const loads = [
  { title: '256 in flight, 10,000 keys', atLeast: 2.3, ...manyKeys },
  { title: '256 in flight, one key', atLeast: 10, ...manyKeys, keyCount: 1 },
  { title: 'one in flight, 10,000 keys', atLeast: 0.7, ...manyKeys, inFlight: 1 },
  { title: '256 in flight, three limits', atLeast: 3, ...manyKeys, fields: ['user', 'tenant', 'service'] },
]

/** A request each half millisecond, for longer than Spillway remembers a refusal. */
const flood = { requests: 2400, gapMs: 0.5 }

/** One request at a time, so that each script call is one request and batching hides none. */
async function prepareFlood({ name, ports }) {
  const client = await connect(ports)
  const take = await oneLimit({ name, client, prefix: ownPrefix(), limit: 1 })
  const scriptCalls = () => readInfo(client, 'commandstats', /cmdstat_eval(?:sha)?:calls=(\d+)/g)
  assert.equal(await take('flooder'), 0)
  return async () => {
    const before = await scriptCalls()
    const start = performance.now()
    for (let sent = 0; sent < flood.requests; sent++) {
      if (performance.now() < start + sent * flood.gapMs) await sleep(1)
      assert((await take('flooder')) < 0, 'A request of the flood was allowed.')
    }
    return (((await scriptCalls()) - before) * 100) / flood.requests
  }
}

export const prepare = (spec) => (spec.isFlood ? prepareFlood(spec) : prepareLoad(spec))

async function measure(ports, rounds) {
  const suite = import.meta.url
  for (const { title, atLeast, ...load } of loads) {
    const results = await compare({ suite, names: redisContenders, spec: { ports, ...load }, rounds })
    const speeds = mapValues(results, (each) => each.map(({ perSecond }) => perSecond))
    const { spillway, ...others } = printComparison(`Decisions a second: ${title}`, speeds)
    printTarget('speed against the best peer', spillway / Math.max(...Object.values(others)), { atLeast })
  }

  // The other peers send every request, as rate-limiter-flexible does by default.
  const names = ['spillway', 'rate-limiter-flexible', blockingPeer]
  const shares = await compare({ suite, names, spec: { ports, isFlood: true }, rounds: 1 })
  printTable('A flood of 2,000 requests a second on one refused key', [
    ['', '% that reach Redis'],
    ...names.map((name) => [name, format(shares[name][0], 2)]),
  ])
  printTarget('share that reaches Redis', shares.spillway[0], { atMost: 1, unit: '%' })
}

export async function run({ rounds }) {
  const redis = await startRedis()
  try {
    await measure([redis.port], rounds)
  } finally {
    await redis.stop()
  }
}
