import type { Log } from '../log/log.js'
import { decide } from './decide.js'
import { replay, type ReplayResult } from './replay.js'

export interface Suggestion extends Pick<ReplayResult, 'allowed' | 'refused' | 'clientsRefused'> {
  readonly rate: string
  readonly capacity: number
}

const MAX_SUGGESTIONS = 4
const createRates = (unit: string, counts: number[]): string[] => counts.map((count) => `${count}/${unit}`)
const createDecadeSeries = (steps: number[], count: number): number[] =>
  Array.from({ length: count }, (_, power) => steps.map((step) => step * 10 ** power)).flat()

// Round figures, in rising order.
const CAPACITIES = createDecadeSeries([1, 2, 5], 10)
const RATES = [
  ...createRates('h', [1, 2, 5, 10, 20, 30]),
  ...createRates('min', [1, 2, 3, 5, 10, 15, 20, 30, 45, 60, 90]),
  ...createRates('s', createDecadeSeries([2, 3, 5, 7, 10, 15], 6)),
]

/**
 * Token buckets for each client that refuse at most `share` (0 to 1) of the log. The first has the smallest capacity
 * that can; each later one trades a larger burst for a lower rate.
 */
export function tune(log: Log, share: number): Suggestion[] {
  // The margin keeps 29% of 100 from rounding down to 28.
  const budget = Math.floor(log.times.length * share + 1e-6)
  const suggestions: Suggestion[] = []
  let rates = RATES
  for (const capacity of CAPACITIES) {
    const meetsGoal = (rate: string): boolean => decide(log, { rate, capacity }, budget).refused <= budget
    const lowest = findFirstMatching(meetsGoal, rates)
    const rate = rates[lowest]
    if (rate === undefined) continue
    const { allowed, refused, clientsRefused } = replay(log, { rate, capacity })
    suggestions.push({ rate, capacity, allowed, refused, clientsRefused })
    rates = rates.slice(0, lowest)
    if (rates.length === 0 || suggestions.length === MAX_SUGGESTIONS) break
  }
  return suggestions
}

/** Binary search, since a higher rate never refuses more. Returns the length if no rate passes. */
function findFirstMatching(passes: (rate: string) => boolean, rates: readonly string[]): number {
  let low = 0
  let high = rates.length - 1
  if (!passes(rates[high]!)) return rates.length
  while (low < high) {
    const middle = (low + high) >> 1
    if (passes(rates[middle]!)) high = middle
    else low = middle + 1
  }
  return low
}
