import {
  CONTINUOUS,
  type RefillMode,
  SLIDING,
  FIXED_WINDOW,
  UTC_ALIGNED_INTERVAL,
} from '../algorithms/bucket-config.js'
import { orDefault, readChoice } from '../options/option-checks.js'

export type AlgorithmName =
  'token-bucket' | 'leaky-bucket' | 'stepped' | 'fixed-window' | 'sliding-window' | 'calendar'

export interface Algorithm {
  readonly name: AlgorithmName
  readonly refill: RefillMode
  /** Where the algorithm leaves no choice of capacity: what it is, given the rate's tokens. */
  readonly fixedCapacity: ((tokens: number) => number) | undefined
  /** Admits any cost, but only when the bucket is full. The debt then spaces requests out. */
  readonly admitsOnlyWhenFull: boolean
}

const asTheRate = (tokens: number): number => tokens
const oneToken = (tokens: number): number => Math.sign(tokens)

const ALGORITHMS: readonly Algorithm[] = [
  { name: 'token-bucket', refill: CONTINUOUS, fixedCapacity: undefined, admitsOnlyWhenFull: false },
  { name: 'leaky-bucket', refill: CONTINUOUS, fixedCapacity: oneToken, admitsOnlyWhenFull: true },
  { name: 'stepped', refill: UTC_ALIGNED_INTERVAL, fixedCapacity: undefined, admitsOnlyWhenFull: false },
  { name: 'fixed-window', refill: FIXED_WINDOW, fixedCapacity: asTheRate, admitsOnlyWhenFull: false },
  { name: 'sliding-window', refill: SLIDING, fixedCapacity: asTheRate, admitsOnlyWhenFull: false },
  { name: 'calendar', refill: FIXED_WINDOW, fixedCapacity: asTheRate, admitsOnlyWhenFull: false },
]

export function readAlgorithm(value: unknown, option: string): Algorithm {
  const names = ALGORITHMS.map(({ name }) => name)
  return ALGORITHMS[names.indexOf(readChoice(orDefault(value, 'token-bucket'), option, names))]!
}
