// No more routes run at once than there are slots, and every slot comes back.
import { RECOVERY_MS, SLOT_EXPIRY_MS, SLOTS } from '../settings.js'

const RELEASE_MS = 250

/** A route counts until it answers, even if its client has left. In an outage each process counts by itself. */
export function* checkSlotCap(requests) {
  const ran = requests.filter(({ kind, visit }) => kind === 'slots' && visit?.runs > 0)
  const ownerOf = ({ framework, visit }) => (visit.decider === 'store' ? 'the store' : framework)
  for (const [bucket, own] of Map.groupBy(ran, (request) => `${request.account} in ${ownerOf(request)}`)) {
    const runningAt = (time) =>
      own.filter(({ visit }) => visit.ranAt <= time && time < visit.answeredAt).length
    const running = Math.max(...own.map(({ visit }) => runningAt(visit.ranAt)))
    if (running > SLOTS) yield ['More routes ran at once than there are slots', { bucket, running }]
  }
}

/** Watches each key until its store shows it free. Only an outage or a kill excuses a delay. */
export class StoredSlots {
  /** Each is `{ store, account, dueAt }`. */
  watched = []

  /** Call it once the requests have drained. */
  add(requests, outage) {
    const arrived = requests.filter(({ kind, visit }) => kind === 'slots' && visit)
    for (const [account, own] of Map.groupBy(arrived, (request) => request.account)) {
      const metOutage = own.some(
        ({ visit }) =>
          visit.arrivedAt < outage.to + RECOVERY_MS &&
          // A release takes a round trip, which the outage may cut.
          Math.max(visit.closedAt, visit.decidedAt ?? 0, visit.answeredAt ?? 0) > outage.from - RELEASE_MS,
      )
      const dueAt = metOutage ? outage.to + RECOVERY_MS : 0
      this.watched.push({ store: outage.store, account, dueAt })
    }
  }

  /** `readings` are those of a killed server's keys, taken just after the kill. */
  killed(readings, killedAt) {
    for (const { store, account } of readings)
      this.watched.push({ store, account, dueAt: killedAt + SLOT_EXPIRY_MS })
    return readings
      .filter(({ held }) => held !== 1)
      .map((reading) => ['A store does not show the slot of a killed server', reading])
  }

  /** `readings` has a `{ held }` for each of `watched`. */
  check(readings, askedAt) {
    const held = this.watched
      .map((key, index) => ({ ...key, ...readings[index] }))
      .filter((key) => key.held !== 0)
    this.watched = held.filter(({ dueAt }) => askedAt < dueAt)
    return held.filter(({ dueAt }) => askedAt >= dueAt).map((key) => ['A slot stayed held in the store', key])
  }
}
