// The growth phase: each parser's CPU time, as hostile input grows tenfold.
import { rmSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { build } from 'tsdown'
import { MAX_GROWTH, steepestStep } from '../checks/growth.js'
import { hostileCases } from './hostile.js'

const SAMPLE_MS = 15
/** Under node_modules, from where the bundle finds its dependencies. */
const BUNDLE = new URL('../../../node_modules/.cache/soak-parsers/', import.meta.url)

async function loadParsers() {
  const entry = fileURLToPath(new URL('entry.ts', import.meta.url))
  await build({ config: false, entry, outDir: fileURLToPath(BUNDLE), dts: false, logLevel: 'error' })
  try {
    return await import(new URL('entry.mjs', BUNDLE))
  } finally {
    rmSync(BUNDLE, { recursive: true })
  }
}

/** CPU time, which other processes disturb far less than they do the clock. */
async function cpuMsOf(parse) {
  const start = process.cpuUsage()
  for (let calls = 1; ; calls++) {
    try {
      await parse()
    } catch (error) {
      if (error.name !== 'SpillwayError') throw error
    }
    const { user, system } = process.cpuUsage(start)
    const ms = (user + system) / 1000
    if (ms >= SAMPLE_MS) return ms / calls
  }
}

export async function soakGrowth(_options, findings) {
  const steps = []
  for (const { name, sizes, prepare } of hostileCases(await loadParsers()))
    steps.push({ name, ...(await steepestStep(sizes, (size) => cpuMsOf(prepare(size)))) })
  const tooSteep = steps.filter(({ growth }) => growth > MAX_GROWTH)
  findings.add(
    tooSteep.map((step) => ['A parser takes more than linear time', step]),
    'growth',
  )
  const { name, growth } = steps.reduce((a, b) => (b.growth > a.growth ? b : a))
  console.log(
    `${steps.length} shapes of input. At worst, tenfold input took ${growth.toFixed(0)} times as long: ${name}`,
  )
}
