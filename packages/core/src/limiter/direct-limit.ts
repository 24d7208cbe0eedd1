// The path of limits in memory whose options are constant. The usual `take` builds no bucket request and no store result.
import { UTC_ALIGNED_INTERVAL } from '../algorithms/bucket-config.js'
import type { BucketResult } from '../algorithms/bucket-request.js'
import { toPlainKey } from '../keys/key-text.js'
import { andThen, mapInOrder, type MaybePromise } from '../options/maybe-async.js'
import type { MicrosecondClock } from '../platform/clock.js'
import type { BucketCursor, Store } from '../stores/store.js'
import type { ChargeAdjuster } from './charge-tracker.js'
import { getStrictestFigures, hasTiming, IssuedDecision } from './decision.js'
import {
  type Limit,
  type LimitCostSpec,
  type LimitRequests,
  type LimitStoreResult,
  toStoreResult,
} from './limit.js'
import type { CommonOptions } from './resolve.js'

/** What the direct path needs of its engine. */
export interface DirectHost<Subject> extends ChargeAdjuster<Subject> {
  apply(kind: 'take', bucketRequests: LimitRequests<Subject>): MaybePromise<LimitStoreResult<Subject>>
  charge(subject: Subject, cost?: number): MaybePromise<LimitStoreResult<Subject>>
  finalize(
    subject: Subject,
    storeResult: MaybePromise<LimitStoreResult<Subject>>,
  ): MaybePromise<IssuedDecision<Subject>>
  publishDecision(subject: Subject, decision: IssuedDecision<Subject>): IssuedDecision<Subject>
}

/** `Engine.take` and `Engine.charge`, while nobody waits. */
export interface DirectPath<Subject> {
  take(subject: Subject, cost: number | undefined): MaybePromise<IssuedDecision<Subject>>
  charge(subject: Subject): MaybePromise<LimitStoreResult<Subject>>
}

/** One limit. */
class DirectLimit<Subject> implements DirectPath<Subject> {
  private readonly isSubjectKey: boolean
  private readonly keyReader: (subject: Subject) => MaybePromise<string>
  readonly isUtcAligned: boolean

  /** `costSpec` is for the limiter's own cost. */
  constructor(
    readonly costSpec: LimitCostSpec<Subject>,
    readonly cursor: BucketCursor,
    private readonly clock: MicrosecondClock,
    private readonly host: DirectHost<Subject>,
  ) {
    this.isSubjectKey = costSpec.limit.key.isSubject
    this.keyReader = costSpec.limit.key.read
    this.isUtcAligned = costSpec.rule.refill === UTC_ALIGNED_INTERVAL
  }

  take(subject: Subject, cost: number | undefined): MaybePromise<IssuedDecision<Subject>> {
    const { host } = this
    const costSpec = cost === undefined ? this.costSpec : this.getCostSpec(cost)
    const key = this.readKey(subject)
    const result = this.consume(key, costSpec)
    if (result === undefined || result.timing !== undefined)
      return host.finalize(subject, this.complete(key, costSpec, result))
    return host.publishDecision(subject, new IssuedDecision(result.allowed, result, [result], costSpec, host))
  }

  charge(subject: Subject): MaybePromise<LimitStoreResult<Subject>> {
    const key = this.readKey(subject)
    return this.complete(key, this.costSpec, this.consume(key, this.costSpec))
  }

  readKey(subject: Subject): MaybePromise<string> {
    const isPlain = this.isSubjectKey && typeof subject === 'string' && subject.length > 0
    return isPlain ? toPlainKey(subject) : this.keyReader(subject)
  }

  /** Charges the bucket if the cost fits. Returns undefined where the general path has to decide. */
  private consume(key: MaybePromise<string>, costSpec: LimitCostSpec<Subject>): BucketResult | undefined {
    if (typeof key !== 'string') return undefined
    const now = this.clock(this.isUtcAligned)
    const result = this.cursor.check(key, costSpec, now)
    if (result?.allowed === true) this.cursor.commit(key, now)
    return result
  }

  private complete(
    key: MaybePromise<string>,
    costSpec: LimitCostSpec<Subject>,
    result: BucketResult | undefined,
  ): MaybePromise<LimitStoreResult<Subject>> {
    return result === undefined
      ? applyToKeys(
          this.host,
          [costSpec],
          andThen(key, (text) => [text]),
        )
      : toStoreResult(costSpec, [result])
  }

  /** A limit's own cost replaces the caller's `cost`. */
  private getCostSpec(cost: number): LimitCostSpec<Subject> {
    const { limit, size, priority } = this.costSpec
    return limit.cost === undefined ? limit.getCostSpec(size, cost, priority) : this.costSpec
  }
}

/** Several limits, which compose the same steps: check each, then commit each. */
class DirectLimitList<Subject> implements DirectPath<Subject> {
  private readonly costSpecs: readonly LimitCostSpec<Subject>[]
  private readonly isUtcAligned: boolean

  constructor(
    private readonly limits: readonly DirectLimit<Subject>[],
    private readonly clock: MicrosecondClock,
    private readonly host: DirectHost<Subject>,
  ) {
    this.costSpecs = limits.map(({ costSpec }) => costSpec)
    this.isUtcAligned = limits.some(({ isUtcAligned }) => isUtcAligned)
  }

  take(subject: Subject, cost: number | undefined): MaybePromise<IssuedDecision<Subject>> {
    const { host, costSpecs } = this
    if (cost !== undefined) return host.finalize(subject, host.charge(subject, cost))
    const keys = this.readKeys(subject)
    const results = this.consume(keys)
    if (results === undefined || hasTiming(results))
      return host.finalize(subject, this.complete(keys, results))
    return host.publishDecision(
      subject,
      new IssuedDecision(true, getStrictestFigures(results)!, results, costSpecs, host),
    )
  }

  charge(subject: Subject): MaybePromise<LimitStoreResult<Subject>> {
    const keys = this.readKeys(subject)
    return this.complete(keys, this.consume(keys))
  }

  private readKeys(subject: Subject): MaybePromise<string[]> {
    const keys = new Array<string>(this.limits.length)
    for (let index = 0; index < keys.length; index++) {
      const key = this.limits[index]!.readKey(subject)
      if (typeof key !== 'string') return this.readRemainingKeys(subject, keys.slice(0, index), key)
      keys[index] = key
    }
    return keys
  }

  private async readRemainingKeys(
    subject: Subject,
    keys: string[],
    pending: Promise<string>,
  ): Promise<string[]> {
    return mapInOrder(this.limits, (limit) => limit.readKey(subject), [...keys, await pending])
  }

  /** Returns undefined, and charges nothing, unless every limit allows its key. */
  private consume(keys: MaybePromise<string[]>): BucketResult[] | undefined {
    if (!Array.isArray(keys)) return undefined
    const { limits } = this
    const now = this.clock(this.isUtcAligned)
    const results = new Array<BucketResult>(limits.length)
    for (let index = 0; index < limits.length; index++) {
      const result = limits[index]!.cursor.check(keys[index]!, limits[index]!.costSpec, now)
      if (result?.allowed !== true) return undefined
      results[index] = result
    }
    for (let index = 0; index < limits.length; index++) limits[index]!.cursor.commit(keys[index]!, now)
    return results
  }

  private complete(
    keys: MaybePromise<string[]>,
    results: BucketResult[] | undefined,
  ): MaybePromise<LimitStoreResult<Subject>> {
    return results === undefined
      ? applyToKeys(this.host, this.costSpecs, keys)
      : toStoreResult(this.costSpecs, results)
  }
}

/** Continues on the general path, without reading the keys again. */
function applyToKeys<Subject>(
  host: DirectHost<Subject>,
  costSpecs: readonly LimitCostSpec<Subject>[],
  keys: MaybePromise<string[]>,
): MaybePromise<LimitStoreResult<Subject>> {
  return andThen(keys, (ready) =>
    host.apply(
      'take',
      costSpecs.map((costSpec, index) => costSpec.limit.createRequest(ready[index]!, costSpec)),
    ),
  )
}

/** Returns undefined if any option needs the general path. */
export function createDirectPath<Subject>(
  limits: readonly Limit<Subject>[],
  { skip, cost, priority }: CommonOptions<Subject>,
  store: Store,
  host: DirectHost<Subject>,
): DirectPath<Subject> | undefined {
  const source = store.shared ? undefined : store.cursorSource
  if (source === undefined || skip !== undefined || typeof cost !== 'number' || typeof priority !== 'number')
    return undefined
  const directLimits: DirectLimit<Subject>[] = []
  for (const limit of limits) {
    const { fixed } = limit.rateResolver
    const tokens = limit.cost ?? cost
    if (fixed === undefined || fixed.rule.linger > 0 || typeof tokens !== 'number') return undefined
    if (limit.shadow || limit.identity.scale !== undefined) return undefined
    const cursor = source.createCursor(limit.identity.keyspace)
    directLimits.push(new DirectLimit(limit.getCostSpec(fixed, tokens, priority), cursor, source.now, host))
  }
  return directLimits.length === 1 ? directLimits[0] : new DirectLimitList(directLimits, source.now, host)
}
