import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics'
import * as prometheusClient from '@prometheus-io/client'
import { toOpenTelemetry, toPrometheus } from '@spillway/metrics'
import * as promClient from 'prom-client'
import { expect } from 'vitest'

/** `scrape` resolves with `{ name, labels, value }` for each series. Names lack the prefix and `_total`. */
function backend(instrument, scrape) {
  const select = async (name, labels = {}) =>
    (await scrape()).filter(
      (series) =>
        series.name === name &&
        Object.entries(labels).every(([label, text]) => series.labels[label] === text),
    )
  return {
    instrument,
    scrape,
    /** The value of the one series that matches, if there is any. */
    async value(name, labels) {
      const found = await select(name, labels)
      expect(found.length).toBeLessThan(2)
      return found[0]?.value
    },
    /** The matching series that are not 0, by one of their labels. */
    async by(label, name, labels) {
      const found = (await select(name, labels)).filter(({ value }) => value !== 0)
      return Object.fromEntries(found.map((series) => [series.labels[label], series.value]))
    },
  }
}

function prometheus({ Registry }) {
  const registry = new Registry()
  return backend(
    (limiter, options) => toPrometheus(limiter, registry, options),
    async () =>
      [...(await registry.metrics()).matchAll(/^spillway_(\w+?)(?:_total)?\{(.*)\} (\S+)$/gm)].map(
        ([, name, labels, value]) => ({
          name,
          labels: Object.fromEntries([...labels.matchAll(/(\w+)="(.*?)"/g)].map((match) => match.slice(1))),
          value: Number(value),
        }),
      ),
  )
}

function openTelemetry() {
  const reader = new (class extends MetricReader {})()
  const provider = new MeterProvider({ readers: [reader] })
  return backend(
    (limiter, options) => toOpenTelemetry(limiter, provider.getMeter('spillway'), options),
    async () => {
      const { resourceMetrics, errors } = await reader.collect()
      expect(errors).toEqual([])
      return (resourceMetrics.scopeMetrics[0]?.metrics ?? []).flatMap(({ descriptor, dataPoints }) =>
        dataPoints.map(({ attributes, value }) => ({
          name: descriptor.name.replace('spillway.', ''),
          labels: attributes,
          value,
        })),
      )
    },
  )
}

/** The OpenTelemetry SDK repeats the last value of a series that is no longer observed. */
export const exporters = [
  { name: '@prometheus-io/client', open: () => prometheus(prometheusClient), keepsStopped: false },
  { name: 'prom-client', open: () => prometheus(promClient), keepsStopped: false },
  { name: 'OpenTelemetry', open: openTelemetry, keepsStopped: true },
]
