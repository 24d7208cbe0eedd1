import type { BucketRequest, CostSpec, OperationKind, StoreResult } from '../../algorithms/bucket-request.js'

/** One atomic call to the store. A driver routes it by `shard`, and reads the rest through `programOf`. */
export interface Operation {
  readonly kind: Exclude<OperationKind, 'repay'>
  /** For an `adjust` that repays what an outage admitted: it charges no more than each bucket holds. */
  readonly stopsAtEmpty: boolean
  /** Operations that can share a bucket have the same shard. Undefined if the caller did not give it. */
  readonly shard: string | undefined
  readonly bucketRequests: readonly BucketRequest[]
}

export class PendingOperation<P extends CostSpec = CostSpec> implements Operation {
  readonly kind: Operation['kind']
  readonly stopsAtEmpty: boolean
  readonly shard: string | undefined
  #storeResult: StoreResult<P> | undefined

  constructor(
    kind: OperationKind,
    readonly bucketRequests: readonly BucketRequest<P>[],
  ) {
    this.kind = kind === 'repay' ? 'adjust' : kind
    this.stopsAtEmpty = kind === 'repay'
    this.shard = bucketRequests[0]!.shard
  }

  /** Defined only after the operation has been decided. */
  get storeResult(): StoreResult<P> {
    return this.#storeResult!
  }

  set storeResult(storeResult: StoreResult<P>) {
    this.#storeResult = storeResult
  }

  /** Omits `bucketRequests`, which has circular references, so that a driver can log a batch. */
  toJSON(): Omit<Operation, 'bucketRequests'> {
    return { kind: this.kind, stopsAtEmpty: this.stopsAtEmpty, shard: this.shard }
  }
}

export function getOperationKind({
  kind,
  stopsAtEmpty,
}: Pick<Operation, 'kind' | 'stopsAtEmpty'>): OperationKind {
  return stopsAtEmpty ? 'repay' : kind
}

export function isRefundOrReset({ kind, bucketRequests }: Operation): boolean {
  return kind === 'reset' || (kind === 'adjust' && bucketRequests.some(({ costSpec }) => costSpec.cost < 0))
}
