// Which limiters and limits a rule applies to.
import type { Limit } from '@spillway/core/internal'
import { hasSameKeyKind, type LimiterRegistry } from '../fleet/limiters.js'
import type { KnownRule } from './rule.js'

/**
 * The main limiter's rules apply to all of its routes. A shared name's rules apply only to the routes with that name.
 */
export function bindsOwner(rule: KnownRule, owner: string): boolean {
  return rule.owner === '' || rule.owner === owner
}

/** A block applies to every route with the same kind of key. Other rules apply to one limit's buckets. */
export function appliesTo(rule: KnownRule, limit: Limit<unknown>, limiters: LimiterRegistry): boolean {
  if (rule.range !== undefined) return true
  const named = findLimit(rule, limiters)
  if (named === undefined) return false
  return rule.kind === 'block'
    ? hasSameKeyKind(limit, named)
    : limit.identity.keyspace === named.identity.keyspace
}

/** Another service or a later deployment may lack the limit that a block selected by default. */
export function findLimit(
  { owner, limit: name, limits, route }: KnownRule,
  limiters: LimiterRegistry,
): Limit<unknown> | undefined {
  const own = limiters.managedLimiters
    .filter(
      (managedLimiter) => managedLimiter.owner === owner && (owner !== '' || managedLimiter.route === route),
    )
    .flatMap(({ engine }) => engine.limits.configuredLimits)
  const named = own.find((limit) => (limits ?? [name]).includes(limit.name))
  if (named !== undefined || limits === undefined) return named
  const keyed = own.filter(({ key }) => !key.isCommon)
  return keyed.every((limit) => hasSameKeyKind(limit, keyed[0]!)) ? keyed[0] : undefined
}
