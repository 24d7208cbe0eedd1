import type { BucketResult, CostSpec } from '../../algorithms/bucket-request.js'
import { Bucket } from '../../algorithms/bucket.js'
import { consume } from '../../algorithms/decide.js'
import { isPlainTokenCost, takeTokens } from '../../algorithms/token-bucket.js'
import type { BucketCursor } from '../store.js'
import type { Keyspace } from './keyspace.js'

export interface CursorOwner {
  getKeyspace(name: string): Keyspace
  addBucket(keyspace: Keyspace, key: string, bucket: Bucket, now: number): void
}

/** Holds one limit's keyspace, so that nothing is looked up by name. */
export class MemoryCursor implements BucketCursor {
  /** Reused, since a new one allocates each of its floats. */
  private readonly bucket = new Bucket()
  private keyspace: Keyspace | undefined = undefined
  private plainCostSpec: CostSpec | undefined = undefined

  constructor(
    private readonly name: string,
    private readonly owner: CursorOwner,
  ) {}

  check(key: string, costSpec: CostSpec, now: number): BucketResult | undefined {
    const keyspace = this.keyspace?.isDropped === false ? this.keyspace : this.openKeyspace()
    const bucket = keyspace.read(key, this.bucket)
    if (bucket.rule !== costSpec.rule && bucket.rule !== undefined) return undefined
    const result = costSpec === this.plainCostSpec ? takeTokens(bucket, key, costSpec, now) : undefined
    return result ?? this.checkAnyCost(key, costSpec, now)
  }

  commit(key: string, now: number): void {
    if (!this.keyspace!.update(key, this.bucket)) this.owner.addBucket(this.keyspace!, key, this.bucket, now)
  }

  private checkAnyCost(key: string, costSpec: CostSpec, now: number): BucketResult {
    if (isPlainTokenCost(costSpec)) this.plainCostSpec = costSpec
    return consume(this.bucket, key, costSpec, now)
  }

  private openKeyspace(): Keyspace {
    return (this.keyspace = this.owner.getKeyspace(this.name))
  }
}
