// On a shared store, a slot is counted in the bucket of this epoch and in that of the next, and its holder keeps adding
// the one after. So a dead holder's slot is free within two epochs, and clocks that are under an epoch apart always
// have a bucket in common.
import {
  createBucketConfig,
  MAX_FINE_TOKENS,
  type BucketConfig,
  FIXED_WINDOW,
} from '../../algorithms/bucket-config.js'
import type { BucketRequest } from '../../algorithms/bucket-request.js'

const EPOCH_MS = 15_000
/** From its first charge, a bucket is in use for two epochs and the clocks' difference. */
const LIFETIME_MS = 4 * EPOCH_MS

export function getEpoch(epochMs: number): number {
  return Math.floor(epochMs / EPOCH_MS)
}

/** The rule of an epoch's bucket, which gives nothing back until it expires. */
export function getEpochConfig(capacity: number): BucketConfig {
  return createBucketConfig({ tokens: MAX_FINE_TOKENS, per: LIFETIME_MS }, capacity, capacity, FIXED_WINDOW)
}

/** Names the buckets of epochs. It keeps the latest names, so that a store hashes each once. */
export class EpochNames {
  private readonly byEpoch = new Map<number, Map<string, string>>()

  createEpochRequest<T extends BucketRequest>(epoch: number, { keyspace, key, costSpec, shard }: T): T {
    if (this.byEpoch.size > 4) this.byEpoch.clear()
    const names = this.byEpoch.getOrInsertComputed(epoch, () => new Map())
    return {
      keyspace: names.getOrInsertComputed(keyspace, () => `${keyspace}-${epoch}`),
      key,
      costSpec,
      shard,
    } as T
  }
}
