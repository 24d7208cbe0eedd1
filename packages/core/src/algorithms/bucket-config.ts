import { DAY_MS } from '../options/duration.js'
import { conflictingOption } from '../options/errors.js'
import type { Rate } from '../options/rate.js'
import { getGreatestCommonDivisor } from './integer-math.js'

// How spent units come back. The numbers are part of the stored formats.
/** Evenly, all the time. */
export const CONTINUOUS = 0
/** All at once each period, counted from the bucket's first charge. */
export const FIXED_WINDOW = 1
/** As `FIXED_WINDOW`, but counted from the Unix epoch. */
export const UTC_ALIGNED_INTERVAL = 2
/** What one period spent fades evenly over the next. */
export const SLIDING = 3

export type RefillMode =
  typeof CONTINUOUS | typeof FIXED_WINDOW | typeof UTC_ALIGNED_INTERVAL | typeof SLIDING

/** A limit's sizes as whole numbers: amounts in units, times in microseconds. */
export interface BucketConfig {
  readonly refill: RefillMode
  /** Units in a token. */
  readonly unit: number
  /** `gain` units arrive in each `period`. */
  readonly gain: number
  readonly period: number
  readonly capacity: number
  /** The capacity in tokens. */
  readonly tokens: number
  /** What a new bucket holds. */
  readonly initial: number
  /** How long a full bucket is kept. Above 0 only where a new one would hold less. */
  readonly linger: number
}

const FINE_UNIT = 1e6
const COARSE_UNIT = 1e3
/** Either unit keeps an amount at or under 1e15, so that sums of a few stay below 2^53. */
export const MAX_FINE_TOKENS = 1e9
/** Beyond any capacity at any scale, and still a number. */
export const MAX_UNITS = 1e30

export function createBucketConfig(
  rate: Rate,
  capacity: number,
  initial: number = capacity,
  refill: RefillMode = CONTINUOUS,
): BucketConfig {
  const unit = Math.max(capacity, rate.tokens) > MAX_FINE_TOKENS ? COARSE_UNIT : FINE_UNIT
  if (rate.tokens > 0 && rate.tokens < 1 / unit) {
    const fix =
      'Above 1e9, tokens are counted in thousandths. Give the rate more tokens over a longer period.'
    throw conflictingOption('capacity', capacity, fix)
  }
  const gain = toUnits(rate.tokens, unit)
  const period = Math.round(rate.per * 1000)
  const divisor = refill === CONTINUOUS ? getGreatestCommonDivisor(gain, period) : 1
  return {
    refill,
    unit,
    gain: gain / divisor,
    period: period / divisor,
    capacity: toUnits(capacity, unit),
    tokens: toUnits(capacity, unit) / unit,
    initial: toUnits(Math.min(initial, capacity), unit),
    linger: initial < capacity ? DAY_MS * 1000 : 0,
  }
}

/** Rounds down, so that six sixths fit in one token, but never makes something free or infinite. */
export function toUnits(tokens: number, unit: number): number {
  return Math.floor(tokens) === tokens ? Math.min(tokens * unit, MAX_UNITS) : fractionToUnits(tokens, unit)
}

/** Not rounded. */
export function convertUnits(units: number, from: BucketConfig, to: BucketConfig): number {
  return from.unit <= to.unit ? units * (to.unit / from.unit) : units / (from.unit / to.unit)
}

function fractionToUnits(tokens: number, unit: number): number {
  const nearest = Math.round(tokens * unit)
  return Math.max(1, nearest / unit > tokens ? nearest - 1 : nearest)
}

export function hasSameRefill(a: BucketConfig, b: BucketConfig): boolean {
  return a === b || (a.gain === b.gain && hasSamePeriods(a, b))
}

/** Whether a bucket's periods can run on from one rule into the other. */
export function hasSamePeriods(a: BucketConfig, b: BucketConfig): boolean {
  return a.period === b.period && a.unit === b.unit && a.refill === b.refill
}

/** The gain of every quota's and shared slot's rule. This is part of the stored formats. */
export const DURABLE_GAIN: number = MAX_FINE_TOKENS * FINE_UNIT

/** On a shared store, a bucket under such a rule keeps the time from `anchor` to its last write in `fading`. */
export function isDurableConfig({ refill, gain }: BucketConfig): boolean {
  return refill === FIXED_WINDOW && gain === DURABLE_GAIN
}

export function isStepped({ refill }: BucketConfig): boolean {
  return refill === FIXED_WINDOW || refill === UTC_ALIGNED_INTERVAL
}
