import { createServer } from 'node:http'
import { metrics } from '@opentelemetry/api'
import { createLimiter } from '@spillway/core'
import { toOpenTelemetry, toPrometheus } from '@spillway/metrics'
import { Registry } from 'prom-client'

export function build() {
  const limiter = createLimiter({ rate: '1/h' })
  const registry = new Registry()
  toPrometheus(limiter, registry)
  const stop: () => void = toOpenTelemetry(limiter, metrics.getMeter('spillway'), { name: 'api' })
  return createServer(async (_request, response) => {
    limiter.take('everyone')
    const hasRefused = (await registry.metrics()).includes('outcome="rejected"} 1')
    response.writeHead(hasRefused ? 429 : 200).end()
  }).on('close', stop)
}

// @ts-expect-error A meter is no registry.
export const mixedUp = () => toPrometheus(createLimiter(), metrics.getMeter('spillway'))
