// UTC offsets from `Intl`, which every build of Node has. A local time is a wall-clock reading, in ms since 1970-01-01.
import { DAY_MS } from '../../options/duration.js'
import { invalidOption } from '../../options/errors.js'
import { memoize } from '../../options/memoize.js'

export interface TimeZone {
  /** Local time minus `epochMs`, in ms. */
  getOffsetMs(epochMs: number): number
}

const UTC: TimeZone = { getOffsetMs: () => 0 }
const FORMATTED_OFFSET = /GMT([+-])(\d\d):(\d\d)(?::(\d\d))?$/

/** ICU accepts these, which are not IANA names. Its 'BST' is Bangladesh, and its 'IST' is India. */
const NON_IANA_NAME = /^(?:(?!CET|EET|EST|GMT|HST|MET|MST|PRC|ROC|ROK|UCT|UTC|WET)[a-z]{3}$|SystemV\/)/i
/** For each zone. Past it, the cache starts over. */
const MAX_CACHED_DAYS = 4096

class IntlTimeZone implements TimeZone {
  private readonly formatter: Intl.DateTimeFormat
  /** The offset at the start of each UTC day. Formatting takes most of the time that computing a period does. */
  private readonly offsetsByDay = new Map<number, number>()

  constructor(timeZone: string) {
    // Without `second`, the formatter adds a date, which takes longer.
    this.formatter = new Intl.DateTimeFormat('en-US', {
      timeZone,
      timeZoneName: 'longOffset',
      second: 'numeric',
    })
  }

  getOffsetMs(epochMs: number): number {
    const day = Math.floor(epochMs / DAY_MS)
    const offsetMs = this.getDayOffsetMs(day)
    return offsetMs === this.getDayOffsetMs(day + 1) ? offsetMs : this.computeOffsetMs(epochMs)
  }

  private getDayOffsetMs(day: number): number {
    if (this.offsetsByDay.size >= MAX_CACHED_DAYS) this.offsetsByDay.clear()
    return this.offsetsByDay.getOrInsertComputed(day, () => this.computeOffsetMs(day * DAY_MS))
  }

  private computeOffsetMs(epochMs: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      FORMATTED_OFFSET.exec(this.formatter.format(epochMs)) ?? []
    return (sign === '-' ? -1000 : 1000) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds))
  }
}

/** By canonical ID, so that all spellings of a zone share one formatter. */
const getTimeZoneById = memoize((timeZone): TimeZone =>
  timeZone === 'UTC' ? UTC : new IntlTimeZone(timeZone),
)

const findTimeZone = memoize((timeZone): TimeZone | undefined => {
  if (NON_IANA_NAME.test(timeZone)) return undefined
  try {
    return getTimeZoneById(new Intl.DateTimeFormat('en-US', { timeZone }).resolvedOptions().timeZone)
  } catch {
    return undefined
  }
})

export function readTimeZone(value: unknown, option: string): TimeZone {
  // The first formatter loads ICU's data, which the default zone does not need.
  if (value === 'UTC') return UTC
  const timeZone = typeof value === 'string' ? findTimeZone(value.trim()) : undefined
  if (timeZone !== undefined) return timeZone
  throw invalidOption(option, value, "Give an IANA name, such as 'Europe/Berlin' or 'UTC'.")
}

/** A local time that occurs twice gives the earlier instant. One that is skipped moves forward by the gap's length. */
export function toEpochMs(localMs: number, timeZone: TimeZone): number {
  const earlierOffsetMs = timeZone.getOffsetMs(localMs - DAY_MS)
  const laterOffsetMs = timeZone.getOffsetMs(localMs - earlierOffsetMs)
  const isAfterTransition =
    laterOffsetMs !== earlierOffsetMs && timeZone.getOffsetMs(localMs - laterOffsetMs) === laterOffsetMs
  return localMs - (isAfterTransition ? laterOffsetMs : earlierOffsetMs)
}
