// ISO 8601 text with RFC 9557 annotations. `Date.parse` rejects some of it, and accepts 30 February.

export interface IsoDateTime {
  /** The date and time as written, in ms since 1970-01-01. */
  readonly localMs: number
  /** Defined where the text has `Z`, or an offset in hours and minutes. */
  readonly offsetMs: number | undefined
}

const DATE = String.raw`(?<year>\d{4}|(?!-0{6})[+-]\d{6})(?<dash>-?)(?<month>\d\d)\k<dash>(?<day>\d\d)`
const SECOND = String.raw`(?<second>[0-5]\d|60)(?:[.,](?<fraction>\d{1,9}))?`
const TIME = String.raw`(?<hour>[01]\d|2[0-3])(?:(?<colon>:?)(?<minute>[0-5]\d)(?:\k<colon>${SECOND})?)?`
const OFFSET_SECOND = String.raw`(?<offsetSecond>\k<offsetColon>[0-5]\d(?:[.,]\d{1,9})?)`
const OFFSET_MINUTE = String.raw`(?<offsetColon>:?)(?<offsetMinute>[0-5]\d)${OFFSET_SECOND}?`
const OFFSET = String.raw`(?<offset>[Zz]|(?<sign>[+-])(?<offsetHour>[01]\d|2[0-3])(?:${OFFSET_MINUTE})?)`
const ZONE_NAME = String.raw`[A-Za-z._][\w.+-]*(?:/[A-Za-z._][\w.+-]*)*`
const ZONE_ANNOTATION = String.raw`\[!?(?:${ZONE_NAME}|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)\]`
/** Of these, only the calendar may have the critical flag, `!`. */
const KEYED_ANNOTATION = String.raw`\[(?:!u-ca|[a-z_][a-z\d_-]*)=[A-Za-z\d]+(?:-[A-Za-z\d]+)*\]`
const DATE_TIME = new RegExp(
  `^${DATE}(?:[Tt ]${TIME}${OFFSET}?)?(?:${ZONE_ANNOTATION})?(?:${KEYED_ANNOTATION})*$`,
)
const CALENDAR_ANNOTATION = /\[!?u-ca=(.+?)\]/

/** Returns undefined for invalid text, and for a local time in a calendar other than ISO 8601. */
export function parseIsoDateTime(text: string): IsoDateTime | undefined {
  const fields = DATE_TIME.exec(text)?.groups
  if (fields === undefined) return undefined
  const { year, month, day, hour = 0, minute = 0, second = 0, fraction = '' } = fields
  const date = new Date(0)
  date.setUTCFullYear(Number(year), Number(month) - 1, Number(day))
  if (date.getUTCMonth() !== Number(month) - 1) return undefined
  const millisecond = Number(fraction.slice(0, 3).padEnd(3, '0'))
  // A leap second counts as the second before it.
  const localMs = date.setUTCHours(Number(hour), Number(minute), Math.min(59, Number(second)), millisecond)

  const { offset, sign, offsetHour = 0, offsetMinute = 0, offsetSecond } = fields
  if (offset !== undefined && offsetSecond === undefined) {
    const offsetMinutes = Number(offsetHour) * 60 + Number(offsetMinute)
    return { localMs, offsetMs: offsetMinutes * (sign === '-' ? -60_000 : 60_000) }
  }
  const calendar = CALENDAR_ANNOTATION.exec(text)?.[1] ?? 'iso8601'
  return calendar.toLowerCase() === 'iso8601' ? { localMs, offsetMs: undefined } : undefined
}
