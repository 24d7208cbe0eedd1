// The time of one allowed decision in memory, on keys that the limiter already holds.
import { buildRelease } from '../../release/release.js'
import { caller, distinctKeys, freshKeys, limiters, otherLimiters } from '../contenders/limiters.js'
import { compare } from '../harness/compare.js'
import { format, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 15

/** The least that an exact limiter does: it reads a monotonic clock, and finds the key. */
function floor() {
  const buckets = new Map()
  const take = (key) => {
    const [seconds, nanos] = process.hrtime()
    let bucket = buckets.get(key)
    if (bucket === undefined) buckets.set(key, (bucket = { seenAt: 0 }))
    bucket.seenAt = seconds * 1e9 + nanos
    return bucket
  }
  return { take, remaining: ({ seenAt }) => seenAt }
}

const RELEASE = '0.2.0'

async function createTwoLimits(libraryUrl) {
  const { createLimiter } = await import(libraryUrl)
  const size = { rate: '1/h', capacity: 1e9 }
  const limiter = createLimiter({
    limits: [
      { name: 'user', key: (user) => user, ...size },
      { name: 'tenant', key: () => 'tenant', ...size },
    ],
  })
  return {
    take: (key) => limiter.take(key),
    remaining: ({ allowed, remaining }) => (allowed ? remaining : -1),
  }
}

const contenders = { ...limiters, 'a clock and a Map alone': floor }
const manyKeys = 1_000_000
const retained = []
const callsPerRound = 200_000

export async function prepare({ name, keyCount, releaseUrl }) {
  const libraryUrl = name === RELEASE ? releaseUrl : '@spillway/core'
  if (name === 'spillway' || name === RELEASE) retained.push(await otherLimiters(libraryUrl))
  const keys = keyCount === manyKeys ? freshKeys(keyCount) : distinctKeys(keyCount)
  const contender = await (releaseUrl ? createTwoLimits(libraryUrl) : contenders[name](keyCount))
  // Added in another order than they are visited in, or each entry would lie beside the last.
  await caller(contender, keys, 1)(keyCount)
  const call = caller(contender, keys)
  globalThis.gc()
  for (let warmUp = 0; warmUp < 20; warmUp++) await call(callsPerRound / 10)
  return async () => {
    const start = performance.now()
    await call(callsPerRound)
    return ((performance.now() - start) * 1e6) / callsPerRound
  }
}

export async function run({ rounds }) {
  for (const keyCount of [1, 10_000, manyKeys]) {
    const names = Object.keys(contenders)
    const results = await compare({ suite: import.meta.url, names, spec: { keyCount }, rounds })
    const time = printComparison(
      `ns a decision, keys: ${format(keyCount)}${keyCount === manyKeys ? ', each a new string' : ''}`,
      results,
    )
    const atLeast = keyCount === 1 ? 1.1 : 1.3
    printTarget('speed against express-rate-limit', time['express-rate-limit'] / time.spillway, { atLeast })
    printTarget('time against the floor', time.spillway / time['a clock and a Map alone'], { atMost: 1.5 })
  }
  await compareTwoLimits(rounds)
}

async function compareTwoLimits(rounds) {
  const release = await buildRelease(RELEASE)
  try {
    const spec = { keyCount: 10_000, releaseUrl: release.url }
    const results = await compare({ suite: import.meta.url, names: ['spillway', RELEASE], spec, rounds })
    const time = printComparison('ns a decision with two limits and key functions, keys: 10,000', results)
    printTarget(`speed against ${RELEASE}`, time[RELEASE] / time.spillway, { atLeast: 1.6 })
  } finally {
    release.remove()
  }
}
