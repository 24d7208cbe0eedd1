// Decisions a second on one busy key in Redis with `lease: true`, and the round trips that they take.
import { startRedis } from '../../support/redis/servers.js'
import { connect, leasing, redisContenders } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { prepare as prepareLoad, readInfo } from '../harness/redis-load.js'
import { mapValues, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 5

export async function prepare(spec) {
  const round = await prepareLoad(spec)
  const client = await connect(spec.ports)
  const scriptCalls = () => readInfo(client, 'commandstats', /cmdstat_eval(?:sha)?:calls=(\d+)/g)
  return async () => {
    const before = await scriptCalls()
    const result = await round()
    return { ...result, roundTrips: (await scriptCalls()) - before }
  }
}

export async function run({ rounds }) {
  const redis = await startRedis()
  try {
    const names = [leasing, ...redisContenders]
    const spec = { ports: [redis.port], keyCount: 1, inFlight: 1 }
    const results = await compare({ suite: import.meta.url, names, spec, rounds })
    const speeds = mapValues(results, (each) => each.map(({ perSecond }) => perSecond))
    const medians = printComparison('Decisions a second: one in flight, one key', speeds)
    const bestPeer = Math.max(
      ...names.filter((name) => !name.startsWith('spillway')).map((name) => medians[name]),
    )
    printTarget('speed against the best peer', medians[leasing] / bestPeer, { atLeast: 20 })
    const fewest = Math.min(...results[leasing].map(({ decisions, roundTrips }) => decisions / roundTrips))
    printTarget('decisions for each round trip, in the worst round', fewest, { atLeast: 50, unit: '' })
  } finally {
    await redis.stop()
  }
}
