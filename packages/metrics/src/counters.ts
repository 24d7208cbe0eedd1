// Metric counters. They are updated for every decision, so an update allocates nothing.
import type {
  Decision,
  LimitDecision,
  Observed,
  ObservedLimit,
  Observer,
  RequestOutcome,
} from '@spillway/core'
import { Histogram } from './histogram.js'

export type Labels = Record<string, string>

export const OUTCOMES: readonly RequestOutcome[] = [
  'allowed',
  'queued',
  'shadow-refused',
  'cached',
  'degraded',
  'rejected',
  'banned',
]
const ALLOWED = 0
const QUEUED = 1
const SHADOW_REFUSED = 2

const FILL_STEPS = 10
const FILL_BOUNDS = Array.from({ length: FILL_STEPS + 1 }, (_, step) => step / FILL_STEPS)
const WAIT_BOUNDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60]
const ROUND_TRIP_BOUNDS = [0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1]

export interface Balance {
  readonly remaining: number
  readonly capacity: number
}

export class LimitCounters {
  /** In the order of OUTCOMES. */
  readonly requests: Float64Array = new Float64Array(OUTCOMES.length)
  /** Undefined for a global limit, which has a balance instead. */
  readonly fill: Histogram | undefined
  private readonly latest = { remaining: NaN, capacity: NaN }
  private peeking: Promise<Balance | undefined> | undefined = undefined

  constructor(
    readonly limit: ObservedLimit,
    readonly labels: Labels,
  ) {
    this.fill = limit.isGlobal ? undefined : new Histogram(FILL_BOUNDS)
  }

  /** A refusal counts against only the limits that lacked the tokens. */
  count({ allowed, shadow, remaining, capacity }: LimitDecision, outcome: number): void {
    if (allowed) this.requests[outcome === QUEUED && !shadow ? QUEUED : ALLOWED]!++
    else this.requests[shadow ? SHADOW_REFUSED : outcome]!++

    if (this.fill === undefined) {
      this.latest.remaining = remaining
      this.latest.capacity = capacity
    } else {
      const fill = remaining === 0 ? 0 : Math.min(1, remaining / capacity)
      this.fill.addAt(Math.ceil(fill * FILL_STEPS), fill)
    }
  }

  /** Reads the balance from the store, with one call for all concurrent readers. Falls back to the latest decision. */
  balance(): Promise<Balance | undefined> {
    return (this.peeking ??= this.limit.peek().then((standing) => {
      this.peeking = undefined
      return standing ?? (Number.isNaN(this.latest.capacity) ? undefined : this.latest)
    }))
  }
}

/** Counts for a limiter, or for a route that has limits of its own. */
export class LimiterCounters implements Observer {
  /** In the order of OUTCOMES. */
  readonly requests: Float64Array = new Float64Array(OUTCOMES.length)
  readonly limits: readonly LimitCounters[]
  readonly waits: Histogram = new Histogram(WAIT_BOUNDS)
  readonly roundTrips: Histogram = new Histogram(ROUND_TRIP_BOUNDS)
  readonly labels: Labels
  storeErrors = 0

  constructor(
    readonly observed: Observed,
    limiter: string,
  ) {
    const { route, limits } = observed
    this.labels = route === undefined ? { limiter } : { limiter, route }
    this.limits = limits.map((limit) => new LimitCounters(limit, { ...this.labels, limit: limit.name }))
  }

  decided({ limits: applied }: Decision, outcome: RequestOutcome): void {
    const position = outcome === 'allowed' ? ALLOWED : OUTCOMES.indexOf(outcome)
    this.requests[position]!++
    // A decision lists the limits in order, but omits those that did not apply.
    const { limits } = this
    const isComplete = applied.length === limits.length
    for (let index = 0, next = 0; next < applied.length; index++) {
      const counters = limits[index]!
      if (isComplete || counters.limit.name === applied[next]!.name)
        counters.count(applied[next++]!, position)
    }
  }

  waited(ms: number): void {
    this.waits.add(ms / 1000)
  }

  roundTrip(ms: number): void {
    this.roundTrips.add(ms / 1000)
  }

  storeFailed(): void {
    this.storeErrors++
  }
}
