import { invalidOption } from './errors.js'
import { explainSeparators, NUMBER, normalizeText, toNumber } from './quantity.js'

/** Bytes, or text such as `'500kB'` and `'32MiB'`. */
export type ByteSize = number | string

/** The source of a pattern for a unit of bytes. */
export const BYTE_UNIT = '(?:[kmg]i?b|b|bytes?)'

const SIZE_TEXT = new RegExp(`^(${NUMBER}) ?(?=${BYTE_UNIT}$)([kmg])?(i)?`, 'i')

/** A lower-case b conventionally means bits, so reading it as bytes would allow eight times the intended rate. */
const BITS_TEXT = /[\d.] ?(?:[kKmMgG][iI]?)?(?:b|[bB](?:its?|ITS?|ps))(?![a-zA-Z])/

function toBytes(value: unknown): number {
  const [, amount = value, prefix, binary] =
    (typeof value === 'string' && SIZE_TEXT.exec(normalizeText(value))) || []
  const power = prefix === undefined ? 0 : 'kmg'.indexOf(prefix.toLowerCase()) + 1
  // Fifteen digits drop the error of the product: 1.001 × 1000 is 1000.9999999999999.
  return power === 0
    ? toNumber(amount)
    : Number((toNumber(amount) * (binary ? 1024 : 1000) ** power).toPrecision(15))
}

/** Reads a number of tokens, which may be written as bytes. Anything else, bits included, is NaN. */
export function toTokens(value: unknown): number {
  if (typeof value !== 'string') return toNumber(value)
  return BITS_TEXT.test(normalizeText(value)) ? NaN : toBytes(value)
}

/** Explains text that `toTokens` refused as ambiguous. */
export function explainTokens(value: unknown): string | undefined {
  if (typeof value !== 'string' || !BITS_TEXT.test(normalizeText(value))) return explainSeparators(value)
  return "That may mean bits. Write bytes, with a capital B: '64KiB', or '1MB/s' for 8 megabits a second."
}

export function readBytes(value: unknown, option: string): number {
  const bytes = Math.floor(toBytes(value))
  if (bytes >= 1 && Number.isSafeInteger(bytes)) return bytes
  throw invalidOption(
    option,
    value,
    explainSeparators(value) ?? "Give bytes, or text such as '500kB' or '32MiB'.",
  )
}
