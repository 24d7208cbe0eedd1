import { runWithoutAsyncContext, type Rules, toError } from '@spillway/core/internal'
import type { BoardClient } from '../fleet/board-client.js'
import type { LimiterRegistry, ManagedLimiter } from '../fleet/limiters.js'
import type { KnownRule } from './rule.js'
import { RuleIndex } from './rule-index.js'
import { bindsOwner, findLimit } from './scope.js'
import { CompositeRuleRepository } from './composite-repository.js'

/** Longer than the time between two polls. */
const TIMER_MS = 1000

/** Applies the active rules to this process's limiters. */
export class Enforcer {
  readonly repository: CompositeRuleRepository
  /** Pending initial reads of the rules, by owner. */
  private readonly loading = new Map<string, Promise<void>>()
  private readonly indexes = new Map<string, RuleIndex>()
  /** For each owner, the rule that expires next. */
  private nextToEnd: readonly KnownRule[] = []
  private expiryTimer: NodeJS.Timeout | undefined = undefined
  private isStopped = false
  /** Grants whose end time is being written to the store. */
  private readonly ended = new WeakSet<KnownRule>()

  constructor(
    private readonly limiters: LimiterRegistry,
    private readonly boards: BoardClient,
    private readonly recordsOf: Rules<unknown>['recordsOf'],
  ) {
    this.repository = new CompositeRuleRepository(boards, {
      changed: () => this.install(),
      unreadable: (id) => this.warn(`The stored rule ${id} has a format that this version cannot read.`),
      restored(count) {
        const reason = `The server lost data, as after a failover or a restart. Rules and lifts restored from this process's copy: ${count}.`
        limiters.main.engine.reporter.reportStoreError(boards.createError(reason))
      },
    })
  }

  addLimiter(managedLimiter: ManagedLimiter): void {
    const { owner, engine } = managedLimiter
    const loading = this.repository.open(managedLimiter)
    const loaded = (): void => {
      this.loading.delete(owner)
      this.install()
    }
    if (loading instanceof Promise) this.loading.set(owner, loading.then(loaded, loaded))
    // A rule may name the newly registered route, and apply to other routes too.
    if (this.repository.listByOwner().some(({ length }) => length > 0)) this.install()
    else engine.setRules(this.getInitialLoad(owner))
  }

  stop(): void {
    this.isStopped = true
    clearTimeout(this.expiryTimer)
  }

  readonly endIfDue = (): void => {
    clearTimeout(this.expiryTimer)
    const leftMs = Math.min(...this.nextToEnd.map((rule) => this.repository.getRemainingMs(rule)))
    if (leftMs <= 0) this.install()
    else if (leftMs <= TIMER_MS)
      this.expiryTimer = runWithoutAsyncContext(() => setTimeout(this.endIfDue, leftMs).unref())
  }

  poll(): void {
    this.endIfDue()
    this.repository.poll()
  }

  private getInitialLoad(owner: string): Promise<void> | undefined {
    return this.loading.get('') ?? this.loading.get(owner)
  }

  private install(): void {
    if (this.isStopped) return
    const { limiters, boards, recordsOf, noteEnd, unfit } = this
    const lists = this.repository.listByOwner().filter(({ length }) => length > 0)
    for (const [owner, managedLimiters] of Map.groupBy(
      limiters.managedLimiters,
      (managedLimiter) => managedLimiter.owner,
    )) {
      const context = { limiters, now: boards.now, recordsOf, unfit, noteEnd }
      const index = this.indexes.getOrInsertComputed(owner, () => new RuleIndex(context))
      const rules = index.update(
        ([] as KnownRule[]).concat(...lists.filter(([rule]) => bindsOwner(rule!, owner))),
      )
      for (const { engine } of managedLimiters) engine.setRules(this.getInitialLoad(owner) ?? rules)
      // A rule that names a route may precede that route's registration.
      for (const rule of index.listRepresentatives())
        if (rule.limit && !rule.route && findLimit(rule, limiters) === undefined)
          this.warn(`The stored rule ${rule.id} is for the limit '${rule.limit}', which is not here.`)
    }
    this.nextToEnd = lists.map((own) => own.reduce((next, rule) => (rule.until < next.until ? rule : next)))
    this.endIfDue()
  }

  private readonly unfit = (error: unknown): void =>
    this.warn(`A stored override no longer suits its limit. ${toError(error).message}`)

  private readonly noteEnd = (rule: KnownRule, end: number): void => {
    if (this.ended.has(rule)) return
    this.ended.add(rule)
    this.repository.setEnd(rule, end).catch(() => this.ended.delete(rule))
  }

  private warn(message: string): void {
    this.limiters.main.engine.reporter.warnOnce('SPILLWAY_RULE_IGNORED', message)
  }
}
