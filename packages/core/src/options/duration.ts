import { SpillwayError } from './errors.js'
import { explainSeparators, NUMBER, normalizeText, toNumber } from './quantity.js'

/** Milliseconds, or text such as `'250ms'`, `'1h30m'` and `'15 minutes'`. */
export type Duration = number | string

export const DAY_MS = 86_400_000
export const TEN_YEARS_MS: number = 3653 * DAY_MS

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(ms|msecs?|millis|milliseconds?)$/i, 1],
  [/^(s|secs?|seconds?)$/i, 1000],
  [/^(m|mins?|minutes?)$/i, 60_000],
  [/^(h|hrs?|hours?)$/i, 3_600_000],
  [/^(d|days?)$/i, DAY_MS],
  [/^(w|wks?|weeks?)$/i, 7 * DAY_MS],
]
const PART = new RegExp(`(${NUMBER}) ?([a-z]+),? ?(?:and )?`, 'giy')

/** Returns milliseconds, from 0 to ten years. `option` names the value in the error. */
export function parseDuration(value: Duration, option = 'duration'): number {
  return readDuration(value, (fix) => new SpillwayError('SPILLWAY_INVALID_DURATION', option, value, fix))
}

export function readDuration(value: unknown, fault: (fix: string) => Error): number {
  let ms = toNumber(value)
  if (Number.isNaN(ms) && typeof value === 'string') ms = sumParts(normalizeText(value), fault)
  if (ms >= 0 && ms <= TEN_YEARS_MS) return ms
  if (ms > TEN_YEARS_MS) throw fault('The longest duration is ten years.')
  throw fault(explainSeparators(value) ?? "Give milliseconds, or text such as '30s', '15min' or '1h30m'.")
}

function sumParts(text: string, fault: (fix: string) => Error): number {
  const parts = [...text.matchAll(PART)]
  if (text === '' || parts.map(([part]) => part).join('') !== text) return NaN
  let ms = 0
  for (const [, amount, unit = ''] of parts) {
    if (unit === 'M' && !/\d ?[hs]/i.test(text)) {
      throw fault("M could mean minutes or months: write 'min' or, in a rate, 'month'.")
    }
    const size = UNITS.find(([names]) => names.test(unit))?.[1]
    if (size === undefined) {
      throw fault("The units of time are ms, s, min, h, day and week. Write a month as '30d'.")
    }
    ms += toNumber(amount) * size
  }
  // Whole microseconds, so that '1.1s' is 1100 and not 1100.0000000000002.
  return Math.round(ms * 1000) / 1000
}
