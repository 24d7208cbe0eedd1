// An operator's rule comes into force in every process within its stated time, lasts through an outage, and ends on time.
import { PLAIN, RECOVERY_MS, RULE_REACH_MS } from '../settings.js'

/** For the timers' grain, and the error of a process's reading of the store's clock. */
const SLACK_MS = 150

/** Whether a decision shows a rule of each kind. */
const SHOWS = {
  block: ({ allowed }) => !allowed,
  override: ({ capacities }) => capacities[0] > PLAIN,
  grant: ({ capacities }) => capacities[1] > PLAIN,
}

/** A change that the outage overtook reaches the others after it. */
function reachOf({ to }, outage) {
  const isOvertaken = to + RULE_REACH_MS > outage.from && to < outage.to
  return (isOvertaken ? outage.to + RECOVERY_MS : to) + RULE_REACH_MS
}

/** Where a visit stands to its rule: `in force`, `expired`, `lifted`, or undefined where the docs allow either way. */
function standingOf({ arrivedAt, decidedAt, stalledMs }, { forMs, made, lifted }, outage) {
  if (made.error || lifted?.error) return undefined
  if (arrivedAt > made.to + forMs + SLACK_MS) return 'expired'
  if (lifted && arrivedAt - stalledMs > reachOf(lifted, outage)) return 'lifted'
  const earliestEnd = forMs ? made.from + forMs - SLACK_MS : (lifted?.from ?? Infinity)
  return arrivedAt - stalledMs > reachOf(made, outage) && decidedAt < earliestEnd ? 'in force' : undefined
}

/** Gives each request its `rule` and `standing`. */
export function* checkRules(requests, rules, outage) {
  for (const rule of rules) {
    const failed = [rule.made, rule.lifted].find((change) => change?.error)
    if (failed && (failed.to < outage.from || failed.from > outage.to))
      yield ['An operator could not change a rule', { rule, outage }]
    for (const request of requests) {
      if (request.account !== rule.account || !request.visit?.decisions) continue
      const standing = standingOf(request.visit, rule, outage)
      Object.assign(request, { rule, standing })
      if (standing === undefined || SHOWS[rule.kind](request.visit) === (standing === 'in force')) continue
      yield [
        standing === 'in force' ? 'A rule was not in force' : 'A rule outlasted its end',
        { outage, ...request },
      ]
    }
  }
}
