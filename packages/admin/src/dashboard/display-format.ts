// Formats limits and rules for display.
import type { Limit } from '@spillway/core/internal'
import type { KnownRule } from '../rules/rule.js'
import type { RuleView } from './protocol.js'

const UNITS = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
  ['second', 1000],
] as const

export const formatNumber = (value: number): string =>
  value.toLocaleString('en', { maximumFractionDigits: 6 })

export function formatSize({ rateResolver, shadow }: Limit<unknown>): string {
  const { rate, fixed, isConcurrent } = rateResolver
  const suffix = shadow ? ', not enforced' : ''
  if (rate === undefined) return `Depends on the request${suffix}`
  if (rate === 'unlimited') return 'Unlimited'
  if (isConcurrent) return `${formatNumber(rate.capacity!)} at once${suffix}`
  const burst =
    fixed && fixed.rule.tokens !== rate.tokens ? `, ${formatNumber(fixed.rule.tokens)} at most` : ''
  return `${formatNumber(rate.tokens)} per ${rate.calendar ?? formatPeriod(rate.per)}${burst}${suffix}`
}

function formatPeriod(ms: number): string {
  const [unit, size] = UNITS.find(([, each]) => ms % each === 0) ?? ['millisecond', 1]
  return ms === size ? unit : `${formatNumber(ms / size)} ${unit}s`
}

export function createRuleView(rule: KnownRule): RuleView {
  const { id, note, start, end } = rule
  return { id, summary: formatSummary(rule), note, start, end }
}

function formatSummary({ kind, keys, range, limit, route, override = {}, tokens }: KnownRule): string {
  const who = range ?? keys?.[0] ?? 'Everybody'
  const where = [limit, route].filter(Boolean).join(' of ')
  if (kind === 'block') return `${who} is blocked${range === undefined ? ` (${where})` : ''}`
  if (kind === 'grant') return `${who} has ${formatNumber(tokens!)} more this period (${where})`
  const settings = Object.entries(override).map(
    ([name, value]) => `${name} ${typeof value === 'string' ? value : JSON.stringify(value)}`,
  )
  return `${who} has ${settings.join(', ')} (${where})`
}
