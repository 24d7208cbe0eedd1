// Timed rounds of allowed decisions on Redis, for the `redis`, `redis-cluster` and `redis-detail` suites.
import assert from 'node:assert/strict'
import { distinctKeys, scatteringPrime } from '../contenders/limiters.js'
import { connect, oneLimit, severalLimits } from '../contenders/redis.js'

const limit = 1e9
const tenantCount = 100
/** V8 optimises a function after some thousands of calls, which take seconds when they go one at a time. */
const warmUpCalls = 40_000
const roundMs = 150

export const manyInFlight = 256

/** Keeps `inFlight` calls of `call` going for as long as `more()` holds. */
export async function keepInFlight(inFlight, more, call) {
  const loop = async () => {
    while (more()) await call()
  }
  await Promise.all(Array.from({ length: inFlight }, loop))
}

/** The sum of the numbers that `pattern` finds in a section of INFO, over all the nodes. */
export async function readInfo(client, section, pattern) {
  const nodes = client.isCluster ? client.nodes('master') : [client]
  const texts = await Promise.all(nodes.map((node) => node.info(section)))
  return [...texts.join().matchAll(pattern)].reduce((sum, match) => sum + Number(match[1]), 0)
}

/** Keeps a contender's keys apart from the others', at the same length for all. */
export const ownPrefix = () => `${process.pid.toString(36).padStart(5, '0')}:`

const cpuSeconds = (client) => readInfo(client, 'cpu', /used_cpu_(?:sys|user):([\d.]+)/g)

/** With `fields`, each decision has a limit on each. With `timed`, rounds give their p99 too. */
export async function prepare({ name, ports, keyCount, inFlight, fields, shardBy, timed }) {
  const client = await connect(ports, name)
  const settings = { name, client, prefix: ownPrefix(), limit, fields, shardBy }
  const take = await (fields ? severalLimits : oneLimit)(settings)
  const subjects = distinctKeys(keyCount).map((user, index) =>
    fields ? { user, tenant: `t${index % tenantCount}`, service: 'all' } : user,
  )

  const counts = new Uint32Array(keyCount)
  let calls = 0
  let latencies = []
  const check = (left) => assert(left >= 0, 'A call was not allowed.')
  const takeAt = (index) => {
    calls++
    counts[index]++
    return take(subjects[index])
  }
  const untimedCall = () => takeAt((calls * scatteringPrime) % keyCount).then(check)
  const timedCall = async () => {
    const start = performance.now()
    await untimedCall()
    latencies.push(performance.now() - start)
  }

  /** The first subject's busiest bucket must lack one token for each call that reached it. */
  async function checkExact() {
    const left = await takeAt(0)
    const step = { user: keyCount, tenant: tenantCount, service: 1 }[fields?.at(-1) ?? 'user']
    const charged = counts.reduce((sum, count, index) => (index % step === 0 ? sum + count : sum), 0)
    assert.equal(limit - left, charged, `${name} did not count exactly.`)
  }

  async function round(ms) {
    latencies = []
    const callsBefore = calls
    const cpuBefore = await cpuSeconds(client)
    const start = performance.now()
    // A timer, because reading the clock at each call would weigh on the fastest contender.
    let isRunning = true
    setTimeout(() => (isRunning = false), ms)
    await keepInFlight(inFlight, () => isRunning, timed ? timedCall : untimedCall)
    const seconds = (performance.now() - start) / 1000
    const decisions = calls - callsBefore
    const cpu = (await cpuSeconds(client)) - cpuBefore
    await checkExact()
    return {
      decisions,
      perSecond: decisions / seconds,
      cpuMicros: (cpu * 1e6) / decisions,
      p99Ms: Float64Array.from(latencies).sort()[Math.floor(latencies.length * 0.99)],
    }
  }

  await keepInFlight(manyInFlight, () => calls < keyCount, untimedCall) // stores every key
  while (calls < keyCount + warmUpCalls) await round(roundMs)
  return () => round(roundMs)
}

/** Returns a function that makes `calls` more calls, over the keys in a scattered order. */
export function callerInFlight(call, keys, inFlight) {
  let made = 0
  return (calls) => {
    const last = made + calls
    return keepInFlight(
      inFlight,
      () => made < last,
      () => call(keys[(made++ * scatteringPrime) % keys.length]),
    )
  }
}
