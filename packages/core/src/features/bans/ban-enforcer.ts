import {
  type OperationKind,
  type CostSpec,
  type BucketResult,
  type BucketRequest,
  withResults,
} from '../../algorithms/bucket-request.js'
import { andThen, mapInOrder, type MaybePromise } from '../../options/maybe-async.js'
import {
  type BucketStore,
  type LimitRequest,
  type LimitStoreResult,
  type LimitRequests,
  withoutSlots,
} from '../../limiter/limit.js'
import type { BanLayer } from '../../limiter/engine-features.js'
import type { Reporter } from '../../limiter/reporter.js'

/** Wraps the store of a limiter that has the `ban` option. */
export class BanEnforcer<Subject> implements BanLayer<Subject> {
  constructor(
    private readonly store: BucketStore,
    private readonly reporter: Reporter<Subject>,
  ) {}

  /** Checks the bans in the same atomic step as the bucket requests. A reset lifts them. */
  apply(
    kind: OperationKind,
    bucketRequests: LimitRequests<Subject>,
  ): MaybePromise<LimitStoreResult<Subject>> {
    const guarded = kind === 'adjust' ? [] : bucketRequests.filter(isFirstWithBan)
    const checks = guarded.map((bucketRequest) => createBanRequest(bucketRequest, 'check'))
    const strikes =
      kind === 'reset'
        ? guarded.flatMap((bucketRequest) => [
            createBanRequest(bucketRequest, 'strike'),
            ...createRecordRequests(bucketRequest, 'read'),
          ])
        : []
    const requested = kind === 'reset' ? withoutSlots(bucketRequests) : bucketRequests
    return andThen(this.store.apply(kind, [...requested, ...checks, ...strikes]), (storeResult) => {
      const results: BucketResult[] = []
      for (const result of storeResult.results.slice(0, bucketRequests.length)) {
        const position = guarded.indexOf(bucketRequests[results.length]!)
        const check = position < 0 ? undefined : storeResult.results[bucketRequests.length + position]
        results.push(check === undefined || check.allowed ? result : toBannedResult(result, check))
      }
      const own = storeResult.bucketRequests.filter(
        (bucketRequest): bucketRequest is LimitRequest<Subject> => 'limit' in bucketRequest.costSpec,
      )
      return withResults(storeResult, own, results)
    })
  }

  countRefusal(
    storeResult: LimitStoreResult<Subject>,
    subject: Subject,
  ): MaybePromise<LimitStoreResult<Subject>> {
    const counted = mapInOrder([...storeResult.results.entries()], ([index, result]) => {
      const bucketRequest = storeResult.bucketRequests[index]!
      return hasBan(bucketRequest) && !result.allowed && !result.banned
        ? this.recordViolation(bucketRequest, result, subject)
        : result
    })
    return andThen(counted, (results) => withResults(storeResult, storeResult.bucketRequests, results))
  }

  private recordViolation(
    bucketRequest: LimitRequest<Subject>,
    refusal: BucketResult,
    subject: Subject,
  ): MaybePromise<BucketResult> {
    return andThen(
      this.store.apply('take', [createBanRequest(bucketRequest, 'strike')]),
      ({ allowed, results }) =>
        allowed && results[0]?.remaining === 0 ? this.startBan(bucketRequest, refusal, subject) : refusal,
    )
  }

  private startBan(
    bucketRequest: LimitRequest<Subject>,
    refusal: BucketResult,
    subject: Subject,
  ): MaybePromise<BucketResult> {
    const { lengths } = bucketRequest.costSpec.limit.ban!
    void this.store.apply('adjust', [createBanRequest(bucketRequest, 'clearStrikes')])
    return andThen(this.countEarlierBans(bucketRequest), (earlier) => {
      const index = Math.min(earlier, lengths.length - 1)
      const imposing = this.store.apply('take', [
        createAuxiliaryRequest(bucketRequest, 'ban', lengths[index]!.impose),
      ])
      return andThen(imposing, ({ allowed, results: [ban] }) => {
        if (ban === undefined) return refusal
        const event = {
          limit: bucketRequest.costSpec.limit.name,
          key: bucketRequest.key,
          durationMs: ban.resetMs,
        }
        if (allowed && lengths.length > 1) {
          void this.store.apply('adjust', [createRecordRequests(bucketRequest, 'clear')[index]!])
          void this.store.apply('take', [createRecordRequests(bucketRequest, 'write')[index]!])
        }
        if (allowed) this.reporter.emit('ban', event, subject)
        return toBannedResult(refusal, ban)
      })
    })
  }

  private countEarlierBans(bucketRequest: LimitRequest<Subject>): MaybePromise<number> {
    const records = createRecordRequests(bucketRequest, 'read')
    if (records.length === 0) return 0
    return andThen(
      this.store.apply('take', records),
      ({ results }) => results.findLastIndex(({ remaining }) => remaining === 0) + 1,
    )
  }
}

function hasBan<Subject>({ costSpec }: LimitRequest<Subject>): boolean {
  return costSpec.limit.ban !== undefined
}

/** A limit may have a bucket request for each of several periods. */
function isFirstWithBan<Subject>(
  bucketRequest: LimitRequest<Subject>,
  index: number,
  bucketRequests: LimitRequests<Subject>,
): boolean {
  return (
    hasBan(bucketRequest) &&
    (index === 0 || bucketRequests[index - 1]!.costSpec.limit !== bucketRequest.costSpec.limit)
  )
}

function createBanRequest<Subject>(
  bucketRequest: LimitRequest<Subject>,
  step: 'strike' | 'clearStrikes' | 'check',
): BucketRequest {
  return createAuxiliaryRequest(
    bucketRequest,
    step === 'check' ? 'ban' : 'strikes',
    bucketRequest.costSpec.limit.ban![step],
  )
}

function createRecordRequests<Subject>(
  bucketRequest: LimitRequest<Subject>,
  step: 'read' | 'clear' | 'write',
): BucketRequest[] {
  const { lengths } = bucketRequest.costSpec.limit.ban!
  return lengths.flatMap(({ record }, index) =>
    record ? createAuxiliaryRequest(bucketRequest, `banned${index}`, record[step]) : [],
  )
}

function createAuxiliaryRequest<Subject>(
  { key, costSpec: { limit }, shard }: LimitRequest<Subject>,
  bucket: string,
  costSpec: CostSpec,
): BucketRequest {
  return { keyspace: `${limit.identity.keyspace}/!${bucket}`, key, costSpec, shard }
}

function toBannedResult(result: BucketResult, ban: BucketResult): BucketResult {
  const { name, key, capacity, shadow, resetMs } = result
  const retryAfterMs = Math.max(result.retryAfterMs, ban.resetMs)
  return { name, key, capacity, shadow, allowed: false, remaining: 0, retryAfterMs, resetMs, banned: true }
}
