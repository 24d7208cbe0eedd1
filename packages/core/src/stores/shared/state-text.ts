// A bucket as text. This is part of the stored formats of PostgreSQL and SQLite.
import { Bucket } from '../../algorithms/bucket.js'
import type { BucketConfig } from '../../algorithms/bucket-config.js'

export const STATE_FORMAT = 1

const WHOLE = '[0-9]+'
const POSITIVE = '[1-9][0-9]*'
/** From 1e21, JavaScript writes a number with an exponent. */
const AMOUNT = '(?:[0-9]+|[1-9](?:[.][0-9]+)?e[+][1-9][0-9])'
/** The format, then `refill unit gain period linger spent fading anchor`. */
export const STATE_PATTERN: string = `${STATE_FORMAT} [0-3] ${POSITIVE} ${WHOLE} ${POSITIVE} ${WHOLE} ${AMOUNT} ${WHOLE} -?${WHOLE}`

export function formatState(
  { spent, fading, anchor }: Bucket,
  { refill, unit, gain, period, linger }: BucketConfig,
): string {
  return `${STATE_FORMAT} ${refill} ${unit} ${gain} ${period} ${linger} ${spent} ${fading} ${anchor}`
}

/** Returns a parser of stored states. It caches the parsed rule, which most states in a reply share. */
export function createStateParser(): (state: string) => Bucket {
  let head = ''
  let rule: BucketConfig | undefined
  return (state) => {
    const bucket = new Bucket()
    if (state === '') return bucket
    if (rule === undefined || !state.startsWith(head)) {
      const fields = state.split(' ', 6)
      head = `${fields.join(' ')} `
      rule = parseConfig(fields.map(Number))
    }
    const fadingAt = state.indexOf(' ', head.length) + 1
    const anchorAt = state.indexOf(' ', fadingAt) + 1
    bucket.rule = rule
    bucket.spent = Number(state.slice(head.length, fadingAt - 1))
    bucket.fading = Number(state.slice(fadingAt, anchorAt - 1))
    bucket.anchor = Number(state.slice(anchorAt))
    return bucket
  }
}

/** A stored rule says only how the bucket refills. Its sizes come with each call. */
function parseConfig([, refill, unit, gain, period, linger]: number[]): BucketConfig {
  return { refill, unit, gain, period, capacity: 0, tokens: 0, initial: 0, linger } as BucketConfig
}
