// A rule as the app sees it, and as it is stored. docs/admin.md describes the stored format.
import { type Override, type Range, readRange } from '@spillway/core/internal'

export const FORMAT = 1
export const MAX_RULES = 10_000
/** How long the store retains a lifted rule. */
export const LIFTED_KEPT_MS = 600_000

export interface Rule extends Override {
  readonly id: string
  readonly kind: 'block' | 'override' | 'overrideAll' | 'grant'
  /** An address or a range, or a key as it is stored: a secret is hashed. */
  readonly key?: string
  readonly limit?: string
  readonly route?: string
  readonly tokens?: number
  readonly note?: string
  readonly start: Date
  /** Missing if it lasts until it is lifted, or for a grant whose period is not yet known. */
  readonly end?: Date
}

/** A validated rule that is not yet stored. */
export interface RuleInput extends Pick<Rule, 'kind' | 'limit' | 'route' | 'tokens' | 'note'> {
  /** Each form that the key may have in the store. */
  readonly keys?: readonly string[]
  /** For a block without a `limit` option: every candidate limit. */
  readonly limits?: readonly string[]
  readonly range?: string
  readonly override?: Override
  /** The owner whose board stores the rule. See `ManagedLimiter.owner`. */
  readonly owner?: string
  readonly forMs?: number
  readonly end?: number
}

export interface StoredRule extends Omit<RuleInput, 'forMs' | 'owner'> {
  /** Marks a tombstone, which stops a process that missed the lift from restoring the rule. */
  readonly isLifted?: true
  readonly format: typeof FORMAT
  readonly id: string
  /** A sequence number, greater than that of every earlier rule. */
  readonly order: number
  /** In epoch milliseconds, as `end` is. */
  readonly start: number
}

export interface KnownRule extends StoredRule {
  readonly addresses: Range | undefined
  readonly owner: string
  /** The latest time at which the rule can end, in epoch milliseconds. */
  readonly until: number
}

/** An upper bound on the length of a calendar period. */
const MAX_GRANT_MS = 368 * 86_400_000

/** Returns undefined if `text` is not a rule in this format. */
export function parseRule(text: string, owner: string): KnownRule | undefined {
  try {
    const stored = JSON.parse(text) as Omit<StoredRule, 'format'> & { format: unknown }
    if (stored.format !== FORMAT || !Array.isArray(stored.keys ?? [])) return undefined
    const addresses = stored.range === undefined ? undefined : readRange(stored.range, 'range')
    const until = stored.end ?? (stored.kind === 'grant' ? stored.start + MAX_GRANT_MS : Infinity)
    return { ...stored, format: FORMAT, owner, addresses, until }
  } catch {
    return undefined
  }
}

/** The stored form of a rule that is lifted at `now`. */
export function createLiftedText(id: string, now: number): string {
  return JSON.stringify({ format: FORMAT, id, order: 0, isLifted: true, end: now + LIFTED_KEPT_MS })
}

/** Sorts rules in the order in which they were made. */
export function compareRules(a: StoredRule, b: StoredRule): number {
  return a.order - b.order || (a.id < b.id ? -1 : 1)
}

export function toPublicRule({
  id,
  kind,
  keys,
  range,
  limit,
  route,
  override,
  tokens,
  note,
  start,
  end,
}: StoredRule): Rule {
  const rule = { id, kind, key: range ?? keys?.[0], limit, route, ...override, tokens, note }
  const times = { start: new Date(start), end: end === undefined ? undefined : new Date(end) }
  return Object.fromEntries(
    Object.entries({ ...rule, ...times }).filter(([, value]) => value !== undefined),
  ) as unknown as Rule
}
