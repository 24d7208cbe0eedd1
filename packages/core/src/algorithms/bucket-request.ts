// The requests and results of a store. All of them are immutable.
import { MAX_UNITS, type BucketConfig } from './bucket-config.js'

/**
 * `take` charges every bucket or none. `peek` says what `take` would, and changes nothing. `adjust` applies each cost
 * whatever the balance; a negative one is a refund. `repay` charges what an outage admitted, down to an empty bucket at
 * most. `reset` forgets the buckets.
 */
export type OperationKind = 'take' | 'peek' | 'adjust' | 'repay' | 'reset'

export type OutagePolicy = 'local' | 'allow' | 'deny'
export const OUTAGE_POLICIES: readonly OutagePolicy[] = ['local', 'allow', 'deny']
export type Decider = 'store' | OutagePolicy

/** The limit that a quota or slot bucket belongs to. A shared store reports to it outside any decision. */
export interface DurableLimit {
  readonly name: string
  /** One object for a limiter and all of its routes. */
  readonly reporter: { reportStoreError(error: Error): void }
}

/** The cost of one request, in the units of `rule`. Most requests to a limit share one object. */
export interface CostSpec {
  /** The limit's, for reports. */
  readonly name: string
  readonly rule: BucketConfig
  readonly cost: number
  /** What the bucket must hold for the cost to fit: the cost, and any reserve under it. */
  readonly requiredUnits: number
  /** What is kept for higher priorities. */
  readonly reserved: number
  /** What the cost was divided by, to make the limit larger or smaller. It matters only to reports. */
  readonly scale: number
  /** A shadow cost specification never refuses, and is charged only if every cost specification fits. */
  readonly shadow: boolean
  /** Whether the cost is slots, which their holder gives back at any moment. */
  readonly holdsSlots?: boolean | undefined
  /** Set for a quota or a slot, which a shared store writes exactly once. */
  readonly durable?: DurableLimit | undefined
  /** Makes the result include `timing`, whatever the bucket holds. */
  readonly reportsUsage?: true | undefined
  /** Set for a bucket that repeats the charges of another, so that a lost write is reported once. */
  readonly isMirror?: boolean | undefined
  /** Replaces a shared store's policy. */
  readonly onError?: OutagePolicy | undefined
  /** Under a calendar limit, how long until the next period, which has a bucket of its own. For slots, when to try again. */
  readonly renewsInMs?: number | undefined
  /** Set where a process's share of a limit must not apply. */
  readonly unscalable?: true | undefined
  /** Set where an outage has scaled the cost specification to this process's share: the cost specification as it was asked. */
  readonly unscaled?: CostSpec | undefined
  /** What earlier waiters want from the bucket. Where it is set, the cost does not fit whatever the bucket holds. */
  readonly queuedUnits?: number | undefined
  /** For a correction: who decided the `take`. */
  readonly chargedBy?: Decider | undefined
  /**
   * Where refill comes in periods, the start of the one that was charged. A refund credits no other, and a
   * repayment to a full bucket opens it.
   */
  readonly chargedIn?: number | undefined
}

export interface BucketName {
  /** Names the limit. */
  readonly keyspace: string
  readonly key: string
}

/** One limit's part in a decision. The bucket requests of one decision never name the same bucket, and have one shard. */
export interface BucketRequest<P extends CostSpec = CostSpec> extends BucketName {
  readonly costSpec: P
  /** Bucket requests that can share a bucket have the same shard. Undefined if the caller did not give it. */
  readonly shard: string | undefined
}

/**
 * How one bucket request's bucket stands afterwards. Times are whole milliseconds, and Infinity when they never come.
 * Without `timing`, it is what the app sees of the limit: a second object would add a tenth to a decision.
 */
export interface BucketResult {
  readonly name: string
  readonly key: string
  /** In tokens. */
  readonly capacity: number
  readonly shadow: boolean
  /** Whether the cost fits. */
  readonly allowed: boolean
  /** Whole tokens, without the reserve. */
  readonly remaining: number
  readonly retryAfterMs: number
  readonly resetMs: number
  /** Set by a limiter that has bans. */
  readonly banned?: true
  /** Present where the bucket has just been emptied, or refill comes in periods. */
  readonly timing?: RefillTiming | undefined
}

export interface RefillTiming {
  /** Until the next token if none is left; otherwise until the next step, if refill comes in steps. */
  readonly refillMs: number | undefined
  /** The start of the current period, where refill comes in periods. */
  readonly periodStart: number | undefined
  /** The tokens taken beyond the capacity. */
  readonly debt: number
  /** The units of the cost specification's rule that the bucket lacks. */
  readonly usedUnits: number
}

/** Why a shared store's server did not decide. The same object stands for all of one outage. */
export interface Outage {
  readonly error: Error
  /** Resolves when the server answers again. Undefined where the server was not down. */
  readonly ended: Promise<void> | undefined
}

/** The slots of one decision. */
export interface SlotHandle {
  /** They are freed if `owner` is dropped. Where `isAutoReleased`, something is sure to release them, so closing does not. */
  setOwner(owner: object, isAutoReleased?: boolean): void
  /** Only the first call counts. A shared store's promise never rejects. */
  release(): void | Promise<void>
}

export interface StoreResult<P extends CostSpec = CostSpec> {
  readonly kind: OperationKind
  /** As they were charged: an outage may have scaled them. */
  readonly bucketRequests: readonly BucketRequest<P>[]
  /** One for each bucket request. None after a reset, or where `'allow'` or `'deny'` decided. */
  readonly results: readonly BucketResult[]
  readonly allowed: boolean
  /** Allowed, although a shadow cost specification did not fit. */
  readonly shadowRefused: boolean
  readonly decidedBy: Decider
  readonly outage: Outage | undefined
  /** Set by a limiter, where a `take` has been given slots. */
  readonly slotHandle: SlotHandle | undefined
}

const DURABLE_SEPARATOR = '/='

/** Names a keyspace beside a limit's own, whose buckets a store must keep for as long as they are in use. */
export function toDurableKeyspace(keyspace: string, name: string): string {
  return keyspace + DURABLE_SEPARATOR + name
}

export function isDurableKeyspace(keyspace: string): boolean {
  return keyspace.includes(DURABLE_SEPARATOR)
}

/** The `name` that was given to `toDurableKeyspace`. */
export function getDurableName(keyspace: string): string {
  return keyspace.slice(keyspace.indexOf(DURABLE_SEPARATOR) + DURABLE_SEPARATOR.length)
}

/** For a bucket that no limit reports on. */
export function createBareCostSpec(
  rule: BucketConfig,
  cost: number,
  requiredUnits: number,
  extras?: Partial<CostSpec>,
): CostSpec {
  return { name: '', rule, cost, requiredUnits, reserved: 0, scale: 1, shadow: false, ...extras }
}

export function createStoreResult<P extends CostSpec>(
  kind: OperationKind,
  bucketRequests: readonly BucketRequest<P>[],
  results: readonly BucketResult[],
  allowed = true,
  shadowRefused = false,
): StoreResult<P> {
  return {
    kind,
    bucketRequests,
    results,
    allowed,
    shadowRefused,
    decidedBy: 'store',
    outage: undefined,
    slotHandle: undefined,
  }
}

/** For a call that met no bucket. */
export function createPolicyResult<P extends CostSpec>(
  kind: OperationKind,
  bucketRequests: readonly BucketRequest<P>[],
  allowed: boolean,
  outage: Outage | undefined,
): StoreResult<P> {
  const decidedBy = allowed ? 'allow' : 'deny'
  return {
    kind,
    bucketRequests,
    results: [],
    allowed,
    shadowRefused: false,
    decidedBy,
    outage,
    slotHandle: undefined,
  }
}

/** Quicker than `instanceof`, which walks the prototypes. */
export function isPending<Known extends StoreResult>(
  storeResult: Known | Promise<Known>,
): storeResult is Promise<Known> {
  return 'then' in storeResult
}

/** Not a spread, whose copy V8 gives another shape: that slows every limiter in the process by a tenth. */
export function withResults<P extends CostSpec>(
  { kind, allowed, shadowRefused, decidedBy, outage }: StoreResult,
  bucketRequests: readonly BucketRequest<P>[],
  results: readonly BucketResult[],
  slotHandle?: SlotHandle,
): StoreResult<P> {
  return { kind, bucketRequests, results, allowed, shadowRefused, decidedBy, outage, slotHandle }
}

export function withCostSpec<P extends CostSpec>(
  { keyspace, key, costSpec, shard }: BucketRequest<P>,
  changes: Partial<CostSpec>,
): BucketRequest<P> {
  return { keyspace, key, costSpec: { ...costSpec, ...changes }, shard }
}

/** The bucket request at no cost, fitting even a bucket that is in debt. */
export function withZeroCost<P extends CostSpec>(bucketRequest: BucketRequest<P>): BucketRequest<P> {
  return withCostSpec(bucketRequest, { cost: 0, requiredUnits: -MAX_UNITS, queuedUnits: undefined })
}

/** Whether the cost specification's cost was taken from its bucket, or given back. Under `'allow'`, only quotas and slots are charged. */
export function wasCharged(
  { kind, allowed, shadowRefused, decidedBy }: StoreResult,
  { shadow, durable }: CostSpec,
): boolean {
  const isCounted = kind !== 'peek' && kind !== 'reset' && (decidedBy !== 'allow' || durable !== undefined)
  return isCounted && allowed && !(shadow && shadowRefused)
}
