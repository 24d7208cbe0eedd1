import { HISTOGRAM_SUFFIXES, type Metric, METRICS, readAll } from './catalogue.js'
import {
  Collector,
  type Instrumentable,
  type MetricsOptions,
  requireMethod,
  type Source,
} from './collector.js'

type Labels = Record<string, string>
type Callback = (result: { observe(value: number, attributes: Labels): void }) => Promise<void>

interface Observable {
  addCallback(callback: Callback): void
}

interface InstrumentOptions {
  description: string
  unit: string
}

/** What is used of OpenTelemetry's `Meter`. It is spelled out so that the types need neither SDK. */
export interface OpenTelemetryMeter {
  createObservableCounter(name: string, options: InstrumentOptions): Observable
  createObservableUpDownCounter(name: string, options: InstrumentOptions): Observable
  createObservableGauge(name: string, options: InstrumentOptions): Observable
}

/**
 * OpenTelemetry has no histogram that is read at collection. Up-down counters stand in: they stay cumulative
 * under every exporter's defaults, and reach Prometheus without a `_total`, as a histogram's series do.
 */
const FACTORIES = {
  counter: 'createObservableCounter',
  gauge: 'createObservableGauge',
  histogram: 'createObservableUpDownCounter',
} as const satisfies Record<Metric['type'], keyof OpenTelemetryMeter>

const collectors = new WeakMap<OpenTelemetryMeter, Collector>()

/** Reports a limiter to an OpenTelemetry meter, which other limiters may share. Returns a function that stops it. */
export function toOpenTelemetry(
  limiter: Instrumentable,
  meter: OpenTelemetryMeter,
  options?: MetricsOptions,
): () => void {
  requireMethod(meter, FACTORIES.gauge, 'meter', "Give a meter, such as metrics.getMeter('spillway').")
  return (collectors.get(meter) ?? register(meter)).add(limiter, options)
}

function register(meter: OpenTelemetryMeter): Collector {
  const collector = new Collector()
  collectors.set(meter, collector)
  for (const { name, unit, type, help, read } of METRICS) {
    for (const suffix of type === 'histogram' ? HISTOGRAM_SUFFIXES : ['']) {
      // In braces, since exporters append a plain unit such as `s` or `1` to the name that they publish.
      const options = {
        description: help,
        unit: `{${suffix === '' || suffix === '_sum' ? unit : 'observation'}}`,
      }
      meter[FACTORIES[type]](`spillway.${name}${suffix}`, options).addCallback(
        type === 'gauge' ? createGaugeCallback(collector, read) : createSumCallback(collector, read, suffix),
      )
    }
  }
  return collector
}

function createSumCallback({ sources }: Collector, read: Metric['read'], suffix: string): Callback {
  return async (result) => {
    for (const sample of await readAll(sources, read)) {
      if (sample.suffix === suffix) result.observe(sample.value, sample.labels)
    }
  }
}

/**
 * A cumulative reader repeats the last value of a series that is no longer observed, and the API cannot remove a series.
 * So the series of a stopped limiter are observed once more, as 0.
 */
function createGaugeCallback({ sources }: Collector, read: Metric['read']): Callback {
  /** One entry for each series of a source, until the first collection after it stops. */
  const observedLabels = new Map<Source, Map<string, Labels>>()
  return async (result) => {
    const readings = await Promise.all(
      [...sources].map(async (source) => ({ source, samples: await readAll(new Set([source]), read) })),
    )
    // Before the samples, since another limiter may now report under the same labels.
    for (const [source, series] of observedLabels) {
      if (sources.has(source)) continue
      for (const labels of series.values()) result.observe(0, labels)
      observedLabels.delete(source)
    }
    for (const { source, samples } of readings) {
      if (!sources.has(source)) continue
      const series = observedLabels.getOrInsertComputed(source, () => new Map())
      for (const { value, labels } of samples) {
        series.set(JSON.stringify(labels), labels)
        result.observe(value, labels)
      }
    }
  }
}
