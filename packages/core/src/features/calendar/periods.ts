// Days, weeks, months and years in the local time of a time zone.
import { DAY_MS } from '../../options/duration.js'
import type { CalendarUnit } from '../../limiter/limit-features.js'
import { type TimeZone, toEpochMs } from './time-zone.js'

export interface Span {
  /** Epoch milliseconds. The end is the next period's start. */
  readonly start: number
  readonly end: number
  /** The number of periods from the anchor to `start`. */
  readonly index: number
}

export const USUAL_DAYS: Readonly<Record<CalendarUnit, number>> = {
  day: 1,
  week: 7,
  month: 30.44,
  year: 365.25,
}

/**
 * The period that contains `now`. Each start is counted from `anchorLocalMs`, so a month that begins on the 31st returns
 * there after a shorter one.
 */
export function findPeriod(now: number, unit: CalendarUnit, anchorLocalMs: number, timeZone: TimeZone): Span {
  const getStart = (index: number): number => toEpochMs(addUnits(anchorLocalMs, unit, index), timeZone)
  let index = Math.floor((now - anchorLocalMs) / (USUAL_DAYS[unit] * DAY_MS))
  let start = getStart(index)
  while (start > now) start = getStart(--index)
  let end = getStart(index + 1)
  while (end <= now) [start, end] = [end, getStart(++index + 1)]
  return { start, end, index }
}

/** Adds to a local time. A day that the resulting month lacks becomes that month's last. */
export function addUnits(localMs: number, unit: CalendarUnit, count: number): number {
  if (unit === 'day' || unit === 'week') return localMs + count * USUAL_DAYS[unit] * DAY_MS
  const date = new Date(localMs)
  const day = date.getUTCDate()
  date.setUTCMonth(date.getUTCMonth() + (unit === 'year' ? 12 * count : count))
  return date.getUTCDate() === day ? date.getTime() : date.setUTCDate(0)
}

/** Days since 1970-01-01. */
export function toDayNumber(localMs: number): number {
  return Math.floor(localMs / DAY_MS)
}
