// The contracts of the features that extend one limit. setup/ puts those that are configured in its `LimitIdentity`.
import type { BucketConfig } from '../algorithms/bucket-config.js'
import type { CostSpec } from '../algorithms/bucket-request.js'
import type { MaybePromise } from '../options/maybe-async.js'
import type { Rate } from '../options/rate.js'

export type CalendarUnit = 'day' | 'week' | 'month' | 'year'
export type CycleOption = 'anchor' | 'timeZone'

/** A subject's `anchor` and `timeZone`, as values that can be map keys. They are validated when first used. */
export interface Cycle {
  readonly anchor: unknown
  readonly timeZone: unknown
}

export interface PeriodNames {
  /** The same in every time zone. */
  readonly keyspace: string
  /** Defined where the period's local date gives another name. See `MirroredStore`. */
  readonly mirror: MirrorNames | undefined
}

interface MirrorNames {
  /** Named by the local start date. Version 0.2 reads and writes only this one. */
  readonly localKeyspace: string
  readonly baselineKeyspace: string
}

export interface Period extends PeriodNames {
  /** Epoch milliseconds. */
  readonly start: number
  readonly end: number
}

/** Divides a limit's usage into calendar periods. */
export interface LimitCalendar<Subject> {
  /** Undefined where the cycle depends on the subject. */
  readonly fixed: Cycle | undefined
  /** The units that the limit's rate has had in this process, or can have. A reset covers these. */
  readonly units: ReadonlySet<CalendarUnit>
  /** Returns epoch milliseconds. */
  readonly now: () => number
  read(subject: Subject): MaybePromise<Cycle>
  /** As `read`, with `getValue` in place of the option functions. */
  from(getValue: (option: CycleOption) => unknown): MaybePromise<Cycle>
  getPeriod(now: number, unit: CalendarUnit, cycle: Cycle): Period
  /** Adds the unit of `rate` to `units` and returns it. Throws unless `rate` is per one day, week, month or year. */
  registerUnit(rate: Rate, option: string): CalendarUnit
  /** For a limit whose rate is not constant. */
  registerAllUnits(): void
  createConfig(unit: CalendarUnit, capacity: number): BucketConfig
}

/** Represents a limit's `concurrent` option as a bucket that never refills. */
export interface LimitConcurrency {
  /** The retry delay that a refusal reports. */
  readonly retryMs: number
  readRate(value: unknown, option: string): Rate | 'unlimited'
  createConfig(capacity: number): BucketConfig
}

/** A ban uses two auxiliary buckets: one counts refusals, and the other is empty while the ban lasts. */
export interface BanCostSpecs extends Readonly<Record<'strike' | 'clearStrikes' | 'check', CostSpec>> {
  readonly lengths: readonly BanLength[]
}

interface BanLength {
  readonly impose: CostSpec
  /** Where `ban.for` is a list, each duration has a bucket that stays empty until `ban.forgetAfter` has elapsed. */
  readonly record: Readonly<Record<'read' | 'clear' | 'write', CostSpec>> | undefined
}
