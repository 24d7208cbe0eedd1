// One key's lease: its size, when it is returned, and how its unspent tokens appear in a decision.
import { Bucket, copyBucket, restartBucket } from '../../algorithms/bucket.js'
import { getUsedUnitsAt } from '../../algorithms/bucket-usage.js'
import { createBucketResult } from '../../algorithms/bucket-result.js'
import { CONTINUOUS, type BucketConfig } from '../../algorithms/bucket-config.js'
import { createBareCostSpec, type BucketResult, type BucketRequest } from '../../algorithms/bucket-request.js'
import { PendingOperation } from './operation.js'

export const WINDOW_MS = 100
/** A key is busy from this many allowed takes in one window. */
const BUSY_TAKES = 16
/** A lease is at most this share of what the bucket had left when it was last seen. */
const SHARE = 1 / 32
/** Other processes may have spent since, so the server grants a block only if it holds this many of them. */
const BLOCKS_NEEDED = 16
/** The minimum number of takes that a lease must cover to justify a round trip. */
const MIN_TAKES = 4
/** A lease's target size as a multiple of one window's demand. A lease of twice the target size is returned. */
const WINDOWS_AHEAD = 2

export function isLeasable({ costSpec }: BucketRequest): boolean {
  const { rule, cost, requiredUnits, scale, queuedUnits, shadow, unscalable } = costSpec
  const isPlain =
    cost > 0 && requiredUnits === cost && scale === 1 && queuedUnits === undefined && !shadow && !unscalable
  return isPlain && rule.refill === CONTINUOUS
}

/** Tracks one key's demand, and the tokens that this process has leased for it. */
export class Lease {
  /** Units leased from the server and not yet spent. */
  units = 0
  /** The server's bucket, as the batch that left at `seenAt` showed it. */
  bucket: Bucket = new Bucket()
  seenAt: number = -Infinity
  /** Server time minus local time, in microseconds. */
  clockOffset = 0
  isFetching = false
  /** A reset voids the tokens; any other end returns them. */
  end: 'returned' | 'void' | undefined = undefined
  /** Allowed takes in this window, and the units that they cost. */
  private takes = 0
  private demand = 0
  /** The demand of the window before. Above 0 only if that one was busy. */
  private lastDemand = 0

  constructor(
    readonly keyspace: string,
    readonly key: string,
    readonly rule: BucketConfig,
    private readonly shard: string | undefined,
  ) {}

  get isBusy(): boolean {
    return this.lastDemand > 0 || this.takes >= BUSY_TAKES
  }

  count(cost: number): void {
    this.takes++
    this.demand += cost
  }

  /** Starts the next demand window. Returns false if the lease should be returned. */
  endWindow(): boolean {
    const isInDemand = this.takes >= BUSY_TAKES && this.units <= 2 * WINDOWS_AHEAD * this.demand
    this.lastDemand = this.demand
    this.takes = this.demand = 0
    return isInDemand
  }

  /** Returns an operation that leases more units once half are spent, so that they arrive before the lease is empty. */
  createNextFetch(cost: number, now: number): PendingOperation | undefined {
    if (this.isFetching || this.end !== undefined) return undefined
    const { rule, bucket, units } = this
    const left = rule.capacity - getUsedUnitsAt(bucket, rule, now)
    const most = Math.min(left * SHARE, WINDOWS_AHEAD * Math.max(this.demand, this.lastDemand))
    if (units > most / 2 || most < MIN_TAKES * cost) return undefined
    const block = Math.floor((most - units) / cost) * cost
    return this.call('take', block, block * BLOCKS_NEEDED)
  }

  /** Clears the unspent units, and returns the operation that refunds them. */
  release(): PendingOperation | undefined {
    const { units } = this
    this.units = 0
    return units > 0 && this.end === 'returned' ? this.call('adjust', -units, 0) : undefined
  }

  /** Charges the lease. The result counts the unspent units as still in the bucket. */
  spend(bucketRequest: BucketRequest, now: number): BucketResult {
    const { costSpec } = bucketRequest
    this.units -= costSpec.cost
    this.count(costSpec.cost)
    const bucket = copyBucket(this.bucket)
    bucket.rule = costSpec.rule
    bucket.spent -= this.units
    const used = getUsedUnitsAt(bucket, costSpec.rule, now)
    return createBucketResult(
      bucketRequest.key,
      costSpec,
      bucket,
      used > costSpec.cost ? used : restartBucket(bucket, costSpec.rule, costSpec.cost, now),
      true,
      now,
    )
  }

  /** The server's result as if the unspent units were still in its bucket, though that lacks at least `paid`. */
  credit(result: BucketResult, paid: number, reportsUsage = false): BucketResult {
    const { unit, capacity, gain, period } = this.rule
    const msToGain = (units: number): number => (units === 0 ? 0 : (units * period) / gain / 1000)
    const remaining = Math.floor(Math.min(result.remaining + this.units / unit, (capacity - paid) / unit))
    const resetMs =
      gain === 0 ? result.resetMs : Math.ceil(Math.max(result.resetMs - msToGain(this.units), msToGain(paid)))
    const timing = remaining > 0 && !reportsUsage ? undefined : result.timing
    const usedUnits = Math.max(paid, (timing?.usedUnits ?? 0) - this.units)
    return { ...result, remaining, resetMs, timing: timing && { ...timing, usedUnits } }
  }

  private call(kind: 'take' | 'adjust', cost: number, requiredUnits: number): PendingOperation {
    const { keyspace, key, rule, shard } = this
    const chargedBy = kind === 'adjust' ? 'store' : undefined
    const costSpec = createBareCostSpec(rule, cost, requiredUnits, { chargedBy })
    return new PendingOperation(kind, [{ keyspace, key, costSpec, shard }])
  }
}
