// The time of an allowed decision under each algorithm, against the token bucket's, in memory and on Redis.
import assert from 'node:assert/strict'
import { startRedis } from '../../support/redis/servers.js'
import { caller, distinctKeys, scatteringPrime } from '../contenders/limiters.js'
import { connect, spillwayOptions, spillwaySizes } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { keepInFlight, manyInFlight, ownPrefix } from '../harness/redis-load.js'
import { format, mapValues, median, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 21

const keyCount = 10_000
const quota = { tokens: 1e9, per: '1 day' }

// A leaky bucket allows a call only when it has drained, and a store may by then have dropped it. That is other
// work than updating a bucket in use, so it is compared with a token bucket that refills as quickly.
const quickly = '1000000/s'
const contenders = {
  'token-bucket': { options: spillwaySizes(quota.tokens) },
  stepped: { options: { algorithm: 'stepped', rate: quota }, against: 'token-bucket' },
  'fixed-window': { options: { algorithm: 'fixed-window', rate: quota }, against: 'token-bucket' },
  'sliding-window': { options: { algorithm: 'sliding-window', rate: quota }, against: 'token-bucket' },
  'token-bucket, always full': { options: { rate: quickly, capacity: 1 } },
  'leaky-bucket': {
    options: { algorithm: 'leaky-bucket', rate: quickly },
    against: 'token-bucket, always full',
  },
}

function inMemory(limiter, keys) {
  const remaining = (decision) => (decision.allowed ? decision.remaining : -1)
  return caller({ take: (key) => limiter.take(key), remaining }, keys)
}

function onRedis(limiter, keys) {
  let made = 0
  const call = async () => {
    const { allowed } = await limiter.take(keys[(made++ * scatteringPrime) % keyCount])
    assert(allowed, 'A call was not allowed.')
  }
  return (calls) => {
    const last = made + calls
    return keepInFlight(manyInFlight, () => made < last, call)
  }
}

export async function prepare({ name, ports, callsPerRound }) {
  const { createLimiter } = await import('@spillway/core')
  const shared = ports && (await spillwayOptions(await connect(ports), ownPrefix()))
  const limiter = createLimiter({ ...shared, ...contenders[name].options })
  const call = (ports ? onRedis : inMemory)(limiter, distinctKeys(keyCount))
  for (let warmUp = 0; warmUp < 20; warmUp++) await call(callsPerRound / 10)
  return async () => {
    const start = performance.now()
    await call(callsPerRound)
    return ((performance.now() - start) * 1e6) / callsPerRound
  }
}

async function measure(where, spec, rounds) {
  const results = await compare({ suite: import.meta.url, names: Object.keys(contenders), spec, rounds })
  const time = mapValues(results, median)
  printTable(`ns a decision ${where}, ${format(keyCount)} keys`, [
    ['', 'median'],
    ...Object.entries(time).map(([name, ns]) => [name, format(ns)]),
  ])
  for (const [name, { against }] of Object.entries(contenders)) {
    if (against) printTarget(`${name} against ${against}`, time[name] / time[against], { atMost: 1.5 })
  }
}

export async function run({ rounds }) {
  await measure('in memory', { callsPerRound: 300_000 }, rounds)
  const redis = await startRedis()
  try {
    await measure(
      `on Redis, ${manyInFlight} in flight`,
      { ports: [redis.port], callsPerRound: 15_000 },
      rounds,
    )
  } finally {
    await redis.stop()
  }
}
