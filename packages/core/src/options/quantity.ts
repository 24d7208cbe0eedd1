const MAX_TEXT_LENGTH = 100

/** The source of a pattern for a number without a sign: `5`, `2.5`, `.5`, `1_000`, `1e6`. */
export const NUMBER: string = String.raw`(?:\d+(?:_\d+)*(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?`

const WHOLE_TEXT_NUMBER = new RegExp(`^-?${NUMBER}$`, 'i')
const GROUPED_DIGITS = /\d[, ']\d|(?<![\d.])[1-9]\d{0,2}\.000(?!\d)/

/** Trims text and makes each run of spaces one. Text too long to be a quantity becomes empty. */
export function normalizeText(text: string): string {
  const tidied = text.replace(/\s+/g, ' ').trim()
  return tidied.length > MAX_TEXT_LENGTH ? '' : tidied
}

/** Reads a number, or the text of one. Anything else, `''` included, is NaN. */
export function toNumber(value: unknown): number {
  if (typeof value === 'number') return value
  if (typeof value !== 'string') return NaN
  const text = normalizeText(value)
  return WHOLE_TEXT_NUMBER.test(text) && !GROUPED_DIGITS.test(text) ? Number(text.replaceAll('_', '')) : NaN
}

/** Explains a number such as `1,000`, which is a thousand in some countries and one in others. */
export function explainSeparators(value: unknown): string | undefined {
  if (typeof value !== 'string' || !GROUPED_DIGITS.test(normalizeText(value))) return undefined
  return 'The separator is ambiguous: write a thousand as 1000, and a fraction as 1.5.'
}
