import { Bucket } from '../../algorithms/bucket.js'
import { createBucketResult } from '../../algorithms/bucket-result.js'
import { MAX_UNITS } from '../../algorithms/bucket-config.js'
import {
  type OperationKind,
  type CostSpec,
  type BucketResult,
  type BucketRequest,
  type StoreResult,
  withResults,
} from '../../algorithms/bucket-request.js'
import { BucketMap } from '../../stores/bucket-map.js'
import type { SharedStore } from '../../stores/store.js'
import type { LimitRequest } from '../../limiter/limit.js'
import {
  BASELINE,
  LOCAL,
  type MirroredCounts,
  planReconciliation,
  readCounts,
  UTC,
} from './mirrored-counts.js'

/** A decrease, the raise that undoes a duplicate of it, and a write in the other direction. */
const MAX_RECONCILIATION_WRITES = 3

type MirroredRequest = LimitRequest<unknown>

/** The part of a store's store result that belongs to one of the caller's bucket requests. */
interface RequestReply {
  readonly bucketRequest: BucketRequest
  /** `bucketRequest` as it was charged: an outage may have scaled it. */
  readonly chargedRequest: BucketRequest
  /** One for each bucket, or none. */
  readonly results: readonly BucketResult[]
  /** Defined for a mirrored bucket request that has results. */
  readonly counts: MirroredCounts | undefined
}

/**
 * Wraps a shared store, and keeps a period whose UTC and local names differ in three buckets, charged in one atomic step:
 *
 * - The UTC bucket, which the key uses in every time zone.
 * - The local bucket, the only one that version 0.2 uses.
 * - The baseline, which holds the units that both include.
 *
 * Without the baseline, a refund or reset by version 0.2 would look the same as a charge in another zone.
 */
export class MirroredStore {
  /** The periods that are being reconciled. Each belongs to a pending call, so the store's backlog bounds them. */
  private readonly reconciling = new BucketMap<true>()

  constructor(private readonly store: SharedStore) {}

  apply<P extends CostSpec>(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest<P>[],
  ): Promise<StoreResult<P>> {
    return bucketRequests.some(isMirrored)
      ? (this.applyMirrored(kind, bucketRequests) as Promise<StoreResult<P>>)
      : this.store.apply(kind, bucketRequests)
  }

  private async applyMirrored(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest[],
  ): Promise<StoreResult> {
    let storeResult = await this.store.apply(
      kind,
      bucketRequests.flatMap((bucketRequest) => expandRequest(bucketRequest, undefined)),
    )
    let replies = splitStoreResult(storeResult, bucketRequests)
    const isRepeatable = kind === 'peek' || (kind === 'take' && !storeResult.allowed)
    if (isRepeatable && storeResult.outage === undefined && replies.some(isMisjudged)) {
      storeResult = await this.store.apply(
        kind,
        replies.flatMap(({ bucketRequest, counts }) => expandRequest(bucketRequest, counts)),
      )
      replies = splitStoreResult(storeResult, bucketRequests)
    }
    if (storeResult.outage === undefined) {
      for (const { bucketRequest, counts } of replies)
        if (counts !== undefined && planReconciliation(counts))
          await this.reconcile(bucketRequest as MirroredRequest, counts)
    }
    return withResults(
      storeResult,
      replies.map(({ chargedRequest }) => chargedRequest),
      replies.flatMap(mergeResults),
    )
  }

  /** What an outage or a concurrent charge leaves undone is planned again from the next reply. */
  private async reconcile(bucketRequest: MirroredRequest, initialCounts: MirroredCounts): Promise<void> {
    if (this.reconciling.get(bucketRequest)) return
    this.reconciling.set(bucketRequest, true)
    try {
      let counts: MirroredCounts | undefined = initialCounts
      for (let writeCount = 0; counts && writeCount < MAX_RECONCILIATION_WRITES; writeCount++) {
        const plan = planReconciliation(counts)
        if (plan === undefined) return
        const writes = plan.units.map((units, index) => createWrite(bucketRequest, index, units))
        const storeResult: StoreResult = await this.store.apply(plan.kind, writes)
        counts =
          storeResult.outage === undefined
            ? splitStoreResult(storeResult, [bucketRequest])[0]!.counts
            : undefined
      }
    } finally {
      this.reconciling.delete(bucketRequest)
    }
  }
}

function isMirrored(bucketRequest: BucketRequest): bucketRequest is MirroredRequest {
  return (bucketRequest as MirroredRequest).costSpec.period?.mirror !== undefined
}

function createBucketRequest(
  bucketRequest: MirroredRequest,
  index: number,
  changes: Partial<CostSpec>,
): BucketRequest {
  const { key, costSpec, shard } = bucketRequest
  const { localKeyspace, baselineKeyspace } = costSpec.period!.mirror!
  const keyspace = index === UTC ? bucketRequest.keyspace : index === LOCAL ? localKeyspace : baselineKeyspace
  return {
    keyspace,
    key,
    costSpec: { ...costSpec, reportsUsage: true, isMirror: index !== UTC, ...changes },
    shard,
  }
}

/** Without `counts`, the UTC and local buckets must both fit the cost. With them, one bucket checks the total. */
function expandRequest(bucketRequest: BucketRequest, counts: MirroredCounts | undefined): BucketRequest[] {
  if (!isMirrored(bucketRequest)) return [bucketRequest]
  const checkedIndex = counts?.state === 'stale-local' ? UTC : LOCAL
  return [UTC, LOCAL, BASELINE].map((index) => {
    if (counts === undefined && index !== BASELINE) return createBucketRequest(bucketRequest, index, {})
    if (counts === undefined || index !== checkedIndex)
      return createBucketRequest(bucketRequest, index, { requiredUnits: -MAX_UNITS, queuedUnits: undefined })
    return createBucketRequest(bucketRequest, index, {
      requiredUnits: bucketRequest.costSpec.requiredUnits + counts.totalUnits - counts.bucketUnits[index]!,
    })
  })
}

/** A `'repay'` stops at its rule's capacity, so positive `units` are both the cost and the capacity. */
function createWrite(bucketRequest: MirroredRequest, index: number, units: number): BucketRequest {
  const { rule } = bucketRequest.costSpec
  return createBucketRequest(bucketRequest, index, {
    rule: units > 0 ? { ...rule, capacity: units, initial: units, tokens: units / rule.unit } : rule,
    cost: units,
    requiredUnits: 0,
    queuedUnits: undefined,
    chargedBy: 'store',
    chargedIn: undefined,
  })
}

function splitStoreResult(
  storeResult: StoreResult,
  bucketRequests: readonly BucketRequest[],
): RequestReply[] {
  let offset = 0
  return bucketRequests.map((bucketRequest): RequestReply => {
    const chargedRequest =
      storeResult.outage === undefined ? bucketRequest : storeResult.bucketRequests[offset]!
    const results = storeResult.results.slice(offset, (offset += isMirrored(bucketRequest) ? 3 : 1))
    if (!isMirrored(bucketRequest) || results.length === 0)
      return { bucketRequest, chargedRequest, results, counts: undefined }
    const timings = results.map(({ timing }) => timing!)
    return {
      bucketRequest,
      chargedRequest,
      results,
      counts: readCounts(timings, bucketRequest.costSpec.size.unit!, bucketRequest.costSpec.period!),
    }
  })
}

/** For a call that charged nothing: whether its buckets decided otherwise than the period's total would. */
function isMisjudged({ bucketRequest, results, counts }: RequestReply): boolean {
  const { rule, requiredUnits, queuedUnits } = bucketRequest.costSpec
  if (counts === undefined || queuedUnits !== undefined || rule.capacity === 0) return false
  return counts.totalUnits + requiredUnits <= rule.capacity !== results.every(({ allowed }) => allowed)
}

function mergeResults({ chargedRequest, results, counts }: RequestReply): readonly BucketResult[] {
  if (counts === undefined) return results
  const fits = results.every(({ allowed }) => allowed)
  // A quota's times come from its cost specification, so neither the bucket nor the time is read for them.
  const result = createBucketResult(
    chargedRequest.key,
    chargedRequest.costSpec,
    new Bucket(),
    counts.totalUnits,
    fits,
    0,
  )
  // The buckets have different first-charge times, so a refund must not be conditional on one.
  return [result.timing ? { ...result, timing: { ...result.timing, periodStart: undefined } } : result]
}
