import { type Clock, parseRate, type Rate, type RateInput } from '@spillway/core'
import {
  Bucket,
  checkOptionNames,
  conflictingOption,
  createBucketConfig,
  getDefaultCapacity,
  invalidOption,
  createMicrosecondClock,
  readChoice,
  readCost,
  readTokens,
  refillBucket,
  type BucketConfig,
  toUnits,
} from '@spillway/core/internal'

const COLORS = ['green', 'yellow', 'red'] as const

export type Color = (typeof COLORS)[number]

export interface ThreeColorMarkerOptions {
  /** The committed rate, CIR. */
  rate: RateInput
  /** The committed burst, CBS. Default: the rate's tokens. */
  capacity?: number | string | undefined
  /** The excess burst, EBS. It selects the single-rate marker of RFC 2697. */
  excessCapacity?: number | string | undefined
  /** The peak rate, PIR. It selects the two-rate marker of RFC 2698. */
  peakRate?: RateInput | undefined
  /** The peak burst, PBS. Default: the peak rate's tokens. */
  peakCapacity?: number | string | undefined
  clock?: Clock | undefined
}

export interface ThreeColorMarker {
  /** Meters `cost` (default 1). Given the `color` that it already has, it is colour-aware, and never improves it. */
  mark(cost?: number, color?: Color): Color
}

type Marking = (cost: number, color: 'green' | 'yellow', now: number) => Color

interface Sizes {
  readonly rate: Rate
  readonly capacity: number
}

const OPTIONS = ['rate', 'capacity', 'excessCapacity', 'peakRate', 'peakCapacity', 'clock']

/** Grades traffic as within its committed rate (green), in tolerated excess (yellow), or beyond that (red). */
export function threeColorMarker(options: ThreeColorMarkerOptions): ThreeColorMarker {
  checkOptionNames(options, OPTIONS, 'threeColorMarker')
  const committed = readSizes(options, 'rate', 'capacity')
  const marking =
    options.peakRate === undefined
      ? createSingleRateMarking(committed, options)
      : createTwoRateMarking(committed, options)
  const clock = createMicrosecondClock(options.clock)
  let now = -Infinity
  return {
    mark(cost = 1, color = 'green') {
      const tokens = readCost(cost, 'cost')
      const given = COLORS.includes(color) ? color : readChoice(color, 'color', COLORS)
      if (given === 'red') return 'red'
      // Both buckets must agree on the time, even if the clock steps back.
      now = Math.max(now, clock())
      return marking(tokens, given, now)
    },
  }
}

/**
 * The excess bucket receives only the committed bucket's overflow. Both therefore refill like one bucket with the sum
 * of their capacities, and the excess is that bucket's balance minus the committed balance.
 */
function createSingleRateMarking(
  { rate, capacity }: Sizes,
  { excessCapacity, peakCapacity }: ThreeColorMarkerOptions,
): Marking {
  if (peakCapacity !== undefined)
    throw conflictingOption('peakCapacity', peakCapacity, 'Give a peakRate too.')
  if (excessCapacity === undefined) {
    throw invalidOption(
      'excessCapacity',
      excessCapacity,
      'Give excessCapacity for one rate, or peakRate for two.',
    )
  }
  const excess = readTokens(excessCapacity, 'excessCapacity')
  if (capacity + excess === 0)
    throw invalidOption('capacity', capacity, 'Either capacity or excessCapacity must be above 0.')

  const rule = createBucketConfig(rate, capacity + excess)
  const createMeter = (units: number): Meter => new Meter({ ...rule, capacity: units, initial: units })
  const committed = createMeter(toUnits(capacity, rule.unit))
  const both = createMeter(toUnits(capacity, rule.unit) + toUnits(excess, rule.unit))
  return (cost, color, now) => {
    const units = both.toUnits(cost)
    const inCommitted = committed.balance(now)
    const inExcess = both.balance(now) - inCommitted
    const isGreen = color === 'green' && inCommitted >= units
    if (!isGreen && inExcess < units) return 'red'
    both.spend(cost)
    if (!isGreen) return 'yellow'
    committed.spend(cost)
    return 'green'
  }
}

function createTwoRateMarking(sizes: Sizes, options: ThreeColorMarkerOptions): Marking {
  if (options.excessCapacity !== undefined) {
    throw conflictingOption(
      'excessCapacity',
      options.excessCapacity,
      'With a peakRate, give peakCapacity instead.',
    )
  }
  const peakSizes = readSizes(options, 'peakRate', 'peakCapacity')
  if (peakSizes.rate.tokens / peakSizes.rate.per < sizes.rate.tokens / sizes.rate.per) {
    throw conflictingOption(
      'peakRate',
      options.peakRate,
      `peakRate must be at least rate, which is ${sizes.rate.tokens} per ${sizes.rate.per} ms.`,
    )
  }
  const createMeter = ({ rate, capacity }: Sizes, option: string): Meter => {
    if (capacity === 0)
      throw invalidOption(option, capacity, 'With peakRate, capacity and peakCapacity must both be above 0.')
    return new Meter(createBucketConfig(rate, capacity))
  }
  const committed = createMeter(sizes, 'capacity')
  const peak = createMeter(peakSizes, 'peakCapacity')
  return (cost, color, now) => {
    if (peak.balance(now) < peak.toUnits(cost)) return 'red'
    peak.spend(cost)
    if (color === 'yellow' || committed.balance(now) < committed.toUnits(cost)) return 'yellow'
    committed.spend(cost)
    return 'green'
  }
}

function readSizes(
  options: ThreeColorMarkerOptions,
  rateOption: 'rate' | 'peakRate',
  capacityOption: 'capacity' | 'peakCapacity',
): Sizes {
  const rate = parseRate(options[rateOption]!, rateOption)
  if (rate === 'unlimited' || rate.calendar)
    throw invalidOption(rateOption, options[rateOption], "A marker needs a rate, such as '1MB/s'.")
  const given = options[capacityOption]
  if (given === undefined) return { rate, capacity: rate.capacity ?? getDefaultCapacity(rate) }
  if (rate.capacity !== undefined) {
    throw conflictingOption(capacityOption, given, `The plan in ${rateOption} has a capacity too. Keep one.`)
  }
  return { rate, capacity: readTokens(given, capacityOption) }
}

/** One bucket, which starts full. */
class Meter {
  private readonly bucket = new Bucket()

  constructor(private readonly rule: BucketConfig) {}

  toUnits(tokens: number): number {
    return toUnits(tokens, this.rule.unit)
  }

  /** Refills the bucket up to `now`, and returns its units. Call it before spending. */
  balance(now: number): number {
    return this.rule.capacity - refillBucket(this.bucket, this.rule, now)
  }

  spend(tokens: number): void {
    this.bucket.spent += this.toUnits(tokens)
  }
}
