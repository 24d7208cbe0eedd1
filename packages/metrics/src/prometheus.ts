import { type Metric, METRICS, readAll } from './catalogue.js'
import { Collector, type Instrumentable, type MetricsOptions, requireMethod } from './collector.js'

/** What is used of the `Registry` of `@prometheus-io/client` or prom-client. It is spelled out so that the types need neither SDK. */
export interface PrometheusRegistry {
  registerMetric(metric: never): void
  getSingleMetric(name: string): unknown
}

/** Reports a limiter to a Prometheus registry, which other limiters may share. Returns a function that stops it. */
export function toPrometheus(
  limiter: Instrumentable,
  registry: PrometheusRegistry,
  options?: MetricsOptions,
): () => void {
  requireMethod(
    registry,
    'registerMetric',
    'registry',
    'Give register or a Registry, from @prometheus-io/client or prom-client.',
  )
  // Found through the registry, which may have been cleared since the last call.
  const known = registry.getSingleMetric(getMetricName(METRICS[0]!)) as Partial<ScrapedMetric> | undefined
  return (known?.collector ?? register(registry)).add(limiter, options)
}

function register(registry: PrometheusRegistry): Collector {
  const collector = new Collector()
  for (const metric of METRICS) registry.registerMetric(new ScrapedMetric(metric, collector) as never)
  return collector
}

function getMetricName({ name, type }: Metric): string {
  return `spillway_${name}${type === 'counter' ? '_total' : ''}`
}

/** Replaces the client's metric classes, whose histogram cannot accept precomputed counts. */
class ScrapedMetric {
  /** An OpenMetrics registry strips a counter's `_total` suffix from this name. */
  name: string
  readonly help: string
  readonly type: string
  readonly aggregator: string

  constructor(
    private readonly metric: Metric,
    readonly collector: Collector,
  ) {
    this.name = getMetricName(metric)
    this.help = metric.help
    this.type = metric.type
    this.aggregator = metric.aggregator ?? 'sum'
  }

  async get(): Promise<object> {
    const { name, help, type, aggregator } = this
    const samples = await readAll(this.collector.sources, this.metric.read)
    const values = samples.map(({ suffix, labels, value }) =>
      suffix === '' ? { labels, value } : { metricName: name + suffix, labels, value },
    )
    return { name, help, type, aggregator, values }
  }

  /** Does nothing: the counts accumulate for as long as the limiter is reported. */
  reset(): void {}
}
