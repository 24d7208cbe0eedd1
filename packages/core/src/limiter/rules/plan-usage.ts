// Under an override whose rate has another unit than the plan's, requests are counted in the plan's period too.
import { convertUnits, MAX_UNITS } from '../../algorithms/bucket-config.js'
import { withResults } from '../../algorithms/bucket-request.js'
import { andThen } from '../../options/maybe-async.js'
import type { RequestApplier, LimitRequest } from '../limit.js'

/** Adds the plan's bucket to the atomic step of each bucket request that has a `planSize`, and omits it from the store result. */
export function withPlanUsage<Subject>(buckets: RequestApplier<Subject>): RequestApplier<Subject> {
  return {
    apply(kind, bucketRequests) {
      if (kind === 'peek' || !bucketRequests.some(hasPlanSize)) return buckets.apply(kind, bucketRequests)
      const expanded = bucketRequests.flatMap((bucketRequest) =>
        hasPlanSize(bucketRequest) ? [bucketRequest, createPlanRequest(bucketRequest)] : bucketRequest,
      )
      const isRequested = (_: unknown, index: number): boolean => bucketRequests.includes(expanded[index]!)
      return andThen(buckets.apply(kind, expanded), (storeResult) =>
        withResults(
          storeResult,
          storeResult.bucketRequests.filter(isRequested),
          storeResult.results.filter(isRequested),
          storeResult.slotHandle,
        ),
      )
    },
  }
}

function hasPlanSize<Subject>({ costSpec }: LimitRequest<Subject>): boolean {
  return costSpec.size.planSize !== undefined
}

function createPlanRequest<Subject>({ key, costSpec, shard }: LimitRequest<Subject>): LimitRequest<Subject> {
  const size = costSpec.size.planSize!
  // The time of the request, so that a late correction goes to the period that was charged.
  const pricedAt = costSpec.period!.end - costSpec.renewsInMs!
  const period = costSpec.limit.identity.calendar!.getPeriod(pricedAt, size.unit!, size.cycle!)
  const planCostSpec = {
    ...costSpec,
    rule: size.rule,
    cost: Math.trunc(convertUnits(costSpec.cost, costSpec.rule, size.rule)),
    requiredUnits: -MAX_UNITS,
    queuedUnits: undefined,
    chargedIn: undefined,
    renewsInMs: period.end - pricedAt,
    period,
    size,
  }
  return { keyspace: period.keyspace, key, costSpec: planCostSpec, shard }
}
