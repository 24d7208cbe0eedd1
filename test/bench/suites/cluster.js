// Exact decisions a second between one worker of node:cluster and its primary.
import assert from 'node:assert/strict'
import { clusterStore, serveClusterStore } from '@spillway/cluster'
import { createLimiter } from '@spillway/core'
import { RateLimiterCluster, RateLimiterClusterMaster } from 'rate-limiter-flexible'
import { distinctKeys, scatteringPrime } from '../contenders/limiters.js'
import { compare } from '../harness/compare.js'
import { inWorker } from '../harness/in-worker.js'
import { keepInFlight, manyInFlight } from '../harness/redis-load.js'
import { printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 5

const limit = 1e9
const warmUpMs = 400
const roundMs = 200

/** `connect` returns a function that takes a token and resolves with the number left. */
const contenders = {
  spillway: {
    serve: () => serveClusterStore(),
    connect() {
      const store = clusterStore({ timeout: '30s', onError: 'deny' })
      const limiter = createLimiter({ name: 'bench', rate: '1/day', capacity: limit, store })
      return (key) => limiter.take(key).then(({ remaining }) => remaining)
    },
  },
  'rate-limiter-flexible': {
    serve: () => new RateLimiterClusterMaster(),
    connect() {
      const limiter = new RateLimiterCluster({ keyPrefix: 'bench', points: limit, duration: 86_400 })
      return (key) => limiter.consume(key).then(({ remainingPoints }) => remainingPoints)
    },
  },
}

const loads = [
  { title: '256 in flight, 10,000 keys', atLeast: 3, keyCount: 10_000, inFlight: manyInFlight },
  { title: '256 in flight, one key', atLeast: 3, keyCount: 1, inFlight: manyInFlight },
  { title: 'one in flight, 10,000 keys', keyCount: 10_000, inFlight: 1 },
]

async function prepareWorker({ name, keyCount, inFlight }) {
  const take = contenders[name].connect()
  const keys = distinctKeys(keyCount)
  let calls = 0
  let callsOnFirstKey = 0
  const call = () => {
    const index = (calls++ * scatteringPrime) % keyCount
    if (index === 0) callsOnFirstKey++
    return take(keys[index])
  }

  async function round(ms) {
    const callsBefore = calls
    const start = performance.now()
    let isRunning = true
    setTimeout(() => (isRunning = false), ms)
    await keepInFlight(inFlight, () => isRunning, call)
    const perSecond = ((calls - callsBefore) * 1000) / (performance.now() - start)
    assert.equal(limit - (await take(keys[0])), ++callsOnFirstKey, `${name} did not count exactly.`)
    return perSecond
  }

  await keepInFlight(manyInFlight, () => calls < keyCount, call) // stores every key
  await round(warmUpMs)
  return () => round(roundMs)
}

export const prepare = (spec) => inWorker(contenders[spec.name].serve, () => prepareWorker(spec))

export async function run({ rounds }) {
  for (const { title, atLeast, ...spec } of loads) {
    const speeds = await compare({ suite: import.meta.url, names: Object.keys(contenders), spec, rounds })
    const { spillway, ...others } = printComparison(`Decisions a second: ${title}`, speeds)
    if (atLeast)
      printTarget('speed against the peer', spillway / Math.max(...Object.values(others)), { atLeast })
  }
}
