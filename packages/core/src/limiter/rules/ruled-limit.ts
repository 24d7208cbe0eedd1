import { parseAddress } from '../../keys/address.js'
import { withoutFallbackMark } from '../../keys/key-text.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import { MAX_TOKENS } from '../../options/rate.js'
import type { BucketConfig } from '../../algorithms/bucket-config.js'
import type { Limit, LimitRequest, Override, LimitRequests } from '../limit.js'
import { type Compile, isResolved, type RequestResolver } from '../resolve.js'
import { withPlanCounting, withSize } from './plan-counting.js'
import type { KeyRules, LimitRules, Rules } from './rules.js'

/** A limit under operators' rules. */
export class RuledLimit<Subject> {
  /** As it stands for a key that has no rule of its own. */
  readonly limit: Limit<Subject>
  private readonly byKey: LimitRules['byKey']
  /** Whether an override for every key sets `rate`. */
  private readonly overridesRate: boolean
  private readonly closed: Limit<Subject>
  private readonly variants = new Map<KeyRules, Limit<Subject>>()
  private readonly grantedRules = new Map<string, BucketConfig>()

  /** Of a limiter's limits, the one that `readsAddress` looks up the client's address for all. */
  constructor(
    private readonly coded: Limit<Subject>,
    private readonly rules: Rules<Subject>,
    private readonly readsAddress: boolean,
  ) {
    const { overrides, byKey } = rules.of(coded)
    this.overridesRate = overrides.some(hasRate)
    // Always a new one, so that waiters see that their bucket requests are out of date.
    this.limit = this.applyOverride(overrides, coded.with({}))
    this.byKey = byKey
    this.closed = this.limit.toBlocked()
  }

  createResolver(compile: Compile<Subject>): RequestResolver<Subject> {
    const { limit, byKey } = this
    const compileCounting = withPlanCounting(compile, this.coded, limit)
    const usual = (this.overridesRate ? compileCounting : compile)(limit)
    if (byKey.size === 0 && this.rules.addresses === undefined) return usual
    const recordOf = this.rules.recordsOf(limit)
    const clientBlock = this.clientBlock()
    // Not `this`, which an old record would keep alive with all of its rules.
    const mark = {}

    const ruled = (
      bucketRequests: LimitRequests<Subject>,
      key: string,
      subject: Subject,
      cost?: number,
      priority?: number,
    ): MaybePromise<LimitRequests<Subject>> => {
      const record = recordOf(key)
      const ofClient = clientBlock?.(subject, key) ?? 0
      if (record.clearedBy === mark && ofClient === 0) return bucketRequests
      const until = Math.max(this.keyBlock(key), ofClient)
      if (until > 0) return [this.blocked(key, until)]
      const own = byKey.get(key)
      if (own === undefined) {
        record.clearedBy = mark
        return bucketRequests
      }
      const compileOwn = this.overridesRate || own.overrides.some(hasRate) ? compileCounting : compile
      const sized =
        own.overrides.length === 0
          ? bucketRequests
          : compileOwn(this.getLimitForKey(key), () => key)(subject, cost, priority)
      return andThen(sized, (ready) => ready.map((bucketRequest) => this.applyGrants(bucketRequest)))
    }
    return (subject, cost, priority) => {
      const bucketRequests = usual(subject, cost, priority)
      if (isResolved(bucketRequests) && bucketRequests.length > 0)
        return ruled(bucketRequests, bucketRequests[0]!.key, subject, cost, priority)
      return andThen(bucketRequests, (ready) =>
        andThen(ready[0]?.key ?? this.readKey(subject), (key) => ruled(ready, key, subject, cost, priority)),
      )
    }
  }

  /** An unlimited subject can have rules, but need not have a key. Then this gives `''`, which is nobody's. */
  readKey(subject: Subject): MaybePromise<string> {
    try {
      const key = this.limit.key.read(subject)
      return typeof key === 'string' ? key : key.catch(() => '')
    } catch {
      return ''
    }
  }

  getLimitForKey(key: string): Limit<Subject> {
    const own = this.byKey.get(key)
    if (own === undefined) return this.limit
    return this.variants.getOrInsertComputed(own, () =>
      this.applyOverride(own.overrides, this.limit, this.limit),
    )
  }

  /** For a caller who has only the key. */
  getBlock(key: string): LimitRequest<Subject> | undefined {
    const network = parseAddress(withoutFallbackMark(key).replace(/(?<=:[\da-f]*)\/\d+$/, ''))
    const until = Math.max(this.keyBlock(key), this.rules.addresses?.of(network) ?? 0)
    return until > 0 ? this.blocked(key, until) : undefined
  }

  applyGrants(bucketRequest: LimitRequest<Subject>): LimitRequest<Subject> {
    const { limit, size, period } = bucketRequest.costSpec
    const grants =
      period &&
      this.byKey
        .get(bucketRequest.key)
        ?.grants.filter(({ start }) => period.start <= start && start < period.end)
    if (!grants?.length) return bucketRequest
    for (const { noteEnd } of grants) noteEnd?.(period!.end)
    const capacity = Math.min(
      MAX_TOKENS,
      grants.reduce((sum, grant) => sum + grant.tokens, size.rule.tokens),
    )
    if (this.grantedRules.size > this.byKey.size) this.grantedRules.clear()
    const rule = this.grantedRules.getOrInsertComputed(`${capacity}/${size.unit!}`, () =>
      limit.identity.calendar!.createConfig(size.unit!, capacity),
    )
    return withSize(bucketRequest, { ...size, rule })
  }

  private applyOverride(
    overrides: readonly Override[],
    limit: Limit<Subject>,
    base?: Limit<Subject>,
  ): Limit<Subject> {
    return overrides.reduce((earlier, override) => {
      try {
        return earlier.withOverride(override, base)
      } catch (error) {
        this.rules.unfit(error)
        return earlier
      }
    }, limit)
  }

  /** Until when a key is blocked, by name or as an address. */
  private keyBlock(key: string): number {
    return Math.max(this.byKey.get(key)?.blockedUntil ?? 0, this.rules.addresses?.of(parseAddress(key)) ?? 0)
  }

  /** The same for the client's address, where that is not the key. An IPv6 client's key is only its network. */
  private clientBlock(): ((subject: Subject, key: string) => number) | undefined {
    const { addresses } = this.rules
    const { key } = this.limit
    const isAddress = key.parts.length === 1 && key.parts[0]!.kind === 'ip'
    const addressOf = isAddress || this.readsAddress ? key.createAddressReader() : undefined
    if (addresses === undefined || addressOf === undefined) return undefined
    return (subject, text) => (isAddress && !text.includes('/') ? 0 : addresses.of(addressOf(subject)))
  }

  private blocked(key: string, until: number): LimitRequest<Subject> {
    const { closed } = this
    const size = {
      ...closed.rateResolver.fixed!,
      blockedMs: Math.max(1, Math.ceil(until - this.rules.now())),
    }
    return closed.createRequest(key, closed.getCostSpec(size, 1, 0))
  }
}

function hasRate({ rate }: Override): boolean {
  return rate !== undefined
}
