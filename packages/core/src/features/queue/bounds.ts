import { type Duration, parseDuration } from '../../options/duration.js'
import { invalidOption } from '../../options/errors.js'
import { readInteger } from '../../options/option-checks.js'
import type { Amount } from '../../limiter/options.js'
import type { QueueBounds } from '../../limiter/request-queue.js'
import { MAX_TIMER_MS } from './schedule.js'

export interface BoundOptions {
  /** The maximum wait. A request whose predicted wait is longer is refused immediately. */
  maxWait?: Duration | undefined
  /** The most waiters with the same keys. */
  maxPerKey?: Amount | undefined
  /** The most waiters of the limiter. */
  maxTotal?: Amount | undefined
}

export const BOUND_OPTIONS: readonly string[] = ['maxWait', 'maxPerKey', 'maxTotal']

const MAX_WAITERS = 10_000_000

export function readBounds(
  { maxWait, maxPerKey, maxTotal }: BoundOptions,
  defaults: QueueBounds,
): QueueBounds {
  return {
    maxWaitMs: maxWait === undefined ? defaults.maxWaitMs : readMaxWait(maxWait),
    maxPerKey:
      maxPerKey === undefined ? defaults.maxPerKey : readInteger(maxPerKey, 'maxPerKey', 0, MAX_WAITERS),
    maxTotal: maxTotal === undefined ? defaults.maxTotal : readInteger(maxTotal, 'maxTotal', 0, MAX_WAITERS),
  }
}

export function readMaxWait(value: Duration): number {
  const ms = parseDuration(value, 'maxWait')
  if (ms > MAX_TIMER_MS) throw invalidOption('maxWait', value, 'The longest wait is 24 days.')
  return ms
}
