import { createBucketConfig, MAX_UNITS, toUnits } from '../algorithms/bucket-config.js'
import {
  type BucketResult,
  createStoreResult,
  type DurableLimit,
  type OperationKind,
  OUTAGE_POLICIES,
  type OutagePolicy,
  type CostSpec,
  type BucketRequest,
  type StoreResult,
} from '../algorithms/bucket-request.js'
import type { Key } from '../keys/key.js'
import { conflictingOption } from '../options/errors.js'
import type { MaybePromise } from '../options/maybe-async.js'
import {
  orDefault,
  readBoolean,
  readChoice,
  readCost,
  readInteger,
  readNumber,
} from '../options/option-checks.js'
import type { RateInput } from '../options/rate.js'
import { getAdaptedAmounts, type Amounts } from './scaled-amounts.js'
import type { BanCostSpecs, Cycle, LimitCalendar, Period } from './limit-features.js'
import type { Store } from '../stores/store.js'
import type { Amount, LimitSettings, NamedLimitOptions } from './options.js'
import { type ResolvedRate, RateResolver, type RateContext } from './rate-resolver.js'

export type Cost<Subject> = number | ((subject: Subject) => unknown)

/** A cost specification, with what it was worked out from. */
export interface LimitCostSpec<Subject> extends CostSpec {
  readonly limit: Limit<Subject>
  readonly size: ResolvedRate
  readonly tokens: number
  readonly priority: number
  readonly period: Period | undefined
}

export type LimitRequest<Subject> = BucketRequest<LimitCostSpec<Subject>>
export type LimitRequests<Subject> = readonly LimitRequest<Subject>[]
export type LimitStoreResult<Subject> = StoreResult<LimitCostSpec<Subject>>

/** A store, or a step in front of one. */
export interface RequestApplier<Subject> {
  apply(kind: OperationKind, bucketRequests: LimitRequests<Subject>): MaybePromise<LimitStoreResult<Subject>>
}

/** As `RequestApplier`, for bucket requests that need not belong to a limit. */
export interface BucketStore {
  apply<P extends CostSpec>(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest<P>[],
  ): MaybePromise<StoreResult<P>>
}

export interface ResettableCalendar<Subject> extends LimitCalendar<Subject> {
  /** Returns a bucket request for each bucket of `template`'s key that may belong to the current period. */
  findOpenBuckets(store: Store, template: LimitRequest<Subject>): MaybePromise<LimitRequests<Subject>>
}

/** What `update` cannot change. */
export interface LimitIdentity<Subject> extends RateContext<Subject> {
  readonly calendar: ResettableCalendar<Subject> | undefined
  readonly keyspace: string
  readonly key: Key<Subject>
  /** Whether its key picks the shard for all of the limiter's buckets. */
  readonly picksShard: boolean
  /** The shard of all the limiter's buckets, where no limit picks one. */
  readonly commonShard: string | undefined
  readonly scale: (() => number) | undefined
  readonly durable: DurableLimit | undefined
  readonly ban: BanCostSpecs | undefined
}

/** What an operator may change. */
export interface Override {
  readonly rate?: RateInput
  readonly capacity?: Amount
  readonly concurrent?: Amount
  readonly shadow?: boolean
}

const RATE_OPTIONS = ['rate', 'capacity', 'initial', 'algorithm'] as const

/** For a reset, which needs no rate. */
const NO_SIZE: ResolvedRate = {
  rate: { tokens: 0, per: 1 },
  rule: createBucketConfig({ tokens: 0, per: 1 }, 0),
  unit: undefined,
  cycle: undefined,
}

/** One validated limit. It is immutable: `update` replaces it. */
export class Limit<Subject> {
  /** The limit that this one overrides for some keys, or itself. */
  readonly base: Limit<Subject>
  readonly name: string
  readonly key: Key<Subject>
  readonly rateResolver: RateResolver<Subject>
  /** Undefined where the limiter's cost applies. */
  readonly cost: Cost<Subject> | undefined
  readonly shadow: boolean
  readonly status: number
  readonly inHeaders: boolean
  readonly reserve: number
  readonly ban: BanCostSpecs | undefined
  readonly onError: OutagePolicy | undefined
  /** Most requests cost what the last one did, and sharing its cost specification saves about a tenth of a `take`. */
  private lastCostSpec: LimitCostSpec<Subject> | undefined = undefined

  constructor(
    private readonly options: NamedLimitOptions<Subject>,
    readonly identity: LimitIdentity<Subject>,
    base?: Limit<Subject>,
  ) {
    this.base = base ?? this
    const { path, key } = identity
    this.name = options.name
    this.key = key
    if (options.concurrent !== undefined) rejectRateOptions(options, path)
    this.rateResolver = new RateResolver(options, identity)
    this.cost = options.cost === undefined ? undefined : readCostOption(options.cost, `${path}cost`)
    this.shadow = readBoolean(orDefault(options.shadow, false), `${path}shadow`)
    this.status = readInteger(orDefault(options.status, 429), `${path}status`, 400, 599)
    this.inHeaders = readBoolean(orDefault(options.headers, true), `${path}headers`) && !this.shadow
    this.reserve = readNumber(orDefault(options.reserve, 0), `${path}reserve`, 0, 1)
    this.onError =
      options.onError === undefined
        ? undefined
        : readChoice(options.onError, `${path}onError`, OUTAGE_POLICIES)
    this.ban = options.ban === undefined ? undefined : identity.ban

    if (this.reserve > 0 && this.rateResolver.algorithm.admitsOnlyWhenFull) {
      throw conflictingOption(
        `${path}reserve`,
        options.reserve,
        "`reserve` must be 0 with algorithm: 'leaky-bucket', which has no burst capacity.",
      )
    }
    if (this.ban && (this.shadow || key.isCommon)) {
      const fix = this.shadow
        ? '`ban` counts refusals, and a limit with `shadow: true` refuses no request.'
        : '`ban` requires a per-client `key`. All clients share this key, so one ban would block all of them.'
      throw conflictingOption(`${path}ban`, options.ban, fix)
    }
  }

  /** At the present scale. */
  getCostSpec(size: ResolvedRate, tokens: number, priority: number): LimitCostSpec<Subject> {
    const last = this.lastCostSpec
    const isSame = last?.size === size && last.tokens === tokens && last.priority === priority
    return isSame && (last.period === undefined || this.isPeriodCurrent(last.period, last.renewsInMs))
      ? last
      : this.createCostSpec(size, tokens, priority)
  }

  /** `shard` is the key of the limit that picks it, if that is another. */
  createRequest(key: string, costSpec: LimitCostSpec<Subject>, shard?: string): LimitRequest<Subject> {
    const { keyspace, picksShard, commonShard } = this.identity
    return {
      keyspace: costSpec.period?.keyspace ?? keyspace,
      key,
      costSpec,
      shard: shard ?? (picksShard ? key : commonShard),
    }
  }

  /** For a calendar limit, the present period of each unit that its plans could have. */
  createResetRequests(
    key: string,
    shard: string | undefined,
    cycle: Cycle | undefined,
  ): LimitRequests<Subject> {
    const { calendar } = this.identity
    const sizes = calendar
      ? Array.from(calendar.units, (unit) => ({
          ...NO_SIZE,
          rule: calendar.createConfig(unit, 0),
          unit,
          cycle,
        }))
      : [NO_SIZE]
    return sizes.map((size) => this.createRequest(key, this.getCostSpec(size, 0, 0), shard))
  }

  with(changes: LimitSettings<Subject>): Limit<Subject> {
    const given = Object.entries(changes).filter(([, value]) => value !== undefined)
    const options = { ...this.options, ...Object.fromEntries(given) }
    const planHasCapacity =
      typeof changes.rate === 'object' && Object.hasOwn(Object(changes.rate) as object, 'capacity')
    if (planHasCapacity) options.capacity = changes.capacity
    return new Limit(options, this.identity)
  }

  /** An override's `rate` also resets `capacity` to its default. Throws if `override` is invalid for this limit. */
  withOverride(override: Override, base?: Limit<Subject>): Limit<Subject> {
    const { rate, capacity, concurrent, shadow } = override
    if (concurrent !== undefined && !this.rateResolver.isConcurrent)
      throw conflictingOption('concurrent', concurrent, `The limit '${this.name}' has a rate.`)
    if (capacity !== undefined && rate === undefined && typeof this.options.rate === 'function')
      throw conflictingOption(
        'capacity',
        capacity,
        `The plan of '${this.name}' depends on the request. Give a rate too.`,
      )
    const replaced = {
      ...(rate !== undefined && { capacity: undefined }),
      ...((rate ?? capacity) !== undefined && { initial: undefined }),
      ...(shadow === true && { ban: undefined }),
    }
    return new Limit({ ...this.options, ...replaced, ...override }, { ...this.identity, path: '' }, base)
  }

  /** The limit that applies to a blocked subject: its capacity is 0, and it is never a shadow limit. */
  toBlocked(): Limit<Subject> {
    const options = { name: this.name, rate: '0/s', headers: this.inHeaders }
    const identity = { ...this.identity, calendar: undefined, scale: undefined, durable: undefined }
    return new Limit(options, identity, this)
  }

  private isPeriodCurrent({ end }: Period, renewsInMs: number | undefined): boolean {
    return Math.ceil(end - this.identity.calendar!.now()) === renewsInMs
  }

  private createCostSpec(size: ResolvedRate, tokens: number, priority: number): LimitCostSpec<Subject> {
    const { rule, unit, cycle } = size
    const { calendar } = this.identity
    const holdsSlots = this.rateResolver.isConcurrent
    const now = calendar?.now() ?? 0
    const period = calendar?.getPeriod(now, unit!, cycle!)
    const { cost, requiredUnits, reserved, scale } = this.getAmounts(
      size,
      toUnits(tokens, rule.unit),
      priority,
    )
    const costSpec = {
      name: this.name,
      rule,
      cost,
      requiredUnits: size.isUncapped ? -MAX_UNITS : requiredUnits,
      reserved,
      scale,
      shadow: this.shadow,
      onError: this.onError,
      holdsSlots,
      durable: this.identity.durable,
      renewsInMs: holdsSlots ? this.identity.concurrency!.retryMs : period && Math.ceil(period.end - now),
      period,
      limit: this,
      size,
      tokens,
      priority,
    }
    if (this.identity.scale === undefined) this.lastCostSpec = costSpec
    return costSpec
  }

  private getAmounts({ rule }: ResolvedRate, units: number, priority: number): Amounts {
    const scale = this.identity.scale?.() ?? 1
    return getAdaptedAmounts(rule, units, scale, priority > 0 ? 0 : this.reserve, this.rateResolver.algorithm)
  }
}

function rejectRateOptions(
  options: Partial<Record<(typeof RATE_OPTIONS)[number], unknown>>,
  path: string,
): void {
  const option = RATE_OPTIONS.find((name) => options[name] !== undefined)
  if (option === undefined) return
  const fix = 'A limit has either a rate or concurrent. For both, give two entries in limits.'
  throw conflictingOption(path + option, options[option], fix)
}

export function readCostOption<Subject>(value: unknown, option: string): Cost<Subject> {
  return typeof value === 'function' ? (value as Cost<Subject>) : readCost(value, option)
}

/** For a `take` of one enforced limit, or of several that all allowed it. */
export function toStoreResult<Subject>(
  costSpecs: LimitCostSpec<Subject> | readonly LimitCostSpec<Subject>[],
  results: readonly BucketResult[],
): LimitStoreResult<Subject> {
  const { key, allowed } = results[0]!
  const bucketRequests =
    'limit' in costSpecs
      ? [costSpecs.limit.createRequest(key, costSpecs)]
      : costSpecs.map((costSpec, index) => costSpec.limit.createRequest(results[index]!.key, costSpec))
  return createStoreResult('take', bucketRequests, results, allowed)
}

export function isBanned<Subject>({ results }: LimitStoreResult<Subject>): boolean {
  return results.some(({ banned }) => banned)
}

/** The bucket requests that refused. */
export function listViolatedRequests<Subject>({
  bucketRequests,
  results,
}: LimitStoreResult<Subject>): LimitRequests<Subject> {
  return bucketRequests.filter(({ costSpec }, index) => results[index]?.allowed === false && !costSpec.shadow)
}

/** Only `release` returns a slot. If a reset or a refund did too, `concurrent` could be exceeded. */
export function withoutSlots<Subject>(bucketRequests: LimitRequests<Subject>): LimitRequests<Subject> {
  return bucketRequests.filter(({ costSpec }) => !costSpec.holdsSlots)
}
