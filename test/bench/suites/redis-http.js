// The CPU time that a limiter on Redis adds to a request in Node, over sockets.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { join } from 'node:path'
import { startRedis } from '../../support/redis/servers.js'
import { bare, createApp, generousLimit, peerOn } from '../contenders/apps.js'
import { bothWays, connect, createStoreOptions, libraryOf } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { ownPrefix } from '../harness/redis-load.js'
import { mapValues, printComparison, printTarget } from '../harness/report.js'
import { requireWrk, wrk } from '../harness/wrk.js'

export const defaultRounds = 5

const WARM_UP_ROUNDS = 2
const load = { connections: 64, script: join(import.meta.dirname, '../harness/client-keys.lua') }
const getClientKey = (request) => request.headers['x-client']

export async function prepare({ name, ports, framework }) {
  const client = await connect(ports, name)
  const prefix = ownPrefix()
  const library = libraryOf(name)
  const options = name !== bare && {
    ...(await createStoreOptions[library](client, prefix)),
    [name === 'spillway' ? 'key' : 'keyGenerator']: getClientKey,
  }
  const server = await createApp({ framework, name: library, limit: generousLimit, options })
  await once(server.listen(0, '127.0.0.1'), 'listening')

  async function measureCpuMicros() {
    const before = process.cpuUsage()
    const { responses, unsuccessful } = await wrk(server.address().port, -1, load)
    const { user, system } = process.cpuUsage(before)
    assert.equal(unsuccessful, 0, 'Not every response was a 200.')
    return (user + system) / responses
  }

  for (let round = 0; round < WARM_UP_ROUNDS; round++) await measureCpuMicros()
  if (name !== bare)
    assert((await client.keys(`${prefix}*`)).length > load.connections, 'The keys are not in Redis.')
  return measureCpuMicros
}

export async function run({ rounds }) {
  requireWrk()
  const redis = await startRedis()
  try {
    for (const framework of ['Fastify', 'Express']) {
      const [, peer] = bothWays(peerOn[framework])
      const { [bare]: baseline, ...totals } = await compare({
        suite: import.meta.url,
        names: [bare, 'spillway', peer],
        spec: { ports: [redis.port], framework },
        rounds,
        core: 0,
      })
      const added = printComparison(
        `${framework}: µs of Node's CPU added to a request over sockets, on Redis, with 64 connections`,
        mapValues(totals, (micros) => micros.map((total, round) => total - baseline[round])),
        1,
      )
      const ratio = added.spillway > 0 && added[peer] > 0 ? added.spillway / added[peer] : NaN
      printTarget('CPU time against the auto-pipelined peer', ratio, { atMost: 0.5 })
    }
  } finally {
    await redis.stop()
  }
}
