import {
  type BucketName,
  createStoreResult,
  isPending,
  type OperationKind,
} from '../algorithms/bucket-request.js'
import { andThen, type MaybePromise } from '../options/maybe-async.js'
import type { Store } from '../stores/store.js'
import { type ChargeAdjuster, createRefundRequests } from './charge-tracker.js'
import { IssuedDecision, issueDecision } from './decision.js'
import { createDirectPath, type DirectPath } from './direct-limit.js'
import type { BanLayer, EngineFeatures, SlotLayer } from './engine-features.js'
import {
  type RequestApplier,
  type BucketStore,
  isBanned,
  type Limit,
  type LimitStoreResult,
  type LimitRequests,
} from './limit.js'
import type { LimitSet } from './limit-set.js'
import { ObserverList, type RequestOutcome } from './observers.js'
import type { LimitSettings } from './options.js'
import type { Reporter } from './reporter.js'
import type { RequestQueue } from './request-queue.js'
import { isResolved, SKIPPED } from './resolve.js'
import { withBlocks } from './rules/blocks.js'
import { withPlanUsage } from './rules/plan-usage.js'
import type { Rules } from './rules/rules.js'

/**
 * The one path of every decision. `charge` resolves a subject to bucket requests and applies them to the store, and `finalizeDecision`
 * turns the store result into a decision. Between the two, a refused subject may wait, or be answered in another way.
 */
export class Engine<Subject> implements ChargeAdjuster<Subject> {
  readonly observers: ObserverList
  readonly slots: SlotLayer<Subject> | undefined
  private readonly bans: BanLayer<Subject> | undefined
  private readonly bucketStore: BucketStore
  /** `bucketStore`, behind the blocks, the slots and the bans if there are any. */
  private buckets: RequestApplier<Subject>
  private direct: DirectPath<Subject> | undefined
  private readonly createQueue: EngineFeatures<Subject>['createQueue']
  /** Undefined until `getQueue` is first called. */
  private queue: RequestQueue<Subject> | undefined = undefined
  isClosed = false

  constructor(
    readonly limits: LimitSet<Subject>,
    readonly store: Store,
    readonly reporter: Reporter<Subject>,
    features: EngineFeatures<Subject>,
  ) {
    this.bucketStore = features.bucketStore
    this.bans = features.bans
    this.slots = features.slots
    this.createQueue = features.createQueue
    this.buckets = this.slots ?? this.bans ?? this.bucketStore
    this.observers = new ObserverList(reporter.reportListenerError)
    this.direct = this.selectDirectPath()
  }

  /** See `LimitSet.update`. */
  update(changes: LimitSettings<Subject>, name: string | undefined): void {
    this.limits.update(changes, name)
    this.direct = this.selectDirectPath()
    this.wakeQueue()
  }

  /** See `LimitSet.setRules`. */
  setRules(rules: Rules<Subject> | Promise<void> | undefined): void {
    // The wrapper is never removed, since a subject that is being resolved may still be blocked.
    if (rules !== undefined) {
      const buckets: RequestApplier<Subject> = this.slots ?? this.bans ?? this.bucketStore
      this.buckets = withBlocks(this.limits.hasCalendar ? withPlanUsage(buckets) : buckets)
    }
    this.limits.setRules(rules)
    this.direct = this.selectDirectPath()
    this.wakeQueue()
  }

  /** `charge` and `finalizeDecision`, for a subject that does not wait. */
  take(subject: Subject, cost: number | undefined): MaybePromise<IssuedDecision<Subject>> {
    const { direct } = this
    return direct !== undefined && this.reporter.counts.waiting === 0
      ? direct.take(subject, cost)
      : this.finalize(subject, this.charge(subject, cost))
  }

  charge(subject: Subject, cost?: number, priority?: number): MaybePromise<LimitStoreResult<Subject>> {
    const { direct } = this
    const isUsual = cost === undefined && priority === undefined && this.reporter.counts.waiting === 0
    if (direct !== undefined && isUsual) return direct.charge(subject)
    const bucketRequests = this.limits.resolve(subject, cost, priority)
    return isResolved(bucketRequests)
      ? this.apply('take', bucketRequests)
      : bucketRequests.then(this.applyTake)
  }

  apply(
    kind: OperationKind,
    bucketRequests: LimitRequests<Subject>,
  ): MaybePromise<LimitStoreResult<Subject>> {
    if (bucketRequests.length === 0) return createStoreResult(kind, bucketRequests, [])
    return this.reporter.counts.waiting === 0
      ? this.buckets.apply(kind, bucketRequests)
      : this.getQueue().apply(kind, bucketRequests)
  }

  /** A `peek` that ignores waiters and bans. */
  inspect(bucketRequests: LimitRequests<Subject>): MaybePromise<LimitStoreResult<Subject>> {
    return (
      this.slots?.apply('peek', bucketRequests, this.bucketStore) ??
      this.bucketStore.apply('peek', bucketRequests)
    )
  }

  /** Call once for each subject, with its last store result. A refusal may start a ban. */
  finalizeDecision(
    subject: Subject,
    storeResult: LimitStoreResult<Subject>,
    outcome?: RequestOutcome,
  ): MaybePromise<IssuedDecision<Subject>> {
    return storeResult.allowed
      ? this.reportDecision(subject, storeResult, outcome)
      : this.finalizeRefusal(subject, storeResult, outcome)
  }

  /**
   * As `finalizeDecision`, but a refusal never counts towards a ban. `outcome` is given where `storeResult` does not
   * imply it.
   */
  reportDecision(
    subject: Subject,
    storeResult: LimitStoreResult<Subject>,
    outcome?: RequestOutcome,
  ): IssuedDecision<Subject> {
    const decision = this.createDecision(storeResult)
    const { reporter } = this
    if (storeResult.bucketRequests === SKIPPED) {
      reporter.counts.skipped++
      return decision
    }
    storeResult.slotHandle?.setOwner(decision)
    if (storeResult.shadowRefused) reporter.counts.shadowRefused++
    return this.publishDecision(
      subject,
      decision,
      outcome ?? (storeResult.shadowRefused ? 'shadow-refused' : undefined),
    )
  }

  /** Counts the decision, and tells the observers and the listeners. */
  publishDecision(
    subject: Subject,
    decision: IssuedDecision<Subject>,
    outcome?: RequestOutcome,
  ): IssuedDecision<Subject> {
    const { observers } = this
    if (observers.list.length > 0)
      observers.decided(decision, outcome ?? (decision.allowed ? 'allowed' : 'rejected'))
    this.reporter.reportDecision(decision, subject)
    return decision
  }

  /** Updates no counter, and emits no event except for an outage. */
  createDecision(storeResult: LimitStoreResult<Subject>): IssuedDecision<Subject> {
    if (storeResult.outage !== undefined) this.reporter.reportOutage(storeResult.outage)
    return issueDecision(storeResult, this)
  }

  adjustCharges(bucketRequests: LimitRequests<Subject>): MaybePromise<LimitStoreResult<Subject>> {
    const done = andThen(
      this.apply('adjust', bucketRequests),
      (storeResult) => (this.createDecision(storeResult), storeResult),
    )
    return this.store.shared ? Promise.resolve(done) : done
  }

  /** Refunds the tokens and releases the slots of `storeResult`, for a subject that was cancelled. */
  async undo(storeResult: LimitStoreResult<Subject>): Promise<void> {
    await Promise.all([
      this.adjustCharges(createRefundRequests(storeResult)),
      storeResult.slotHandle?.release(),
    ])
  }

  getLimit(name: string | undefined): Limit<Subject> {
    return this.limits.getByName(name)
  }

  /** The number of this engine's waiters. */
  get queueSize(): number {
    return this.queue?.size ?? 0
  }

  /** Creates the queue on first use: when a subject waits in this engine, or in one that shares its `reporter`. */
  getQueue(): RequestQueue<Subject> {
    if (this.queue !== undefined) return this.queue
    // `setRules` may replace `this.buckets`, so it is read on each call.
    this.queue = this.createQueue({
      apply: (kind, bucketRequests) => this.buckets.apply(kind, bucketRequests),
    })
    if (this.isClosed) this.queue.close()
    return this.queue
  }

  /** Retries the waiters of `names` in a microtask, because an attempt must not run inside another store operation. */
  scheduleQueueWake(names: readonly BucketName[]): void {
    if (this.reporter.counts.waiting > 0) queueMicrotask(() => this.getQueue().wake(names))
  }

  /** Rejects all present and future waiters. */
  closeQueue(): void {
    this.isClosed = true
    this.queue?.close()
  }

  private wakeQueue(): void {
    if (this.reporter.counts.waiting > 0) this.getQueue().wake()
  }

  private selectDirectPath(): DirectPath<Subject> | undefined {
    const { limits, store } = this
    const isPlain = this.buckets === store && !limits.hasCalendar && limits.initialRulesLoad === undefined
    return isPlain ? createDirectPath(limits.all, limits.common, store, this) : undefined
  }

  /** `finalizeDecision`, once `storeResult` is ready. */
  finalize(
    subject: Subject,
    storeResult: MaybePromise<LimitStoreResult<Subject>>,
  ): MaybePromise<IssuedDecision<Subject>> {
    if (isPending(storeResult)) return storeResult.then((ready) => this.finalizeDecision(subject, ready))
    return this.finalizeDecision(subject, storeResult)
  }

  private readonly applyTake = (
    bucketRequests: LimitRequests<Subject>,
  ): MaybePromise<LimitStoreResult<Subject>> => this.apply('take', bucketRequests)

  private finalizeRefusal(
    subject: Subject,
    storeResult: LimitStoreResult<Subject>,
    outcome: RequestOutcome | undefined,
  ): MaybePromise<IssuedDecision<Subject>> {
    const wasBanned = isBanned(storeResult)
    if (wasBanned) this.reporter.counts.banned++
    const finalOutcome = wasBanned ? 'banned' : outcome
    if (this.bans === undefined) return this.reportDecision(subject, storeResult, finalOutcome)
    return andThen(this.bans.countRefusal(storeResult, subject), (updatedResult) =>
      this.reportDecision(subject, updatedResult, finalOutcome),
    )
  }
}
