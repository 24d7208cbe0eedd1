// A calendar limit has a keyspace for each period, whose buckets never refill while it lasts.
import {
  createBucketConfig,
  MAX_FINE_TOKENS,
  type BucketConfig,
  FIXED_WINDOW,
} from '../../algorithms/bucket-config.js'
import { DAY_MS } from '../../options/duration.js'
import { SpillwayError } from '../../options/errors.js'
import type { MaybePromise } from '../../options/maybe-async.js'
import { copyString } from '../../options/memoize.js'
import { MAX_TOKENS, type Rate } from '../../options/rate.js'
import type { Store } from '../../stores/store.js'
import type { LimitRequest, LimitRequests } from '../../limiter/limit.js'
import type { CalendarUnit, Cycle, CycleOption, LimitCalendar, Period } from '../../limiter/limit-features.js'
import { createCycle, readAnchor } from './cycle.js'
import { findOpenBuckets } from './open-periods.js'
import { PeriodKeyspaces } from './period-keyspaces.js'
import { findPeriod, USUAL_DAYS } from './periods.js'
import { readTimeZone } from './time-zone.js'

export const CYCLE_OPTIONS: readonly CycleOption[] = ['anchor', 'timeZone']

/** The period cache is cleared when it exceeds this size. */
const MAX_KNOWN_PERIODS = 500_000
/** Covers the longest month and a change of zone. */
const SPARE_DAYS = 3

export class Calendar<Subject> implements LimitCalendar<Subject> {
  readonly fixed: Cycle | undefined
  /** The latest period of each unit, zone and anchor. Computing one takes as long as dozens of decisions. */
  private known = createEmptyPeriods()
  private knownCount = 0
  private readonly keyspaces: PeriodKeyspaces
  readonly units: Set<CalendarUnit> = new Set()

  constructor(
    private readonly options: Readonly<Record<CycleOption, unknown>>,
    private readonly path: string,
    keyspace: string,
    readonly now: () => number,
  ) {
    this.keyspaces = new PeriodKeyspaces(keyspace)
    const constant = (option: CycleOption): unknown =>
      typeof options[option] === 'function' ? undefined : options[option]
    const cycle = createCycle(constant('anchor'), constant('timeZone')) as Cycle
    this.computePeriod('day', cycle, 0)
    this.fixed = CYCLE_OPTIONS.every((option) => constant(option) === options[option]) ? cycle : undefined
  }

  read(subject: Subject): MaybePromise<Cycle> {
    const { anchor, timeZone } = this.options
    return createCycle(resolveOptionValue(subject, anchor), resolveOptionValue(subject, timeZone))
  }

  from(getValue: (option: CycleOption) => unknown): MaybePromise<Cycle> {
    const [anchor, timeZone] = CYCLE_OPTIONS.map((option) =>
      typeof this.options[option] === 'function' ? getValue(option) : this.options[option],
    )
    return createCycle(anchor, timeZone)
  }

  getPeriod(now: number, unit: CalendarUnit, cycle: Cycle): Period {
    const known = this.known[unit].get(cycle.timeZone)?.get(cycle.anchor)
    return known !== undefined && known.start <= now && now < known.end
      ? known
      : this.cachePeriod(now, unit, cycle)
  }

  registerUnit(rate: Rate, option: string): CalendarUnit {
    const unit = getCalendarUnit(rate, option)
    this.units.add(unit)
    return unit
  }

  registerAllUnits(): void {
    for (const unit in USUAL_DAYS) this.units.add(unit as CalendarUnit)
  }

  createConfig(unit: CalendarUnit, capacity: number): BucketConfig {
    return createCalendarConfig(unit, capacity)
  }

  findOpenBuckets(store: Store, template: LimitRequest<Subject>): MaybePromise<LimitRequests<Subject>> {
    return findOpenBuckets(store, template, this.keyspaces, this.now())
  }

  private cachePeriod(now: number, unit: CalendarUnit, cycle: Cycle): Period {
    const period = this.computePeriod(unit, cycle, now)
    if (++this.knownCount > MAX_KNOWN_PERIODS) [this.known, this.knownCount] = [createEmptyPeriods(), 1]
    const [zone, anchor] = [cycle.timeZone, cycle.anchor].map((key) =>
      typeof key === 'string' ? copyString(key) : key,
    )
    this.known[unit].getOrInsert(zone, new Map()).set(anchor, period)
    return period
  }

  private computePeriod(unit: CalendarUnit, cycle: Cycle, now: number): Period {
    const timeZone = readTimeZone(cycle.timeZone, `${this.path}timeZone`)
    const anchor = readAnchor(cycle.anchor, timeZone, `${this.path}anchor`)
    const { start, end, index } = findPeriod(now, unit, anchor.localMs, timeZone)
    const { keyspace, mirror } = this.keyspaces.getNames(unit, anchor, index)
    return { start, end, keyspace, mirror }
  }
}

function resolveOptionValue(subject: unknown, option: unknown): unknown {
  return typeof option === 'function' ? (option as (subject: unknown) => unknown)(subject) : option
}

function createEmptyPeriods(): Record<CalendarUnit, Map<unknown, Map<unknown, Period>>> {
  return { day: new Map(), week: new Map(), month: new Map(), year: new Map() }
}

function getCalendarUnit(rate: Rate, option: string): CalendarUnit {
  const unit =
    rate.calendar ?? (['day', 'week'] as const).find((each) => rate.per === USUAL_DAYS[each] * DAY_MS)
  if (unit !== undefined) return unit
  const fix = "A calendar limit counts by one day, week, month or year, as in '1000/month'."
  throw new SpillwayError('SPILLWAY_INVALID_RATE', option, `${rate.tokens}/${rate.per}ms`, fix)
}

/** A window that outlasts the period, and then clears any debt. Only its capacity differs between plans. */
function createCalendarConfig(unit: CalendarUnit, capacity: number): BucketConfig {
  const tokens = capacity > MAX_FINE_TOKENS ? MAX_TOKENS : MAX_FINE_TOKENS
  return createBucketConfig(
    { tokens, per: Math.ceil(USUAL_DAYS[unit] + SPARE_DAYS) * DAY_MS },
    capacity,
    capacity,
    FIXED_WINDOW,
  )
}
