// Taking and freeing a slot, in memory and on Redis.
import assert from 'node:assert/strict'
import { startRedis } from '../../support/redis/servers.js'
import { caller, distinctKeys } from '../contenders/limiters.js'
import { connect, spillwayOptions, spillwaySizes } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { callerInFlight, manyInFlight, ownPrefix } from '../harness/redis-load.js'
import { printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 9

const concurrent = 1000
const remaining = (decision) => (decision.allowed ? decision.remaining : -1)

const inMemory = {
  spillway({ createLimiter }) {
    const limiter = createLimiter({ concurrent })
    function take(key) {
      const decision = limiter.take(key)
      decision.release()
      return decision
    }
    return { take, remaining }
  },
  'a plain take'({ createLimiter }) {
    const limiter = createLimiter(spillwaySizes(1e9))
    return { take: (key) => limiter.take(key), remaining }
  },
  async 'p-limit'(_, keys) {
    const { default: pLimit } = await import('p-limit')
    const limits = new Map(keys.map((key) => [key, pLimit(concurrent)]))
    const work = () => 1
    return { asynchronous: true, take: (key) => limits.get(key)(work), remaining: (one) => one }
  },
}

const onRedis = {
  async spillway({ createLimiter }, ports) {
    const limiter = createLimiter({
      ...(await spillwayOptions(await connect(ports), ownPrefix())),
      concurrent,
    })
    return async (key) => {
      const decision = await limiter.take(key)
      assert(decision.allowed)
      await decision.release()
    }
  },
  'redis-semaphore': (_, ports) => semaphores(ports),
  'redis-semaphore, pipelined': (_, ports) => semaphores(ports, true),
}

async function semaphores([port], enableAutoPipelining = false) {
  const [{ Semaphore }, { Redis }] = [await import('redis-semaphore'), await import('ioredis')]
  const [client, prefix] = [new Redis({ host: '127.0.0.1', port, enableAutoPipelining }), ownPrefix()]
  return async (key) => {
    const semaphore = new Semaphore(client, prefix + key, concurrent, { acquireAttemptsLimit: 1 })
    assert(await semaphore.tryAcquire())
    await semaphore.release()
  }
}

export async function prepare({ name, ports, keyCount, inFlight, callsPerRound }) {
  const [core, keys] = [await import('@spillway/core'), distinctKeys(keyCount)]
  const call = ports
    ? callerInFlight(await onRedis[name](core, ports), keys, inFlight)
    : caller(await inMemory[name](core, keys), keys)
  for (let warmUp = 0; warmUp < 20; warmUp++) await call(callsPerRound / 5)
  return async () => {
    const start = performance.now()
    await call(callsPerRound)
    return ((performance.now() - start) * 1e6) / callsPerRound
  }
}

const loads = [
  {
    title: '256 in flight, 10,000 keys',
    atLeast: 2,
    keyCount: 10_000,
    inFlight: manyInFlight,
    callsPerRound: 8000,
  },
  { title: '256 in flight, one key', atLeast: 4, keyCount: 1, inFlight: manyInFlight, callsPerRound: 8000 },
  { title: 'a lone holder', atLeast: 0.8, keyCount: 10_000, inFlight: 1, callsPerRound: 1000 },
]

export async function run({ rounds }) {
  const measure = async (title, contenders, spec) =>
    printComparison(
      `ns to take and free a slot: ${title}`,
      await compare({ suite: import.meta.url, names: Object.keys(contenders), spec, rounds }),
    )
  const time = await measure('in memory, 10,000 keys', inMemory, { keyCount: 10_000, callsPerRound: 200_000 })
  printTarget('time against a plain take', time.spillway / time['a plain take'], { atMost: 2.5 })
  printTarget('time against p-limit', time.spillway / time['p-limit'], { atMost: 1 })

  const redis = await startRedis()
  try {
    for (const { title, atLeast, ...load } of loads) {
      const { spillway, ...peers } = await measure(`on Redis, ${title}`, onRedis, {
        ports: [redis.port],
        ...load,
      })
      printTarget('speed against redis-semaphore', Math.min(...Object.values(peers)) / spillway, { atLeast })
    }
  } finally {
    await redis.stop()
  }
}
