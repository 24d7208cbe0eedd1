import { createBucketConfig, type BucketConfig } from '../algorithms/bucket-config.js'
import { conflictingOption } from '../options/errors.js'
import { andThen, type MaybePromise } from '../options/maybe-async.js'
import { memoize } from '../options/memoize.js'
import { readTokens } from '../options/option-checks.js'
import { getDefaultCapacity, parseRate, type Rate, type RateInput } from '../options/rate.js'
import { type Algorithm, readAlgorithm } from './algorithm.js'
import type { CalendarUnit, Cycle, CycleOption, LimitCalendar, LimitConcurrency } from './limit-features.js'

export interface ResolvedRate {
  readonly rate: Rate
  readonly rule: BucketConfig
  /** Both are set for a calendar limit. */
  readonly unit: CalendarUnit | undefined
  readonly cycle: Cycle | undefined
  /** Set where an operator has blocked the subject: for how much longer. */
  readonly blockedMs?: number
  /** Set where an operator's rate has another unit than the subject's plan: the plan, in which requests count too. */
  readonly planSize?: ResolvedRate
  /** Set for a plan that an operator's rate replaces: it is charged, and never refuses. */
  readonly isUncapped?: true
}

/** The options of a size that may be functions of the subject. */
export type SizeOption = 'rate' | 'concurrent' | 'capacity' | CycleOption

export interface RateContext<Subject> {
  /** Precedes option names in errors. */
  readonly path: string
  readonly calendar: LimitCalendar<Subject> | undefined
  /** Defined where the limit was created with `concurrent`. */
  readonly concurrency: LimitConcurrency | undefined
}

/** Enough for an app's plans. Past it, rules are still right, only made more often. */
const MAX_KNOWN_RULES = 16

/** Turns a limit's rate, capacity and initial tokens into rules. Rate and capacity may vary by subject. */
export class RateResolver<Subject> {
  readonly algorithm: Algorithm
  private readonly getRate: ((subject: Subject) => unknown) | undefined
  private readonly getCapacity: ((subject: Subject) => unknown) | undefined
  /** Undefined where it depends on the subject, or the rate is unlimited. */
  readonly fixed: ResolvedRate | undefined
  /** As `fixed`, but its cycle may be missing. */
  private readonly base: ResolvedRate | undefined
  /** Undefined where it is a function. */
  readonly rate: Rate | 'unlimited' | undefined
  private readonly capacity: number | undefined
  private readonly initial: number | undefined
  private readonly known: { readonly size: ResolvedRate; readonly capacity: number }[] = []
  private readonly parseText = memoize((text) => parseRate(text, `${this.path}rate`))

  /** Whether `concurrent` stands in place of the rate. */
  readonly isConcurrent: boolean
  private readonly path: string
  private readonly calendar: LimitCalendar<Subject> | undefined

  constructor(
    options: Partial<Record<'rate' | 'concurrent' | 'capacity' | 'initial' | 'algorithm', unknown>>,
    private readonly context: RateContext<Subject>,
  ) {
    const { concurrent, rate = concurrent, capacity, initial, algorithm } = options
    const { path, calendar } = context
    this.path = path
    this.calendar = calendar
    this.isConcurrent = concurrent !== undefined
    this.algorithm = readAlgorithm(algorithm, `${path}algorithm`)
    this.rejectIfFixed('capacity', capacity)
    this.rejectIfFixed('initial', initial)
    this.getRate = typeof rate === 'function' ? (rate as (subject: Subject) => unknown) : undefined
    this.getCapacity =
      typeof capacity === 'function' ? (capacity as (subject: Subject) => unknown) : undefined
    this.rate = this.getRate ? undefined : this.readRate(rate)
    this.capacity = this.getCapacity || capacity === undefined ? undefined : this.readCapacity(capacity)
    this.initial = initial === undefined ? undefined : readTokens(initial, `${path}initial`)

    const fixedRate = this.rate === 'unlimited' ? undefined : this.rate
    if (!fixedRate) calendar?.registerAllUnits()
    if (fixedRate?.capacity !== undefined && capacity !== undefined) {
      throw conflictingOption(`${path}capacity`, capacity, 'The plan in rate has a capacity too. Keep one.')
    }
    this.base = fixedRate && !this.getCapacity ? this.getResolvedRate(fixedRate, this.capacity) : undefined
    this.fixed = calendar && !calendar.fixed ? undefined : this.base
    if (this.fixed && (this.initial ?? 0) > this.fixed.rule.tokens) {
      throw conflictingOption(`${path}initial`, initial, 'A bucket cannot start with more than its capacity.')
    }
  }

  /** Undefined where the rate is unlimited. */
  read(subject: Subject): MaybePromise<ResolvedRate | undefined> {
    const { base, calendar } = this
    const plan =
      base ?? this.readPlan((option) => (option === 'capacity' ? this.getCapacity : this.getRate)!(subject))
    return calendar === undefined || calendar.fixed
      ? plan
      : andThen(plan, (size) => size && inCycle(size, calendar.read(subject)))
  }

  /** As `read`, with the values that the functions would return. Each is asked for only if it is needed. */
  from(getValue: (option: SizeOption) => unknown): MaybePromise<ResolvedRate | undefined> {
    const { calendar } = this
    return andThen(this.readPlan(getValue), (size) =>
      size && calendar ? inCycle(size, calendar.from(getValue)) : size,
    )
  }

  private readPlan(getValue: (option: SizeOption) => unknown): MaybePromise<ResolvedRate | undefined> {
    return andThen(
      this.rate ??
        andThen(getValue(this.isConcurrent ? 'concurrent' : 'rate'), (value) => this.readRate(value)),
      (rate) => {
        if (rate === 'unlimited') return undefined
        if (this.getCapacity === undefined) return this.getResolvedRate(rate, this.capacity)
        return andThen(getValue('capacity'), (value) => this.getResolvedRate(rate, this.readCapacity(value)))
      },
    )
  }

  private readRate(value: unknown): Rate | 'unlimited' {
    if (this.isConcurrent) return this.context.concurrency!.readRate(value, `${this.path}concurrent`)
    return typeof value === 'string'
      ? this.parseText(value)
      : parseRate(value as RateInput, `${this.path}rate`)
  }

  private readCapacity(value: unknown): number {
    return readTokens(value, `${this.path}capacity`)
  }

  /** A plan's own capacity comes before the limit's. */
  private getResolvedRate(rate: Rate, limitCapacity: number | undefined): ResolvedRate {
    const { fixedCapacity } = this.algorithm
    this.rejectIfFixed('rate.capacity', rate.capacity)
    const capacity =
      fixedCapacity?.(rate.tokens) ?? rate.capacity ?? limitCapacity ?? getDefaultCapacity(rate)
    for (const known of this.known) {
      const { tokens, per, calendar } = known.size.rate
      const sameRate = tokens === rate.tokens && per === rate.per && calendar === rate.calendar
      if (sameRate && known.capacity === capacity) return known.size
    }
    const size = this.createResolvedRate(rate, capacity)
    if (this.known.push({ size, capacity }) > MAX_KNOWN_RULES) this.known.shift()
    return size
  }

  private createResolvedRate(rate: Rate, capacity: number): ResolvedRate {
    const { calendar, path } = this
    if (calendar !== undefined) {
      const unit = calendar.registerUnit(rate, `${path}rate`)
      return { rate, rule: calendar.createConfig(unit, capacity), unit, cycle: calendar.fixed }
    }
    if (rate.calendar !== undefined) {
      const fix = `A rate by the ${rate.calendar} needs algorithm: 'calendar'. Under '${this.algorithm.name}', give days.`
      throw conflictingOption(`${path}rate`, `${rate.tokens}/${rate.calendar}`, fix)
    }
    const rule = this.isConcurrent
      ? this.context.concurrency!.createConfig(capacity)
      : createBucketConfig(rate, capacity, this.initial, this.algorithm.refill)
    return { rate, rule, unit: undefined, cycle: undefined }
  }

  private rejectIfFixed(option: string, value: unknown): void {
    if (value === undefined || this.algorithm.fixedCapacity === undefined) return
    const fix = `With '${this.algorithm.name}' the rate sets the size. Remove it, or use 'token-bucket'.`
    throw conflictingOption(this.path + option, value, fix)
  }
}

function withCycle({ rate, rule }: ResolvedRate, unit: CalendarUnit | undefined, cycle: Cycle): ResolvedRate {
  return { rate, rule, unit, cycle }
}

function inCycle(size: ResolvedRate, cycle: MaybePromise<Cycle>): MaybePromise<ResolvedRate> {
  return cycle instanceof Promise
    ? cycle.then((ready) => inCycle(size, ready))
    : withCycle(size, size.unit, cycle)
}
