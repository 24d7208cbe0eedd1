import { Bucket, copyBucket, recordWriteTime } from '../../algorithms/bucket.js'
import { type BucketAccessor, decide } from '../../algorithms/decide.js'
import { followClock } from '../../algorithms/refill.js'
import type { OperationKind, CostSpec, BucketRequest, StoreResult } from '../../algorithms/bucket-request.js'

/** Applies a batch's steps to copies of the buckets that the server loaded. */
export class LoadedBuckets implements BucketAccessor {
  /** `null` marks an invalid stored value. */
  readonly all: (Bucket | null)[]
  private positions: readonly number[] = []

  constructor(
    loaded: readonly (Bucket | null)[],
    private readonly now: number,
  ) {
    this.all = loaded.map((bucket) => bucket && followClock(bucket, now))
  }

  /** Undefined if a stored value is not a bucket, which only a reset may touch. */
  decide<P extends CostSpec>(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest<P>[],
    positions: readonly number[],
  ): StoreResult<P> | undefined {
    if (kind !== 'reset' && positions.some((position) => this.all[position] === null)) return undefined
    this.positions = positions
    return decide(kind, bucketRequests, this, this.now)
  }

  load(_: BucketRequest, index: number): Bucket {
    const bucket = this.all[this.positions[index]!]
    return bucket ? copyBucket(bucket) : new Bucket()
  }

  save(_: BucketRequest, bucket: Bucket, index: number): void {
    this.all[this.positions[index]!] = recordWriteTime(bucket, this.now)
  }
}
