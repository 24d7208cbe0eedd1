// What an admin adds to a decision, with 10,000 rules in force and top() counting.
import assert from 'node:assert/strict'
import { startRedis } from '../../support/redis/servers.js'
import { caller, distinctKeys, keyAt, otherLimiters } from '../contenders/limiters.js'
import { connect, spillwayOptions, spillwaySizes } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { callerInFlight, manyInFlight, ownPrefix } from '../harness/redis-load.js'
import { printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 15

const KEYS = 10_000

/** Half are ranges that are spread over all addresses. One measured key in a hundred has an override. */
async function addRules(limiter) {
  const { createAdmin } = await import('@spillway/admin')
  const admin = createAdmin(limiter)
  const rules = Array.from({ length: 5000 }, (_, index) => [
    admin.block(`${11 + (index % 200)}.${(index * 7) % 256}.${index >> 5}.0/24`),
    admin.override(keyAt(index < 100 ? index * 100 : KEYS + index), spillwaySizes(2e9)),
  ])
  await Promise.all(rules.flat())
  assert.equal((await admin.overrides()).length, 10_000)
}

export async function prepare({ name, ports, inFlight, callsPerRound }) {
  const { createLimiter } = await import('@spillway/core')
  await otherLimiters()
  const stored = ports && (await spillwayOptions(await connect(ports), ownPrefix()))
  const limiter = createLimiter({ ...stored, ...spillwaySizes(1e9) })
  if (name === 'spillway') await addRules(limiter)
  const keys = distinctKeys(KEYS)
  const call = ports
    ? callerInFlight(async (key) => assert((await limiter.take(key)).allowed), keys, inFlight)
    : caller({ take: (key) => limiter.take(key), remaining: ({ allowed }) => (allowed ? 1 : -1) }, keys)
  for (let warmUp = 0; warmUp < 20; warmUp++) await call(callsPerRound / 5)
  return async () => {
    const start = performance.now()
    await call(callsPerRound)
    return ((performance.now() - start) * 1e6) / callsPerRound
  }
}

export async function run({ rounds }) {
  async function measure(title, atMost, spec) {
    const results = await compare({ suite: import.meta.url, names: ['spillway', 'no admin'], spec, rounds })
    const time = printComparison(`ns a decision with an admin: ${title}`, results)
    printTarget('time against no admin', time.spillway / time['no admin'], { atMost })
  }
  await measure('in memory', 1.5, { callsPerRound: 300_000 })
  const redis = await startRedis()
  try {
    await measure('on Redis, 256 in flight', 1.1, {
      ports: [redis.port],
      inFlight: manyInFlight,
      callsPerRound: 30_000,
    })
    await measure('on Redis, one at a time', 1.1, { ports: [redis.port], inFlight: 1, callsPerRound: 2000 })
  } finally {
    await redis.stop()
  }
}
