// No quota is passed beyond the bounds of docs/outages.md, and none refuses while it has something left.
import { LOCAL_SHARE, QUOTA, RECOVERY_MS } from '../settings.js'

/** For the grain of the two clocks that place a renewal. */
const SLACK_MS = 20

/** A round has tenants of its own. A request that met a renewal may count in either period. */
export function* checkQuotas(requests, outage) {
  const decided = requests.filter(({ kind, visit }) => kind === 'quota' && visit?.decisions > 0)
  for (const [tenant, own] of Map.groupBy(decided, ({ limiter, account }) => `${limiter} ${account}`)) {
    const visits = own.map(({ framework, visit }) => ({ framework, ...visit }))
    const { renewsAt } = own[0]
    const before = visits.filter(({ decidedAt }) => decidedAt < renewsAt - SLACK_MS)
    const after = visits.filter(({ arrivedAt }) => arrivedAt > renewsAt + SLACK_MS)
    const unsure = admitted(visits).length - admitted([...before, ...after]).length
    const faults = [
      ...checkPeriod(before, outage),
      ...checkPeriod(after, outage),
      ...checkRefusals(before, unsure, ({ decidedAt }) => decidedAt < outage.from),
      ...checkRefusals(after, unsure, () => renewsAt > outage.to + RECOVERY_MS),
    ]
    for (const [kind, evidence] of faults) yield [kind, { tenant, ...evidence, outage }]
  }
}

const admitted = (visits) => visits.filter(({ allowed }) => allowed)
const by = (decider, visits) => visits.filter((visit) => visit.decider === decider)

function* checkPeriod(visits, { from, to, emptiedAt = -Infinity }) {
  const stored = admitted(by('store', visits))
  const local = admitted(by('process', visits))
  const { lost = [], kept = [] } = Object.groupBy(stored, ({ decidedAt }) =>
    decidedAt < emptiedAt ? 'lost' : 'kept',
  )
  for (const { length } of [lost, kept])
    if (length > QUOTA) yield ['A quota was passed', { admitted: length }]

  for (const [framework, { length }] of Map.groupBy(local, (visit) => visit.framework)) {
    const seen = by('store', visits).filter(
      (visit) => visit.framework === framework && visit.decidedAt < from,
    )
    const left = Math.min(QUOTA, ...seen.map(({ remaining }) => remaining))
    if (length > LOCAL_SHARE * left)
      yield ['A process passed its share of what a quota had left', { framework, admitted: length, left }]
  }

  const caughtUp = kept.filter(({ arrivedAt }) => arrivedAt > to + RECOVERY_MS)
  const earlier = [...kept, ...local].filter(({ decidedAt }) => decidedAt < to + RECOVERY_MS)
  if (caughtUp.length > Math.max(0, QUOTA - earlier.length))
    yield ['A quota was not charged for an outage', { earlier: earlier.length, later: caughtUp.length }]
}

/** An outage may lose tokens, so only refusals that are `isClear` of it are judged. */
function* checkRefusals(visits, unsure, isClear) {
  const most = admitted(visits).length + unsure
  const refusal = by('store', visits).find((visit) => !visit.allowed && isClear(visit))
  if (refusal && most < QUOTA) yield ['A quota refused before it was spent', { admitted: most, refusal }]
}
