import type { BucketResult, StoreResult } from '../algorithms/bucket-request.js'
import type { MaybePromise } from '../options/maybe-async.js'
import { ChargeTracker, type Balance, type ChargeAdjuster } from './charge-tracker.js'
import { type LimitCostSpec, type LimitStoreResult, toStoreResult } from './limit.js'

interface LimitStatus {
  readonly allowed: boolean
  /** Whole tokens left. */
  readonly remaining: number
  /** How long until the same cost would be allowed: 0 if it was, `Infinity` if it never can be. */
  readonly retryAfterMs: number
  /** How long until the bucket is full. */
  readonly resetMs: number
}

/** One limit's view. It can be `allowed` in a refused decision, and is then not charged. */
export interface LimitDecision extends LimitStatus {
  readonly name: string
  /** As stored: secrets and long keys are hashed. */
  readonly key: string
  readonly capacity: number
  readonly shadow: boolean
  /** Present while the key is banned. */
  readonly banned?: true
}

/** The tightest figures over the limits that are enforced. With none, `remaining` is `Infinity`. */
export interface Decision extends LimitStatus, Disposable, AsyncDisposable {
  /** The limits that applied, shadow ones included. */
  readonly limits: readonly LimitDecision[]
  /**
   * Corrects the charge once the true cost is known, and may leave the bucket in debt. `limit` is needed where there
   * are several. Only the first call for a limit counts. The promise of a shared store never rejects.
   */
  readonly settle: (actualCost: number, limit?: string) => MaybePromise<void>
  /** Adds to the charge, any number of times, even into debt. `settle` corrects the total. */
  readonly charge: (cost: number, limit?: string) => MaybePromise<Balance>
  /** Frees its slots, as `using` does. A second call does nothing. Over HTTP, the end of the response calls it. */
  readonly release: () => MaybePromise<void>
}

/** A decision of the direct path has only its cost specifications until it is corrected. */
type DecisionSource<Subject> =
  LimitStoreResult<Subject> | LimitCostSpec<Subject> | readonly LimitCostSpec<Subject>[]

type Figures = Omit<LimitStatus, 'allowed'>

const UNLIMITED: Figures = { remaining: Infinity, retryAfterMs: 0, resetMs: 0 }
/** For a refusal by a store's outage policy. */
const DENIED: Figures = { remaining: 0, retryAfterMs: 1000, resetMs: 0 }

/** A store result as the app sees it. The rest is private, so that a decision logs and serialises as plain data. */
export class IssuedDecision<Subject> implements Decision {
  // Declared only: a field would first be set to undefined.
  declare readonly allowed: boolean
  declare readonly remaining: number
  declare readonly retryAfterMs: number
  declare readonly resetMs: number
  declare readonly limits: readonly LimitDecision[]
  #source: DecisionSource<Subject>
  /** A tracker is created only for a decision that is corrected. */
  #chargeState: ChargeAdjuster<Subject> | ChargeTracker<Subject>

  constructor(
    allowed: boolean,
    figures: Figures,
    limits: readonly LimitDecision[],
    source: DecisionSource<Subject>,
    adjuster: ChargeAdjuster<Subject>,
  ) {
    this.#source = source
    this.#chargeState = adjuster
    this.allowed = allowed
    this.remaining = figures.remaining
    this.retryAfterMs = figures.retryAfterMs
    this.resetMs = figures.resetMs
    this.limits = limits
  }

  static getStoreResult<Subject>(decision: IssuedDecision<Subject>): LimitStoreResult<Subject> {
    const source = decision.#source
    return 'results' in source ? source : (decision.#source = toStoreResult(source, decision.limits))
  }

  static getChargeTracker<Subject>(decision: IssuedDecision<Subject>): ChargeTracker<Subject> {
    const chargeState = decision.#chargeState
    if (chargeState instanceof ChargeTracker) return chargeState
    return (decision.#chargeState = new ChargeTracker(IssuedDecision.getStoreResult(decision), chargeState))
  }

  get settle(): Decision['settle'] {
    return (actualCost, limit) => IssuedDecision.getChargeTracker(this).settle(actualCost, limit)
  }

  get charge(): Decision['charge'] {
    return (cost, limit) => IssuedDecision.getChargeTracker(this).charge(cost, limit)
  }

  get holdsSlots(): boolean {
    return IssuedDecision.getStoreResult(this).slotHandle !== undefined
  }

  get release(): Decision['release'] {
    return () => IssuedDecision.getStoreResult(this).slotHandle?.release()
  }

  [Symbol.dispose](): void {
    void IssuedDecision.getStoreResult(this).slotHandle?.release()
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await IssuedDecision.getStoreResult(this).slotHandle?.release()
  }
}

export function issueDecision<Subject>(
  storeResult: LimitStoreResult<Subject>,
  adjuster: ChargeAdjuster<Subject>,
): IssuedDecision<Subject> {
  const { allowed } = storeResult
  const limits = toLimitDecisions(storeResult)
  const figures = getStrictestFigures(limits) ?? (allowed ? UNLIMITED : DENIED)
  return new IssuedDecision(allowed, figures, limits, storeResult, adjuster)
}

export function toLimitDecisions({ results }: StoreResult): readonly LimitDecision[] {
  return hasTiming(results) ? results.map(withoutTiming) : results
}

export function hasTiming(results: readonly BucketResult[]): boolean {
  for (let index = 0; index < results.length; index++) if (results[index]!.timing !== undefined) return true
  return false
}

function withoutTiming(result: BucketResult): LimitDecision {
  const { name, key, capacity, shadow, allowed, remaining, retryAfterMs, resetMs, timing } = result
  return timing ? { name, key, capacity, shadow, allowed, remaining, retryAfterMs, resetMs } : result
}

export function getStrictestFigures(limits: readonly LimitDecision[]): Figures | undefined {
  let tightest: Figures | undefined
  for (let index = 0; index < limits.length; index++) {
    const limit = limits[index]!
    if (!limit.shadow) tightest = tightest === undefined ? limit : mergeFigures(tightest, limit)
  }
  return tightest
}

function mergeFigures(a: Figures, b: Figures): Figures {
  return {
    remaining: Math.min(a.remaining, b.remaining),
    retryAfterMs: Math.max(a.retryAfterMs, b.retryAfterMs),
    resetMs: Math.max(a.resetMs, b.resetMs),
  }
}

/** By shape, since it may come from another build of this package. */
export function holdsSlots(decision: Decision): boolean {
  return (decision as Partial<IssuedDecision<unknown>>).holdsSlots === true
}
