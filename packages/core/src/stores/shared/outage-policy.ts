import { MAX_UNITS } from '../../algorithms/bucket-config.js'
import { rescaled } from '../../algorithms/scale.js'
import {
  withZeroCost,
  type Outage,
  type OutagePolicy,
  type CostSpec,
  type BucketRequest,
  createPolicyResult,
  wasCharged,
  withCostSpec,
} from '../../algorithms/bucket-request.js'
import type { BucketTable } from '../memory/memory-store.js'
import type { PendingOperation } from './operation.js'
import type { PendingWriteLog } from './pending-writes.js'

/** Decides the calls that the server did not, and logs what they were charged. */
export class OutageHandler {
  constructor(
    private readonly snapshot: BucketTable,
    private readonly defaultPolicy: OutagePolicy,
    private readonly localShare: number,
  ) {}

  readonly getShare = ({ unscalable }: CostSpec): number => (unscalable ? 1 : this.localShare)

  /** One `'deny'` refuses a `take`. An adjustment cannot be refused, and is counted as under `'local'`. */
  getPolicy({ kind, bucketRequests }: PendingOperation): OutagePolicy {
    if (bucketRequests.every(({ costSpec }) => this.getLimitPolicy(costSpec) === 'allow')) return 'allow'
    const enforced = bucketRequests.filter(({ costSpec }) => !costSpec.shadow)
    const denies = (enforced.length > 0 ? enforced : bucketRequests).some(
      ({ costSpec }) => this.getLimitPolicy(costSpec) === 'deny',
    )
    return denies && kind === 'take' ? 'deny' : 'local'
  }

  /** Sets `call.storeResult`. `wasSent` means that the server may have applied the call. */
  decide(
    call: PendingOperation,
    outage: Outage | undefined,
    policy: OutagePolicy,
    log: Pick<PendingWriteLog, 'add'>,
    wasSent = false,
  ): void {
    const { kind, bucketRequests } = call
    // The other calls require the server, so they are never applied to the snapshot or logged.
    const isCharge = (kind === 'take' || kind === 'adjust') && !call.stopsAtEmpty
    const counted = bucketRequests.map((bucketRequest) => this.toCountedRequest(bucketRequest, wasSent))
    if (policy === 'local' && isCharge) {
      const storeResult = this.snapshot.apply(kind, counted.map(this.toLocalShare))
      call.storeResult = { ...storeResult, decidedBy: 'local', outage }
    } else {
      const allowed =
        policy !== 'deny' || kind !== 'take' || bucketRequests.every(({ costSpec }) => costSpec.shadow)
      call.storeResult = createPolicyResult(kind, bucketRequests, allowed, outage)
    }
    if (!isCharge) return
    for (const bucketRequest of counted)
      if (wasCharged(call.storeResult, bucketRequest.costSpec))
        log.add(bucketRequest, bucketRequest.costSpec.cost)
  }

  private getLimitPolicy({ onError }: CostSpec): OutagePolicy {
    return onError ?? this.defaultPolicy
  }

  private toCountedRequest(bucketRequest: BucketRequest, wasSent: boolean): BucketRequest {
    const { costSpec } = bucketRequest
    const isAllowed = this.getLimitPolicy(costSpec) === 'allow'
    if (costSpec.durable)
      return isAllowed
        ? withCostSpec(bucketRequest, { requiredUnits: -MAX_UNITS, queuedUnits: undefined })
        : bucketRequest
    // A refund to a rate applies at most once, and only to the bucket that was charged: the server's or the snapshot's.
    const isServerRefund = costSpec.cost < 0 && (wasSent || costSpec.chargedBy === 'store')
    return isAllowed || isServerRefund ? withZeroCost(bucketRequest) : bucketRequest
  }

  private readonly toLocalShare = (bucketRequest: BucketRequest): BucketRequest => {
    const { costSpec } = bucketRequest
    const share = this.getShare(costSpec)
    return share === 1
      ? bucketRequest
      : withCostSpec(bucketRequest, { ...rescaled(costSpec, share), unscaled: costSpec })
  }
}
