import { withZeroCost, type CostSpec, type BucketResult, withCostSpec } from '../algorithms/bucket-request.js'
import { andThen, mapInOrder, type MaybePromise } from '../options/maybe-async.js'
import { getEpochClock } from '../stores/store.js'
import type { Engine } from './engine.js'
import type { Limit, LimitRequest } from './limit.js'

export interface Usage {
  readonly name: string
  /** As stored: secrets and long keys are hashed. */
  readonly key: string
  readonly capacity: number
  /** Tokens, exact to a millionth. Above the capacity where the bucket is in debt. */
  readonly used: number
  /** `capacity - used`, and at least 0. */
  readonly remaining: number
  /** When all of the capacity is there again. */
  readonly resetsAt: Date
}

/** For a bucket that never refills. */
const LAST_DATE = 8.64e15

/** Leaves out unlimited limits. It reads neither `skip` nor any cost, which are about the request that asks. */
export function getUsage<Subject>(engine: Engine<Subject>, subject: Subject): MaybePromise<Usage[]> {
  const { limits, store } = engine
  if (limits.initialRulesLoad) return limits.initialRulesLoad.then(() => getUsage(engine, subject))
  const bucketRequests = andThen(limits.shardLimit?.key.read(subject), (shard) =>
    mapInOrder(limits.all, (limit) => {
      const ruled = limits.getRuledLimit(limit)
      if (ruled === undefined) return createUsageRequests(limit, subject, shard)
      const own = andThen(ruled.readKey(subject), (key) =>
        createUsageRequests(ruled.getLimitForKey(key), subject, shard),
      )
      return andThen(own, (ready) => ready.map((bucketRequest) => ruled.applyGrants(bucketRequest)))
    }),
  )
  return andThen(bucketRequests, (lists) => {
    const ready = lists
      .flat()
      .map((bucketRequest) => withCostSpec(withZeroCost(bucketRequest), { reportsUsage: true }))
    if (ready.length === 0) return []
    return andThen(engine.inspect(ready), ({ results, outage }) => {
      if (outage !== undefined) throw outage.error
      const now = getEpochClock(store)()
      return results.map((result, index) => {
        const { costSpec } = ready[index]!
        return createUsage(result, costSpec, costSpec.period?.end ?? now + result.resetMs)
      })
    })
  })
}

function createUsageRequests<Subject>(
  limit: Limit<Subject>,
  subject: Subject,
  shard: string | undefined,
): MaybePromise<LimitRequest<Subject>[]> {
  return andThen(limit.rateResolver.read(subject), (size) =>
    size === undefined
      ? []
      : // A priority above 0, so that a reserve counts as part of the balance.
        andThen(limit.key.read(subject), (key) => [
          limit.createRequest(key, limit.getCostSpec(size, 0, 1), shard),
        ]),
  )
}

function createUsage(
  { name, key, capacity, timing }: BucketResult,
  { rule, scale }: CostSpec,
  resetsAt: number,
): Usage {
  const usedUnits = Math.round(timing!.usedUnits * scale)
  // Subtracted in whole units, which have no rounding error.
  const remainingUnits = Math.max(0, Math.round(capacity * rule.unit) - usedUnits)
  const [used, remaining] = [usedUnits / rule.unit, remainingUnits / rule.unit]
  return { name, key, capacity, used, remaining, resetsAt: new Date(Math.min(resetsAt, LAST_DATE)) }
}
