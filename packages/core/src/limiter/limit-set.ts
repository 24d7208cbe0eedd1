import { SpillwayError } from '../options/errors.js'
import { checkFunction, checkOptionNames, orDefault } from '../options/option-checks.js'
import { type Limit, readCostOption, type LimitRequests } from './limit.js'
import { type LimiterOptions, type LimitSettings, SETTINGS } from './options.js'
import { type CommonOptions, compileResolver, readPriority, type RequestResolver } from './resolve.js'
import { RuledLimit } from './rules/ruled-limit.js'
import type { Rules } from './rules/rules.js'

/** A limiter's current limits, and the resolver that they compile to. */
export class LimitSet<Subject> {
  resolve: RequestResolver<Subject>
  /** The limits from the options and `update`, without operators' overrides. */
  configuredLimits: readonly Limit<Subject>[]
  private rules: Rules<Subject> | undefined = undefined
  private ruled: readonly RuledLimit<Subject>[] = []
  /** Set until operators' rules have first been read. */
  initialRulesLoad: Promise<void> | undefined = undefined
  common: CommonOptions<Subject>
  /** Without `limits`, the cost is the limiter's, which the argument of `take` replaces. */
  private readonly hasEntries: boolean

  constructor(
    public all: readonly Limit<Subject>[],
    { skip, cost, priority = 0, limits }: LimiterOptions<Subject>,
  ) {
    if (skip !== undefined) checkFunction(skip, 'skip')
    this.common = {
      skip,
      cost: readCostOption(orDefault(cost, 1), 'cost'),
      priority: typeof priority === 'function' ? priority : readPriority(priority),
    }
    this.configuredLimits = all
    this.hasEntries = limits !== undefined
    this.resolve = compileResolver(all, this.common)
  }

  update(changes: LimitSettings<Subject>, name: string | undefined): void {
    checkOptionNames(changes, SETTINGS, 'update')
    const target = this.configuredLimits[this.all.indexOf(this.getByName(name))]!
    const movesCost = !this.hasEntries && changes.cost !== undefined
    const updated = target.with(movesCost ? { ...changes, cost: undefined } : changes)
    if (movesCost) this.common = { ...this.common, cost: readCostOption(changes.cost, 'cost') }
    this.configuredLimits = this.configuredLimits.map((limit) => (limit === target ? updated : limit))
    this.compile()
  }

  /** Replaces operators' rules. A promise has subjects wait for the next call, and must not resolve before it. */
  setRules(rules: Rules<Subject> | Promise<void> | undefined): void {
    if (rules instanceof Promise) [this.initialRulesLoad, this.rules] = [rules, undefined]
    else [this.initialRulesLoad, this.rules] = [undefined, rules]
    this.compile()
  }

  /** Undefined while no rule is in force. */
  getRuledLimit(limit: Limit<Subject>): RuledLimit<Subject> | undefined {
    return this.ruled.find((ruled) => ruled.limit === limit)
  }

  haveChangedSince(bucketRequests: LimitRequests<Subject>): boolean {
    return bucketRequests.some(({ costSpec }) => !this.all.includes(costSpec.limit.base))
  }

  /** The name may be left out where there is one limit. */
  getByName(name: string | undefined): Limit<Subject> {
    const only = name === undefined && this.all.length === 1
    const limit = this.all.find((candidate) => only || candidate.name === name)
    if (limit !== undefined) return limit
    const names = this.all.map((candidate) => `'${candidate.name}'`).join(', ')
    throw new SpillwayError('SPILLWAY_UNKNOWN_LIMIT', 'limit', name, `Name one of the limits: ${names}.`)
  }

  /**
   * The limit `name`, or all but the global ones: resetting one client must not refill a bucket that all clients
   * share.
   */
  listResetTargets(name: string | undefined): readonly Limit<Subject>[] {
    if (name !== undefined) return [this.getByName(name)]
    const keyed = this.all.filter((limit) => !limit.key.isGlobal)
    return keyed.length > 0 ? keyed : this.all
  }

  /** The limit whose key is the shard of all, if there is one. */
  get shardLimit(): Limit<Subject> | undefined {
    return this.all.find(({ identity }) => identity.picksShard)
  }

  get hasCalendar(): boolean {
    return this.all.some(({ identity }) => identity.calendar !== undefined)
  }

  private compile(): void {
    const { configuredLimits, rules, initialRulesLoad } = this
    const keyed =
      configuredLimits.find(({ key }) => !key.isCommon && key.createAddressReader()) ?? configuredLimits[0]
    this.ruled = rules ? configuredLimits.map((limit) => new RuledLimit(limit, rules, limit === keyed)) : []
    this.all = rules ? this.ruled.map(({ limit }) => limit) : configuredLimits
    this.resolve = initialRulesLoad
      ? (...args) => initialRulesLoad.then(() => this.resolve(...args))
      : compileResolver(
          this.all,
          this.common,
          (limit, compile) => this.getRuledLimit(limit)?.createResolver(compile) ?? compile(limit),
        )
  }
}
