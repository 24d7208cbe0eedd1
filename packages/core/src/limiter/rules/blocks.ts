import { type OperationKind, createStoreResult } from '../../algorithms/bucket-request.js'
import type { RequestApplier, LimitRequest, LimitStoreResult } from '../limit.js'

/** Refuses a blocked subject as a ban does, and with no call to the store. */
export function withBlocks<Subject>(buckets: RequestApplier<Subject>): RequestApplier<Subject> {
  return {
    apply(kind, bucketRequests) {
      for (const bucketRequest of bucketRequests)
        if (bucketRequest.costSpec.size.blockedMs !== undefined)
          return createBlockedResult(kind, bucketRequest)
      return buckets.apply(kind, bucketRequests)
    },
  }
}

function createBlockedResult<Subject>(
  kind: OperationKind,
  bucketRequest: LimitRequest<Subject>,
): LimitStoreResult<Subject> {
  const { name, size } = bucketRequest.costSpec
  const wait = { retryAfterMs: size.blockedMs!, resetMs: size.blockedMs! }
  const result = {
    name,
    key: bucketRequest.key,
    capacity: 0,
    shadow: false,
    allowed: false,
    remaining: 0,
    ...wait,
  }
  return createStoreResult(kind, [bucketRequest], [{ ...result, banned: true }], false)
}
