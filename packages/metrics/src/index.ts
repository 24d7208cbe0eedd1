export type { Instrumentable, MetricsOptions } from './collector.js'
export { type OpenTelemetryMeter, toOpenTelemetry } from './open-telemetry.js'
export { type PrometheusRegistry, toPrometheus } from './prometheus.js'
