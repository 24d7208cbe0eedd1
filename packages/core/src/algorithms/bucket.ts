import { isDurableConfig, type BucketConfig, UTC_ALIGNED_INTERVAL } from './bucket-config.js'

/**
 * What a store keeps for a key. Refill is never added to a balance, where rounding would build up:
 * it is worked out afresh from `anchor`, which moves only by whole periods.
 */
export class Bucket {
  /** The rule in force since `anchor`. Undefined when there is nothing to keep. */
  rule: BucketConfig | undefined = undefined
  /** Units taken and not yet refilled at `anchor`. */
  spent = 0
  /**
   * Under a sliding rule, the units taken in the period before `anchor`. Under UTC steps, the microseconds from
   * `anchor` to the latest change of rule, or 0. For a quota or a slot on a shared store, those to the last write.
   */
  fading = 0
  /** Microseconds on the store's clock. */
  anchor = 0

  /**
   * Never read. A full collection that finds no bucket makes V8 drop all the code compiled for them, and compiling it
   * again adds half to a waiter's CPU. The fractions give it the shape of a bucket in use.
   */
  private static readonly kept = Object.assign(new Bucket(), { spent: 0.5, fading: 0.5, anchor: 0.5 })
}

export function copyBucket(from: Bucket, to: Bucket = new Bucket()): Bucket {
  to.rule = from.rule
  to.spent = from.spent
  to.fading = from.fading
  to.anchor = from.anchor
  return to
}

/** Starts a first period at `now`, lacking `used` units, and returns them. */
export function restartBucket(bucket: Bucket, rule: BucketConfig, used: number, now: number): number {
  bucket.spent = used
  bucket.fading = 0
  bucket.anchor = rule.refill === UTC_ALIGNED_INTERVAL ? getUtcStepStart(now, rule) : now
  return used
}

/** Call when a shared store saves `bucket`. Changes only that of a quota or a slot. */
export function recordWriteTime(bucket: Bucket, now: number): Bucket {
  if (bucket.rule !== undefined && isDurableConfig(bucket.rule))
    bucket.fading = Math.max(0, now - bucket.anchor)
  return bucket
}

export function getUtcStepStart(time: number, { period }: BucketConfig): number {
  return Math.floor(time / period) * period
}
