// The keyspace names of periods. They are part of the stored format.
import { toDurableKeyspace } from '../../algorithms/bucket-request.js'
import { DAY_MS } from '../../options/duration.js'
import { memoize } from '../../options/memoize.js'
import type { CalendarUnit, PeriodNames } from '../../limiter/limit-features.js'
import type { ResolvedAnchor } from './cycle.js'
import { addUnits, toDayNumber } from './periods.js'

/** For an anchor whose local date is before, equal to or after its UTC date. */
const BASELINE_SUFFIXES = ['-west', '-same', '-east']

export class PeriodKeyspaces {
  /** Returns one string for each name, so that a store hashes it once. */
  private readonly getKeyspace: (name: string) => string

  constructor(limitKeyspace: string) {
    this.getKeyspace = memoize((name) => toDurableKeyspace(limitKeyspace, name))
  }

  /** The names of the period that starts `index` units after `anchor`. */
  getNames(unit: CalendarUnit, { localMs, epochMs }: ResolvedAnchor, index: number): PeriodNames {
    const localDay = toDayNumber(addUnits(localMs, unit, index))
    const localKeyspace = this.getLocal(unit, localDay)
    if (epochMs === undefined) return { keyspace: localKeyspace, mirror: undefined }
    const keyspace = this.getUtc(unit, toDayNumber(addUnits(epochMs, unit, index)))
    if (keyspace === localKeyspace) return { keyspace, mirror: undefined }
    const suffix = BASELINE_SUFFIXES[toDayNumber(localMs) - toDayNumber(epochMs) + 1]!
    const baselineKeyspace = this.getKeyspace(formatName(unit, localDay) + suffix)
    return { keyspace, mirror: { localKeyspace, baselineKeyspace } }
  }

  /** For a period whose local start date is `dayNumber`. */
  getLocal(unit: CalendarUnit, dayNumber: number): string {
    return this.getKeyspace(formatName(unit, dayNumber))
  }

  /** Days have a prefix, because one day's UTC date can be the local date of the day before or after. */
  getUtc(unit: CalendarUnit, dayNumber: number): string {
    return this.getKeyspace((unit === 'day' ? 'utc-' : '') + formatName(unit, dayNumber))
  }

  /** Every baseline keyspace that `getLocal(unit, dayNumber)` can have. */
  listBaselines(unit: CalendarUnit, dayNumber: number): string[] {
    return BASELINE_SUFFIXES.map((suffix) => this.getKeyspace(formatName(unit, dayNumber) + suffix))
  }
}

function formatName(unit: CalendarUnit, dayNumber: number): string {
  return `${unit}-${new Date(dayNumber * DAY_MS).toISOString().slice(0, -'T00:00:00.000Z'.length)}`
}
