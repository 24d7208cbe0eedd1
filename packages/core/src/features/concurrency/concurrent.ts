// The `concurrent` option.
import { createBucketConfig, type BucketConfig } from '../../algorithms/bucket-config.js'
import { matchChoice, readInteger } from '../../options/option-checks.js'
import type { Rate } from '../../options/rate.js'
import type { LimitConcurrency } from '../../limiter/limit-features.js'
import { getEpochConfig } from './epochs.js'

/** The retry delay of a refusal. The actual time until a slot is released is unknown. */
const SLOT_RETRY_MS = 1000

const MAX_SLOTS = 1e9

export function createConcurrency(isShared: boolean): LimitConcurrency {
  return {
    retryMs: SLOT_RETRY_MS,
    readRate: readConcurrent,
    createConfig: (capacity) => createSlotConfig(capacity, isShared),
  }
}

/** Returns the rate of a bucket that never refills. */
function readConcurrent(value: unknown, option: string): Rate | 'unlimited' {
  if (value === Infinity || matchChoice(value, ['unlimited'])) return 'unlimited'
  return { tokens: 0, per: SLOT_RETRY_MS, capacity: readInteger(value, option, 0, MAX_SLOTS) }
}

/** In memory an idle bucket is retained for 1 s, because recreating it would add 50% to each allocation's time. */
function createSlotConfig(capacity: number, isShared: boolean): BucketConfig {
  return isShared
    ? getEpochConfig(capacity)
    : { ...createBucketConfig({ tokens: 0, per: 1 }, capacity), linger: 1_000_000 }
}
