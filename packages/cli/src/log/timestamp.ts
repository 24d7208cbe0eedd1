// Each reader returns whole epoch milliseconds, or NaN. None depends on the machine's time zone.

/** `17/May/2015:10:05:03 +0000` */
export const COMMON_TIME: string = String.raw`\d\d/[A-Za-z]{3}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}`
export const COMMON_TIME_LENGTH = 26

const ZONE = String.raw`\s*(?:Z|UTC|GMT)?(?:([+-]\d\d):?([0-5]\d)?)?`
const CLOCK = String.raw`(\d\d):(\d\d):(\d\d)(?:[.,](\d+))?${ZONE}`
const DAY_FIRST = new RegExp(String.raw`^(\d\d?)/([a-z]{3})/(\d{4})[: ]${CLOCK}$`, 'i')
const YEAR_FIRST = new RegExp(String.raw`^(\d{4})[-/](\d\d)[-/](\d\d)[T ]${CLOCK}$`, 'i')
const DECIMAL = /^[\d.e+]+$/i
const MONTHS = ['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', 'dec']
/** From 1973 to 2223. The range spans less than a factor of 1,000, so a number's magnitude determines its unit. */
const EARLIEST_MS = 1e11
const LATEST_MS = 8e12
const UNITS_IN_MS = [1e3, 1, 1e-3, 1e-6]

const getMonthNumber = (name: string): number => MONTHS.indexOf(name.toLowerCase()) + 1
const isPlausible = (ms: number): boolean => ms >= EARLIEST_MS && ms < LATEST_MS

function getMidnightMs(year: number, month: number, day: number): number {
  const ms = Date.UTC(year, month - 1, day)
  return year > 99 && isPlausible(ms) && new Date(ms).getUTCMonth() === month - 1 ? ms : NaN
}

/** Second 60 is a leap second. */
function parseClockMs(hour: number, minute: number, second: number): number {
  return hour < 24 && minute < 60 && second <= 60 ? ((hour * 60 + minute) * 60 + second) * 1000 : NaN
}

function parseTwoDigits(text: string, at: number): number {
  return (text.charCodeAt(at) - 48) * 10 + text.charCodeAt(at + 1) - 48
}

let lastDate = { code: NaN, midnight: NaN }

/** Reads in place, allocating nothing. `COMMON_TIME` must match at `at`. */
export function readCommonTime(text: string, at: number): number {
  const day = parseTwoDigits(text, at)
  const year = parseTwoDigits(text, at + 7) * 100 + parseTwoDigits(text, at + 9)
  const letters = (text.charCodeAt(at + 3) << 14) | (text.charCodeAt(at + 4) << 7) | text.charCodeAt(at + 5)
  const code = letters * 1e6 + year * 100 + day
  if (code !== lastDate.code) {
    lastDate = { code, midnight: getMidnightMs(year, getMonthNumber(text.slice(at + 3, at + 6)), day) }
  }
  const clock = parseClockMs(
    parseTwoDigits(text, at + 12),
    parseTwoDigits(text, at + 15),
    parseTwoDigits(text, at + 18),
  )
  const offset = parseClockMs(parseTwoDigits(text, at + 22), parseTwoDigits(text, at + 24), 0)
  return lastDate.midnight + clock + (text[at + 21] === '-' ? offset : -offset)
}

/** Reads an epoch number, ISO 8601, or the Common Log Format's time. A time without a zone is in UTC. */
export function readTime(value: unknown): number {
  if (typeof value === 'number') return readEpoch(value)
  if (typeof value !== 'string') return NaN
  const text = value.trim()
  const iso = YEAR_FIRST.exec(text)
  if (iso) return getMidnightMs(Number(iso[1]), Number(iso[2]), Number(iso[3])) + getTimeOfDay(iso)
  const common = DAY_FIRST.exec(text)
  if (common)
    return (
      getMidnightMs(Number(common[3]), getMonthNumber(common[2]!), Number(common[1])) + getTimeOfDay(common)
    )
  return DECIMAL.test(text) ? readEpoch(Number(text)) : NaN
}

function readEpoch(number: number): number {
  const unit = UNITS_IN_MS.find((candidate) => isPlausible(number * candidate))
  return Math.round(number * (unit ?? NaN))
}

function getTimeOfDay(match: RegExpExecArray): number {
  const [hour, minute, second, fraction = '0', zoneHours = '0', zoneMinutes = '0'] = match.slice(4)
  const clock =
    parseClockMs(Number(hour), Number(minute), Number(second)) + Math.round(Number(`.${fraction}`) * 1000)
  const offset = parseClockMs(Math.abs(Number(zoneHours)), Number(zoneMinutes), 0)
  return clock + (zoneHours.startsWith('-') ? offset : -offset)
}
