// Changes to what an allowed subject was charged.
import { toUnits } from '../algorithms/bucket-config.js'
import { scaleUnits } from '../algorithms/scale.js'
import { type Decider, type BucketResult, wasCharged, withCostSpec } from '../algorithms/bucket-request.js'
import { invalidOption } from '../options/errors.js'
import { andThen, type MaybePromise } from '../options/maybe-async.js'
import { readTokens } from '../options/option-checks.js'
import type { Limit, LimitRequest, LimitStoreResult, LimitRequests } from './limit.js'

/** The part of the engine that `settle` and `charge` use. */
export interface ChargeAdjuster<Subject> {
  /** Applies an `adjust`. Returns a promise on a shared store, which never rejects. */
  adjustCharges(bucketRequests: LimitRequests<Subject>): MaybePromise<LimitStoreResult<Subject>>
  getLimit(name: string | undefined): Limit<Subject>
}

/** A limit's status after a charge. */
export interface Balance {
  /** False once the bucket is in debt. */
  readonly allowed: boolean
  readonly remaining: number
}

/** Returns the bucket requests that refund everything that a store result charged. */
export function createRefundRequests<Subject>(
  storeResult: LimitStoreResult<Subject>,
): LimitRequests<Subject> {
  return listChargedRequests(storeResult).map((bucketRequest) =>
    withCostSpec(bucketRequest, { cost: -bucketRequest.costSpec.cost }),
  )
}

function listChargedRequests<Subject>(storeResult: LimitStoreResult<Subject>): LimitRequest<Subject>[] {
  const { kind, bucketRequests, results, decidedBy } = storeResult
  return bucketRequests.flatMap((bucketRequest, index) =>
    kind === 'take' && !bucketRequest.costSpec.holdsSlots && wasCharged(storeResult, bucketRequest.costSpec)
      ? toChargedRequest(bucketRequest, decidedBy, results[index]?.timing?.periodStart)
      : [],
  )
}

/**
 * The bucket request at its full size. A rate's says who charged it and in which period, which decides whether it can be
 * refunded. A quota's charge always reaches the server, and its period is in its keyspace.
 */
function toChargedRequest<Subject>(
  bucketRequest: LimitRequest<Subject>,
  chargedBy: Decider,
  chargedIn?: number,
): LimitRequest<Subject> {
  const { cost, scale, durable } = bucketRequest.costSpec.unscaled ?? bucketRequest.costSpec
  return withCostSpec(bucketRequest, {
    cost,
    scale,
    unscaled: undefined,
    ...(!durable && { chargedBy, chargedIn }),
  })
}

/** What one decision is still charged, on the limits that have not been settled. */
export class ChargeTracker<Subject> {
  private open: LimitRequests<Subject>
  /** The bucket requests of a refusal. Each opens with its first `charge`. */
  private unopened: LimitRequests<Subject>
  /** By limit: what a rate was charged on the server for a decision that an outage made, which it can therefore give back. */
  private readonly onServer = new Map<
    string,
    { tokens: number; readonly bucketRequest: LimitRequest<Subject> }
  >()

  constructor(
    private readonly storeResult: LimitStoreResult<Subject>,
    private readonly adjuster: ChargeAdjuster<Subject>,
  ) {
    this.open = listChargedRequests(storeResult)
    const asIfAllowed = storeResult.allowed ? [] : listChargedRequests({ ...storeResult, allowed: true })
    this.unopened = asIfAllowed.map((bucketRequest) =>
      withCostSpec(bucketRequest, { cost: 0, queuedUnits: undefined }),
    )
  }

  settle(actualCost: number, limitName: string | undefined): MaybePromise<void> {
    const tokens = readTokens(actualCost, 'actualCost')
    const { name } = this.adjuster.getLimit(limitName)
    const settled = this.open.filter(({ costSpec }) => costSpec.name === name)
    this.open = this.open.filter((bucketRequest) => !settled.includes(bucketRequest))
    this.unopened = this.unopened.filter(({ costSpec }) => costSpec.name !== name)
    return this.setTotalCost(settled, tokens)
  }

  /** It charges even a decision that was refused, whose route may have run all the same. */
  charge(cost: number, limitName: string | undefined): MaybePromise<Balance> {
    const tokens = readTokens(cost, 'cost')
    const { name, rateResolver } = this.adjuster.getLimit(limitName)
    if (rateResolver.isConcurrent)
      throw invalidOption(
        'limit',
        name,
        '`decision.charge()` requires a limit with the `rate` option; this limit counts slots (`concurrent`).',
      )
    const { kind, bucketRequests, decidedBy } = this.storeResult
    const isNamed = ({ costSpec }: LimitRequest<Subject>): boolean =>
      kind === 'take' && costSpec.name === name
    this.open = [...this.open, ...this.unopened.filter(isNamed)].map((bucketRequest) =>
      isNamed(bucketRequest)
        ? withCostSpec(bucketRequest, {
            cost: bucketRequest.costSpec.cost + toRequestUnits(bucketRequest, tokens),
          })
        : bucketRequest,
    )
    this.unopened = this.unopened.filter((bucketRequest) => !isNamed(bucketRequest))
    const extra = bucketRequests
      .filter(isNamed)
      .map((bucketRequest) => toChargedRequest(bucketRequest, decidedBy))
      .map((bucketRequest) => withCostSpec(bucketRequest, { cost: toRequestUnits(bucketRequest, tokens) }))
    return andThen(this.adjuster.adjustCharges(extra), (charged) => {
      if (decidedBy === 'local' && charged.decidedBy === 'store') this.recordServerCharge(charged, tokens)
      return toBalance(charged.results[0])
    })
  }

  /** A later `settle` charges its whole cost. */
  refund(): MaybePromise<void> {
    const refunded = this.open
    this.open = refunded.map((bucketRequest) => withCostSpec(bucketRequest, { cost: 0 }))
    return this.setTotalCost(refunded, 0)
  }

  private recordServerCharge(
    { bucketRequests: [charged], results }: LimitStoreResult<Subject>,
    tokens: number,
  ): void {
    if (charged === undefined || charged.costSpec.durable || tokens === 0) return
    const chargedIn = results[0]?.timing?.periodStart
    // Its cost is that of one token.
    const bucketRequest = withCostSpec(charged, {
      cost: charged.costSpec.cost / tokens,
      chargedBy: 'store',
      chargedIn,
    })
    this.onServer.getOrInsert(bucketRequest.costSpec.name, { tokens: 0, bucketRequest }).tokens += tokens
  }

  /** Makes the total on each of the bucket requests `tokens`. */
  private setTotalCost(bucketRequests: LimitRequests<Subject>, tokens: number): MaybePromise<void> {
    const differences = bucketRequests
      .map((bucketRequest) =>
        withCostSpec(bucketRequest, {
          cost: toRequestUnits(bucketRequest, tokens) - bucketRequest.costSpec.cost,
        }),
      )
      .filter(({ costSpec }) => costSpec.cost !== 0)
    const fromServer = differences.flatMap((bucketRequest) => this.refundFromServer(bucketRequest))
    const correcting = fromServer.length > 0 && this.adjuster.adjustCharges(fromServer)
    return andThen(this.adjuster.adjustCharges(differences), () => andThen(correcting, () => undefined))
  }

  private refundFromServer(difference: LimitRequest<Subject>): LimitRequests<Subject> {
    const held = this.onServer.get(difference.costSpec.name)
    if (held === undefined || difference.costSpec.cost > 0) return []
    const tokens = Math.min(held.tokens, -difference.costSpec.cost / toRequestUnits(difference, 1))
    held.tokens -= tokens
    return [
      withCostSpec(held.bucketRequest, { cost: -Math.floor(tokens * held.bucketRequest.costSpec.cost) }),
    ]
  }
}

function toRequestUnits<Subject>(
  { costSpec: { rule, scale } }: LimitRequest<Subject>,
  tokens: number,
): number {
  return scale === 0 ? 0 : scaleUnits(toUnits(tokens, rule.unit), scale)
}

function toBalance(result: BucketResult | undefined): Balance {
  if (result === undefined || result.shadow) return { allowed: true, remaining: Infinity }
  return { allowed: !result.timing?.debt, remaining: result.remaining }
}
