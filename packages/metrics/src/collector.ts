import { type Observed, type Observer, SpillwayError, type Stats } from '@spillway/core'
import { LimiterCounters } from './counters.js'

/** A limiter, a middleware, a Fastify hook or `app.rateLimit`, or a decorator. */
export interface Instrumentable {
  observe(createObserver: (observed: Observed) => Observer): () => void
  stats(): Stats
}

export interface MetricsOptions {
  /** The `limiter` label. Default: the limiter's `name`. */
  name?: string | undefined
}

export interface Source {
  readonly name: string
  readonly limiter: Instrumentable
  /** The main limiter's counters, then those of its routes. */
  readonly counterSets: LimiterCounters[]
}

/** The limiters of one registry or meter. */
export class Collector {
  readonly sources: Set<Source> = new Set<Source>()

  /** Returns a function that stops counting and reading the limiter. */
  add(limiter: Instrumentable, options: MetricsOptions = {}): () => void {
    requireMethod(
      limiter,
      'observe',
      'limiter',
      "Give a limiter, a middleware, a decorator or Fastify's app.rateLimit.",
    )
    const label = readName(options)
    let source: Source | undefined
    const stop = limiter.observe((observed) => {
      source ??= this.open(label ?? observed.name, limiter)
      const counters = new LimiterCounters(observed, source.name)
      source.counterSets.push(counters)
      return counters
    })
    return () => {
      stop()
      if (source !== undefined) this.sources.delete(source)
    }
  }

  private open(name: string, limiter: Instrumentable): Source {
    if ([...this.sources].some((other) => other.name === name)) {
      const fix = 'A limiter already reports under this name. Give each its own, or pass { name } here.'
      throw new SpillwayError('SPILLWAY_INVALID_OPTION', 'name', name, fix)
    }
    const source = { name, limiter, counterSets: [] }
    this.sources.add(source)
    return source
  }
}

export function requireMethod(value: unknown, method: string, option: string, fix: string): void {
  if (typeof (Object(value) as Record<string, unknown>)[method] !== 'function')
    throw new SpillwayError('SPILLWAY_INVALID_OPTION', option, value, fix)
}

function readName(options: unknown): string | undefined {
  const { name, ...others } = Object(options) as { name?: unknown }
  const isWellFormed = typeof options === 'object' && Object.keys(others).length === 0
  if (isWellFormed && (name === undefined || (typeof name === 'string' && name !== ''))) return name
  throw new SpillwayError(
    'SPILLWAY_INVALID_OPTION',
    'options',
    options,
    "The only option is a name, as in { name: 'api' }.",
  )
}
