import { type AlgorithmName, parseRate } from '@spillway/core'
import { type Limits, mapEntries } from './limits.js'

type Compared = Exclude<AlgorithmName, 'calendar'>

const TAKES_CAPACITY: Record<Compared, boolean> = {
  'token-bucket': true,
  'leaky-bucket': false,
  stepped: true,
  'fixed-window': false,
  'sliding-window': false,
}

export const ALGORITHMS = Object.keys(TAKES_CAPACITY) as Compared[]

/** The same limits under another algorithm, without the options that it has no use for. Calendar limits stay as they are. */
export function withAlgorithm(options: Limits, algorithm: Compared): Limits {
  const convert = (limit: Limits): Limits => {
    if (limit.limits === undefined && isCalendar(limit, options)) return { ...limit, algorithm: 'calendar' }
    const converted = { ...limit, algorithm }
    if (algorithm === 'leaky-bucket') converted.reserve = undefined
    if (TAKES_CAPACITY[algorithm]) return converted
    const { rate } = limit
    return {
      ...converted,
      capacity: undefined,
      initial: undefined,
      rate: typeof rate === 'function' ? (request) => withoutCapacity(rate(request)) : withoutCapacity(rate),
    }
  }
  return mapEntries(convert(options), convert)
}

function withoutCapacity<Rate>(rate: Rate): Rate {
  return typeof rate === 'object' && rate !== null ? { ...rate, capacity: undefined } : rate
}

function isCalendar({ algorithm, rate }: Limits, top: Limits): boolean {
  if ((algorithm ?? top.algorithm) === 'calendar') return true
  return rate !== undefined && typeof rate !== 'function' && 'calendar' in (Object(parseRate(rate)) as object)
}
