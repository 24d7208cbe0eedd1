import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import { createLimiter } from '@spillway/core'
import { toOpenTelemetry } from '@spillway/metrics'
import { expect, it } from 'vitest'

it('gives each instrument a unit that leaves its published name alone', async () => {
  const reader = new (class extends MetricReader {})()
  const limiter = createLimiter({ rate: '1/h' })
  toOpenTelemetry(limiter, new MeterProvider({ readers: [reader] }).getMeter('spillway'))
  limiter.take('a')
  const { metrics } = (await reader.collect()).resourceMetrics.scopeMetrics[0]
  const units = Object.fromEntries(metrics.map(({ descriptor }) => [descriptor.name, descriptor.unit]))
  expect(units).toMatchObject({
    'spillway.requests': '{request}',
    'spillway.queue_wait_seconds_sum': '{second}',
    'spillway.queue_wait_seconds_count': '{observation}',
  })
  for (const unit of Object.values(units)) expect(unit).toMatch(/^\{\w+\}$/)
})
