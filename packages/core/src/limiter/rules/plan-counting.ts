// Resolves a quota whose rate an operator has replaced, so that its requests still count in the plan's period.
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import type { Limit, LimitRequest } from '../limit.js'
import type { Compile } from '../resolve.js'
import type { ResolvedRate } from '../rate-resolver.js'

/**
 * Returns a `compile` for limits that override the rate of `coded`. `base` is the limit that they stand in for.
 * If a function of the plan fails, the override applies alone: it may have been set because of that failure.
 */
export function withPlanCounting<Subject>(
  compile: Compile<Subject>,
  coded: Limit<Subject>,
  base: Limit<Subject>,
): Compile<Subject> {
  if (coded.identity.calendar === undefined) return compile
  const shadowPlan = coded.withOverride({ shadow: true }, base)
  return (limit, keyOf) => {
    if (limit.rateResolver.rate === 'unlimited') {
      const resolvePlan = compile(shadowPlan, keyOf)
      return (subject, cost, priority) =>
        andThen(
          ignoreFailure(() => resolvePlan(subject, cost, priority)),
          (bucketRequests = []) =>
            bucketRequests.map((bucketRequest) =>
              withSize(bucketRequest, toUncapped(bucketRequest.costSpec.size, coded)),
            ),
        )
    }
    const resolve = compile(limit, keyOf)
    return (subject, cost, priority) =>
      andThen(resolve(subject, cost, priority), (bucketRequests) =>
        andThen(
          ignoreFailure(() => coded.rateResolver.read(subject)),
          (plan) =>
            plan ? bucketRequests.map((bucketRequest) => withPlanSize(bucketRequest, plan)) : bucketRequests,
        ),
      )
  }
}

function withPlanSize<Subject>(
  bucketRequest: LimitRequest<Subject>,
  plan: ResolvedRate,
): LimitRequest<Subject> {
  const { size } = bucketRequest.costSpec
  return size.unit === plan.unit
    ? bucketRequest
    : withSize(bucketRequest, { ...size, planSize: toUncapped(plan, bucketRequest.costSpec.limit) })
}

/** The bucket request, priced for `size`. */
export function withSize<Subject>(
  { key, costSpec, shard }: LimitRequest<Subject>,
  size: ResolvedRate,
): LimitRequest<Subject> {
  const { limit, tokens, priority } = costSpec
  return limit.createRequest(key, limit.getCostSpec(size, tokens, priority), shard)
}

/** A capacity of 0 would refuse every cost. */
function toUncapped<Subject>(size: ResolvedRate, { identity }: Limit<Subject>): ResolvedRate {
  return {
    ...size,
    rule: size.rule.capacity > 0 ? size.rule : identity.calendar!.createConfig(size.unit!, 1),
    isUncapped: true,
  }
}

function ignoreFailure<Value>(read: () => MaybePromise<Value>): MaybePromise<Value | undefined> {
  try {
    const value = read()
    return value instanceof Promise ? value.catch(() => undefined) : value
  } catch {
    return undefined
  }
}
