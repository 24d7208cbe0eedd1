// What queue() costs while nobody waits, how closely a long line follows its rate, and the CPU for each waiter.
import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { generousLimit } from '../contenders/apps.js'
import { compare } from '../harness/compare.js'
import { MemoryConnection } from '../harness/memory-connection.js'
import { format, mapValues, median, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 5

const waiters = 10_000
const perSecond = 5000
const requestsPerRound = 1000
const withQueue = 'with queue()'

/**
 * Each makes one limiter for all rounds, as a service has. It returns a function that starts a round on an empty
 * bucket, and gives a function that waits for one token.
 */
const lines = {
  async spillway(rate, bounds) {
    const { createLimiter } = await import('@spillway/core')
    const limiter = createLimiter({ rate: `${rate}/s`, initial: 0 })
    return (key) => () => limiter.wait(key, bounds)
  },
  async 'rate-limiter-flexible'(rate) {
    const { RateLimiterMemory, RateLimiterQueue } = await import('rate-limiter-flexible')
    const line = new RateLimiterQueue(new RateLimiterMemory({ points: rate, duration: 1 }))
    return async (key) => {
      await line.removeTokens(rate, key)
      return () => line.removeTokens(1, key)
    }
  },
  async bottleneck(rate) {
    const { default: Bottleneck } = await import('bottleneck')
    const line = new Bottleneck({
      reservoir: 0,
      reservoirRefreshAmount: rate / 4,
      reservoirRefreshInterval: 250,
    })
    return () => () => line.schedule(async () => {})
  },
}

async function drain(startRound, count) {
  globalThis.gc()
  const wait = await startRound(randomUUID())
  const cpuBefore = process.cpuUsage()
  const start = performance.now()
  const results = await Promise.all(Array.from({ length: count }, wait))
  const ms = performance.now() - start
  const { user, system } = process.cpuUsage(cpuBefore)
  assert(
    results.every((result) => result?.allowed !== false),
    'A waiter was refused.',
  )
  return { ms, cpu: (user + system) / count }
}

async function prepareRequests(name) {
  const { default: express } = await import('express')
  const { queue, rateLimit } = await import('@spillway/express')
  const onLimit = name === withQueue ? queue() : undefined
  const app = express().use(rateLimit({ rate: `${generousLimit}/day`, onLimit }))
  app.get('/', (_request, response) => void response.json({ hello: 'world' }))
  const connection = new MemoryConnection(createServer(app), '203.0.113.1')
  const round = async () => {
    const start = performance.now()
    for (let sent = 0; sent < requestsPerRound; sent++)
      assert((await connection.get()).startsWith('HTTP/1.1 200'))
    return ((performance.now() - start) * 1000) / requestsPerRound
  }
  for (let warmUp = 0; warmUp < 8; warmUp++) await round()
  return round
}

export async function prepare({ name, rate, count, warmUp, bounds }) {
  if (rate === undefined) return prepareRequests(name)
  const startRound = await lines[name](rate, bounds)
  await drain(startRound, warmUp)
  return () => drain(startRound, count)
}

const measure = (names, spec, rounds) => compare({ suite: import.meta.url, names, spec, rounds })
const figures = (results, figure) => mapValues(results, (rounds) => rounds.map((round) => round[figure]))

async function runIdle(rounds) {
  const results = await measure(['spillway', withQueue], {}, rounds * 3)
  printComparison('Express: µs an allowed request, nobody waiting', results, 1)
  const ratios = results[withQueue].map((time, round) => time / results.spillway[round])
  printTarget('time with queue(), allowing for noise', median(ratios), { atMost: 1.05 })
}

async function runDrain(rounds) {
  const spec = { rate: perSecond, count: waiters, warmUp: waiters }
  const results = await measure(['spillway', 'rate-limiter-flexible'], spec, rounds)
  const time = printComparison(
    `ms to drain ${format(waiters)} at ${format(perSecond)}/s`,
    figures(results, 'ms'),
  )
  const idealMs = (waiters / perSecond) * 1000
  printTarget('off the ideal time', Math.abs(time.spillway / idealMs - 1) * 100, { atMost: 2, unit: '%' })

  // Bottleneck spends timers on each job, and cannot reach the rate. A full line would take it too long.
  Object.assign(results, await measure(['bottleneck'], { ...spec, count: 1000, warmUp: 100 }, 1))
  const cpu = printComparison('µs of CPU a waiter (bottleneck: 1,000 waiters)', figures(results, 'cpu'), 1)
  for (const peer of ['rate-limiter-flexible', 'bottleneck']) {
    printTarget(`CPU against ${peer}`, cpu.spillway / cpu[peer], { atMost: 0.5 })
  }
}

/** Both lengths have the same options, and a higher rate, so that the long line drains in two seconds. */
async function runGrowth(rounds) {
  const rate = perSecond * 10
  const bounds = { maxPerKey: waiters * 10, maxTotal: waiters * 10 }
  const cpuAt = async (count) =>
    figures(await measure(['spillway'], { rate, count, warmUp: waiters, bounds }, rounds), 'cpu').spillway
  const results = { spillway: await cpuAt(waiters), 'ten times as many': await cpuAt(waiters * 10) }
  const cpu = printComparison(`µs of CPU a waiter, ${format(waiters)} at ${format(rate)}/s`, results, 1)
  printTarget('CPU in the longer line', cpu['ten times as many'] / cpu.spillway, { atMost: 1 })
}

export async function run({ rounds }) {
  await runIdle(rounds)
  await runDrain(rounds)
  await runGrowth(rounds)
}
