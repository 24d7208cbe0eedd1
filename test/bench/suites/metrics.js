// What metrics add to the time of an allowed decision in memory.
import assert from 'node:assert/strict'
import { caller, distinctKeys } from '../contenders/limiters.js'
import { compare } from '../harness/compare.js'
import { format, printComparison, printTarget } from '../harness/report.js'

export const defaultRounds = 11

const callsPerRound = 200_000

/** Each instruments a limiter, and returns a function that scrapes the number of its requests. */
const exporters = {
  async 'with prom-client'(limiter, { toPrometheus }) {
    const { Registry } = await import('prom-client')
    const registry = new Registry()
    toPrometheus(limiter, registry)
    return async () => (await registry.getSingleMetric('spillway_requests_total').get()).values[0].value
  },

  async 'with OpenTelemetry'(limiter, { toOpenTelemetry }) {
    const { MeterProvider, MetricReader } = await import('@opentelemetry/sdk-metrics')
    const reader = new (class extends MetricReader {})()
    toOpenTelemetry(limiter, new MeterProvider({ readers: [reader] }).getMeter('spillway'))
    return async () => {
      const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0]
      return metrics.find(({ descriptor }) => descriptor.name === 'spillway.requests').dataPoints[0].value
    }
  },
}

export async function prepare({ name, keyCount }) {
  const { createLimiter } = await import('@spillway/core')
  const limiter = createLimiter({ rate: '1/h', capacity: 1e9 })
  const scrape = await exporters[name]?.(limiter, await import('@spillway/metrics'))
  const remaining = (decision) => (decision.allowed ? decision.remaining : -1)
  const call = caller({ take: (key) => limiter.take(key), remaining }, distinctKeys(keyCount))
  for (let warmUp = 0; warmUp < 20; warmUp++) await call(callsPerRound / 10)
  return async () => {
    const start = performance.now()
    await call(callsPerRound)
    const ns = ((performance.now() - start) * 1e6) / callsPerRound
    if (scrape) assert.equal(await scrape(), limiter.stats().allowed, 'Not every decision was counted.')
    return ns
  }
}

export async function run({ rounds }) {
  const names = ['spillway', ...Object.keys(exporters)]
  for (const keyCount of [1, 10_000]) {
    const results = await compare({ suite: import.meta.url, names, spec: { keyCount }, rounds, launches: 2 })
    const time = printComparison(`ns a decision, keys: ${format(keyCount)}`, results)
    for (const name of Object.keys(exporters)) {
      printTarget(`time ${name}`, time[name] / time.spillway, { atMost: 1.25 })
    }
  }
}
