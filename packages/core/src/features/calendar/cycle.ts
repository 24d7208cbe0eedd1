// The `anchor` and `timeZone` options.
import { DAY_MS } from '../../options/duration.js'
import { invalidOption } from '../../options/errors.js'
import { isThenable, type MaybePromise } from '../../options/maybe-async.js'
import { toNumber } from '../../options/quantity.js'
import type { Cycle } from '../../limiter/limit-features.js'
import { parseIsoDateTime } from './iso-date-time.js'
import type { TimeZone } from './time-zone.js'

export interface ResolvedAnchor {
  /** Its local time in the subject's zone. */
  readonly localMs: number
  /** Undefined for text without an offset, which is the same local time in every zone. */
  readonly epochMs: number | undefined
}

/** A Monday, and the first of a month and of a year. */
const DEFAULT_ANCHOR = '2001-01-01'
/** In 1973. Anything between this and 0 is far more likely to be seconds. */
const MIN_MS = 1e11
const MAX_MS = Date.UTC(9999, 0)
/** Three days inside the range of `Date`, so that every offset can be applied. */
const MAX_LOCAL_MS = 8.64e15 - 3 * DAY_MS

/** Either may be a promise. */
export function createCycle(anchor: unknown, timeZone: unknown): MaybePromise<Cycle> {
  // Not `instanceof`, which a fake or another realm's `Date` would fail.
  const start = (anchor as Partial<Date> | null | undefined)?.getTime?.() ?? anchor
  if (isThenable(start) || isThenable(timeZone))
    return Promise.all([start, timeZone]).then((both) => createCycle(...both))
  return { anchor: start ?? DEFAULT_ANCHOR, timeZone: timeZone ?? 'UTC' }
}

export function readAnchor(value: unknown, timeZone: TimeZone, option: string): ResolvedAnchor {
  const ms = toNumber(value)
  if (ms > 0 && ms < MIN_MS) throw invalidOption(option, value, 'It looks like seconds. Multiply it by 1000.')
  if (ms >= 0 && ms <= MAX_MS) return resolveInstant(Math.floor(ms), timeZone)
  const parsed = typeof value === 'string' ? parseIsoDateTime(value.trim()) : undefined
  if (parsed === undefined || !(Math.abs(parsed.localMs) < MAX_LOCAL_MS)) {
    const fix = "Give a Date, epoch milliseconds, or ISO text such as '2027-01-31T09:00Z'."
    throw invalidOption(option, value, fix)
  }
  const { localMs, offsetMs } = parsed
  return offsetMs === undefined
    ? { localMs, epochMs: undefined }
    : resolveInstant(localMs - offsetMs, timeZone)
}

function resolveInstant(epochMs: number, timeZone: TimeZone): ResolvedAnchor {
  return { localMs: epochMs + timeZone.getOffsetMs(epochMs), epochMs }
}
