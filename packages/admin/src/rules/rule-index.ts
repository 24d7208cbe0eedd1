import { AddressTable, type KeyRules, type Limit, type LimitRules, type Rules } from '@spillway/core/internal'
import type { LimiterRegistry } from '../fleet/limiters.js'
import { compareRules, type KnownRule } from './rule.js'
import { appliesTo } from './scope.js'

export interface IndexContext extends Pick<Rules<unknown>, 'now' | 'recordsOf' | 'unfit'> {
  readonly limiters: LimiterRegistry
  readonly noteEnd: (rule: KnownRule, end: number) => void
}

/** The rules that concern the same limits. */
type RuleGroup = Set<KnownRule>

/** The rules in force for one owner's limiters, by address, limit and key. An update indexes only what has changed. */
export class RuleIndex {
  /** Maps each rule to its group's name. A range block with no keys has no group. */
  private readonly groupNames = new Map<KnownRule, string | undefined>()
  private readonly groups = new Map<string, RuleGroup>()
  private readonly rulesByKey = new Map<string, KnownRule[]>()
  private readonly addresses = new AddressTable<KnownRule>()

  constructor(private readonly context: IndexContext) {}

  /** Returns undefined if `rules` is empty. */
  update(rules: readonly KnownRule[]): Rules<unknown> | undefined {
    for (const rule of rules) if (!this.groupNames.has(rule)) this.add(rule)
    if (this.groupNames.size > rules.length) {
      const inForce = new Set(rules)
      for (const rule of this.groupNames.keys()) if (!inForce.has(rule)) this.delete(rule)
    }
    if (rules.length === 0) return undefined
    const { now, recordsOf, unfit } = this.context
    const addresses = this.addresses.size > 0 ? this.addresses : undefined
    return { now, recordsOf, unfit, addresses, of: (limit) => this.selectRules(limit) }
  }

  /** One rule of each group. */
  listRepresentatives(): KnownRule[] {
    return Array.from(this.groups.values(), getFirstRule)
  }

  private add(rule: KnownRule): void {
    const { kind, owner, limit, limits, route, addresses, keys, until } = rule
    const name = addresses && !keys ? undefined : JSON.stringify([kind, owner, limit, limits, route])
    this.groupNames.set(rule, name)
    if (name !== undefined) this.groups.getOrInsertComputed(name, () => new Set()).add(rule)
    if (addresses) this.addresses.set(rule, addresses, until)
    for (const key of keys ?? []) this.rulesByKey.getOrInsert(key, []).push(rule)
  }

  private delete(rule: KnownRule): void {
    const name = this.groupNames.get(rule)
    this.groupNames.delete(rule)
    const group = name === undefined ? undefined : this.groups.get(name)!
    if (group?.delete(rule) && group.size === 0) this.groups.delete(name!)
    this.addresses.delete(rule)
    for (const key of rule.keys ?? []) {
      const others = this.rulesByKey.get(key)?.filter((other) => other !== rule) ?? []
      if (others.length === 0) this.rulesByKey.delete(key)
      else this.rulesByKey.set(key, others)
    }
  }

  /** A key's rules are combined at its first lookup. */
  private selectRules(limit: Limit<unknown>): LimitRules {
    const groups = new Map(
      [...this.groups].filter(([, group]) => appliesTo(getFirstRule(group), limit, this.context.limiters)),
    )
    const combined = new Map<string, KeyRules | undefined>()
    const get = (key: string): KeyRules | undefined => {
      const rules = this.rulesByKey.get(key)
      if (rules === undefined) return undefined
      return combined.getOrInsertComputed(key, () =>
        this.combineRules(rules.filter((rule) => groups.has(this.groupNames.get(rule)!))),
      )
    }
    const { true: forAll = [], false: keyed = [] } = Object.groupBy(groups.values(), (group) =>
      String(getFirstRule(group).kind === 'overrideAll'),
    )
    const overrides = forAll.flatMap((group) => [...group]).sort(compareRules)
    return {
      overrides: overrides.map(({ override }) => override!),
      byKey: { size: keyed.reduce((count, { size }) => count + size, 0), get },
    }
  }

  private combineRules(rules: KnownRule[]): KeyRules | undefined {
    if (rules.length === 0) return undefined
    const { noteEnd } = this.context
    const own: KeyRules = { blockedUntil: 0, overrides: [], grants: [] }
    for (const rule of rules.sort(compareRules)) {
      const { kind, until, override, start, end, tokens } = rule
      if (kind === 'block') own.blockedUntil = Math.max(own.blockedUntil, until)
      if (kind === 'override') own.overrides.push(override!)
      if (kind === 'grant')
        own.grants.push({ start, tokens: tokens!, noteEnd: end ? undefined : (at) => noteEnd(rule, at) })
    }
    return own
  }
}

function getFirstRule(group: RuleGroup): KnownRule {
  return group.values().next().value!
}
