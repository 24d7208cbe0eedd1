// The time of an allowed calendar decision in memory, against a token bucket's on the same subjects.
import { caller, keyAt } from '../contenders/limiters.js'
import { spillwaySizes } from '../contenders/redis.js'
import { compare } from '../harness/compare.js'
import { format, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 15

const callsPerRound = 300_000
const zones = Intl.supportedValuesOf('timeZone')
  .filter((_, index) => index % 20 === 0)
  .slice(0, 20)
const key = ({ id }) => id

export async function prepare({ name, tenants, isPersonal }) {
  const { createLimiter, memoryStore } = await import('@spillway/core')
  const cycle = isPersonal && { anchor: ({ since }) => since, timeZone: ({ zone }) => zone }
  const sizes = name === 'spillway' ? { rate: '1e9/month', ...cycle } : spillwaySizes(1e9)
  const limiter = createLimiter({ key, store: memoryStore(), ...sizes })
  const subjects = Array.from({ length: tenants }, (_, index) => ({
    id: keyAt(index),
    since: new Date(Date.UTC(2024, 0) + index * 611_953),
    zone: zones[index % zones.length],
  }))
  const remaining = (decision) => (decision.allowed ? decision.remaining : -1)
  const call = caller({ take: (subject) => limiter.take(subject), remaining }, subjects)
  for (let warmUp = 0; warmUp < 20; warmUp++) call(callsPerRound / 10)
  return () => {
    const start = performance.now()
    call(callsPerRound)
    return ((performance.now() - start) * 1e6) / callsPerRound
  }
}

export async function run({ rounds }) {
  for (const spec of [{ tenants: 10_000 }, { tenants: 100_000, isPersonal: true }]) {
    const results = await compare({
      suite: import.meta.url,
      names: ['spillway', 'token bucket'],
      spec,
      rounds,
    })
    const title = `ns a decision, ${format(spec.tenants)} keys${spec.isPersonal ? ', each with its anchor, in 20 zones' : ''}`
    const time = printComparison(title, results)
    printTarget("time against a token bucket's", time.spillway / time['token bucket'], { atMost: 1.3 })
  }
}
