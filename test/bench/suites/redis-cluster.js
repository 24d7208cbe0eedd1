// Exact decisions a second on a Redis Cluster.
import { startCluster } from '../../support/redis/servers.js'
import { redisContenders } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { manyInFlight } from '../harness/redis-load.js'
import { mapValues, printComparison, printTarget } from '../harness/report.js'

export { prepare } from '../harness/redis-load.js'

export const defaultRounds = 9

async function measureSpeeds(names, load, rounds) {
  const spec = { keyCount: 10_000, inFlight: manyInFlight, ...load }
  const results = await compare({ suite: import.meta.url, names, spec, rounds })
  return mapValues(results, (each) => each.map(({ perSecond }) => perSecond))
}

export async function run({ rounds }) {
  const cluster = await startCluster()
  try {
    const { ports } = cluster
    const title = `Decisions a second on a cluster of ${ports.length}: 256 in flight, 10,000 keys`
    const { spillway, ...peers } = printComparison(
      title,
      await measureSpeeds(redisContenders, { ports }, rounds),
    )
    printTarget('speed against the best peer', spillway / Math.max(...Object.values(peers)), { atLeast: 1.3 })
    const sharded = await measureSpeeds(
      ['spillway'],
      { ports, fields: ['user', 'tenant'], shardBy: 'tenant' },
      rounds,
    )
    printComparison(`${title}, user and tenant limits with shardBy`, sharded)
  } finally {
    await cluster.stop()
  }
}
