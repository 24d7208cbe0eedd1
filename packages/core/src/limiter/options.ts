import type { OutagePolicy } from '../algorithms/bucket-request.js'
import type { Duration } from '../options/duration.js'
import type { RateInput } from '../options/rate.js'
import type { Clock } from '../platform/clock.js'
import type { Store } from '../stores/store.js'
import type { AlgorithmName } from './algorithm.js'

/** What option functions return: values, or promises too. */
export type Timing = 'sync' | 'async'

export type Resolver<Subject, Value, T extends Timing = Timing> = (
  subject: Subject,
) => { sync: Value; async: PromiseLike<Value> }[T]

/** A number, or its text as an environment variable holds it. */
export type Amount = number | string

/** A date, ISO text, or epoch milliseconds. */
export type Anchor = Date | string | number

export interface BanOptions {
  /** The number of refusals that starts a ban. */
  after: number | string
  /** The window in which refusals are counted, from the first refusal. */
  within: Duration
  /** The duration of a ban. With a list, each ban of a key uses the next duration, and the last one repeats. */
  for: Duration | readonly Duration[]
  /** A key that has had no ban for this long returns to the first duration in `for`. Default 7 days. */
  forgetAfter?: Duration | undefined
}

type KeyValue = string | number | bigint | null | undefined

export type KeyOption<Subject, T extends Timing = Timing> =
  'ip' | 'route' | 'global' | { header: string } | Resolver<Subject, KeyValue, T>

/** What `update` can change. */
export interface LimitSettings<Subject, T extends Timing = Timing> {
  /** The long-run average: `'5/s'`, `'5/15min'`, a plan, or `'unlimited'`. Default `'100/min'`. */
  rate?: RateInput | Resolver<Subject, RateInput | undefined, T> | undefined
  /** In place of a rate: how many requests may be in flight at once. */
  concurrent?: Amount | Resolver<Subject, Amount, T> | undefined
  /** The largest burst. Default: the rate's tokens. */
  capacity?: Amount | Resolver<Subject, Amount, T> | undefined
  /** What a new bucket holds. Default: the capacity. */
  initial?: Amount | undefined
  /** The tokens that one request takes. Default 1. */
  cost?: Amount | Resolver<Subject, Amount, T> | undefined
  /** Count and report, but refuse nothing. */
  shadow?: boolean | undefined
  /** The status of an HTTP refusal: 429, or 503 for a limit that guards the service's capacity. */
  status?: Amount | undefined
}

interface LimitOptions<Subject, T extends Timing = Timing> extends LimitSettings<Subject, T> {
  /** Shown in headers and decisions. Limiters with the same names on one store share their buckets. */
  name?: string | undefined
  /** Default `'token-bucket'`, or `'calendar'` for a rate by the month or the year. */
  algorithm?: AlgorithmName | undefined
  /** Where a calendar limit's periods begin. Default: midnight on the 1st, and on Monday for weeks. */
  anchor?: Anchor | Resolver<Subject, Anchor | null | undefined, T> | undefined
  /** A calendar limit's IANA time zone. Default `'UTC'`. */
  timeZone?: string | Resolver<Subject, string | null | undefined, T> | undefined
  /** Replaces a shared store's outage policy for this limit. */
  onError?: OutagePolicy | undefined
  /** Multiplies rate and capacity, by time of day or by health. See `underLoad`. */
  scale?: (() => number) | undefined
  /** The share of the capacity, from 0 to 1, that is kept for requests whose `priority` is above 0. */
  reserve?: Amount | undefined
  /** Blocks a key after repeated refusals. */
  ban?: BanOptions | undefined
  /** Whose bucket pays. An array makes a bucket for each combination. */
  key?: KeyOption<Subject, T> | readonly KeyOption<Subject, T>[] | undefined
}

export interface NamedLimitOptions<Subject, T extends Timing = Timing> extends LimitOptions<Subject, T> {
  name: string
  /** `false` keeps this limit out of the RateLimit headers. */
  headers?: boolean | undefined
}

export interface LimiterOptions<Subject, T extends Timing = Timing> extends LimitOptions<Subject, T> {
  /** Several limits, checked together: a refusal by one charges none. */
  limits?: readonly NamedLimitOptions<Subject, T>[] | undefined
  /** On a cluster, the limit whose key contains all the others, such as the tenant's. Each key then has one shard. */
  shardBy?: string | undefined
  /** Where the buckets live. Default: a memory store of the limiter's own. */
  store?: Store | undefined
  /** Returns true for subjects that are not limited at all. */
  skip?: Resolver<Subject, boolean | undefined, T> | undefined
  /** Among waiters, higher goes first. Above 0, a request may use the `reserve`. Default 0. */
  priority?: Amount | Resolver<Subject, Amount | undefined, T> | undefined
  /** How many leading bits of an IPv6 address make one client. Default 56. */
  ipv6Subnet?: Amount | undefined
  /** Returns milliseconds, for the built-in memory store. Monotonic by default. */
  clock?: Clock | undefined
}

export const SIZE_OPTIONS = ['rate', 'concurrent', 'capacity', 'initial'] as const
export const SETTINGS: readonly string[] = [...SIZE_OPTIONS, 'cost', 'shadow', 'status']
const LIMIT_OPTIONS = [
  ...SETTINGS,
  'name',
  'key',
  'algorithm',
  'scale',
  'reserve',
  'ban',
  'anchor',
  'timeZone',
  'onError',
]
export const NAMED_LIMIT_OPTIONS: readonly string[] = [...LIMIT_OPTIONS, 'headers']
export const LIMITER_OPTIONS: readonly string[] = [
  ...LIMIT_OPTIONS,
  'limits',
  'shardBy',
  'store',
  'skip',
  'priority',
  'ipv6Subnet',
  'clock',
]
