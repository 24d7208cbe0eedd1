// Computes a waiter's flow and its fair-queuing cost.
import type { BucketName } from '../../algorithms/bucket-request.js'
import type { LimitRequests } from '../../limiter/limit.js'

/** `keys` is the name by which `maxPerKey` counts. It includes `fairBy`, so each flow is counted separately. */
export function listBucketNames(
  bucketRequests: readonly BucketName[],
  fairBy: string | undefined,
  priority: number,
): { keys: BucketName; flowName: BucketName } {
  const own = bucketRequests.reduce(joinNames)
  const given = fairBy === undefined ? undefined : { keyspace: '', key: fairBy }
  const { keyspace, key } = given ?? own
  return { keys: given ? joinNames(own, given) : own, flowName: { keyspace, key: `${priority}:${key}` } }
}

/**
 * The largest cost in tokens among the enforced limits with a common key, or among all enforced limits if none has
 * one.
 */
export function getWeightedCost<Subject>(bucketRequests: LimitRequests<Subject>): number {
  const enforced = bucketRequests.filter(({ costSpec }) => !costSpec.shadow)
  const common = enforced.filter(({ costSpec }) => costSpec.limit.key.isCommon)
  return (common.length > 0 ? common : enforced).reduce(
    (most, { costSpec }) => Math.max(most, costSpec.tokens),
    0,
  )
}

function joinNames(a: BucketName, b: BucketName): BucketName {
  return { keyspace: `${a.keyspace}\n${b.keyspace}`, key: `${a.key}\n${b.key}` }
}
