// How a replay scales, and its speed beside only reading the log and splitting it into lines.
import assert from 'node:assert/strict'
import { appendFileSync, createReadStream, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { keyAt, scatteringPrime } from '../contenders/limiters.js'
import { compare } from '../harness/compare.js'
import { format, mapValues, median, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 1

const clients = 10_000
const linesPerWrite = 100_000

/** A day of requests, a minute out of order. */
function writeLog(path, lines) {
  for (let from = 0; from < lines; from += linesPerWrite) {
    const part = Array.from({ length: linesPerWrite }, (_, offset) => {
      const n = from + offset
      const time = new Date((Math.floor((n / lines) * 86_000) + ((n * 37) % 60)) * 1000)
        .toISOString()
        .slice(11, 19)
      return `${keyAt((n * scatteringPrime) % clients)} - - [17/May/2025:${time} +0000] "GET /page/${n % 997} HTTP/1.1" 200 512\n`
    })
    appendFileSync(path, part.join(''))
  }
}

const countRequests = {
  async spillway(path) {
    const { readLog, replay } = await import('@spillway/cli')
    const { allowed, refused } = replay(await readLog([path]), { rate: '10/min', capacity: 10 })
    return allowed + refused
  },
  async readline(path) {
    let count = 0
    const lines = createInterface({ input: createReadStream(path), crlfDelay: Infinity })
    await new Promise((resolve) => lines.on('line', () => count++).on('close', resolve))
    return count
  },
}

export const prepare =
  ({ name, path, lines }) =>
  async () => {
    const start = performance.now()
    assert.equal(await countRequests[name](path), lines)
    return { ms: performance.now() - start, megabytes: process.resourceUsage().maxRSS / 1000 }
  }

export async function run({ rounds }) {
  const folder = mkdtempSync(join(tmpdir(), 'spillway-bench-'))
  const measure = async (lines) => {
    const spec = { path: join(folder, `${lines}.log`), lines }
    writeLog(spec.path, lines)
    const names = Object.keys(countRequests)
    const results = await compare({ suite: import.meta.url, names, spec, rounds: 1, launches: rounds })
    const ms = printComparison(
      `ms for ${format(lines)} lines`,
      mapValues(results, (each) => each.map((round) => round.ms)),
    )
    printTarget('speed against readline alone', ms.readline / ms.spillway, { atLeast: 0.5 })
    return { ms: ms.spillway, megabytes: median(results.spillway.map((round) => round.megabytes)) }
  }
  try {
    const small = await measure(1e6)
    const large = await measure(1e7)
    printTarget('time for ten times the lines', large.ms / small.ms, { atMost: 12 })
    printTarget('peak memory', large.megabytes, { atMost: 500, unit: ' MB' })
  } finally {
    rmSync(folder, { recursive: true })
  }
}
