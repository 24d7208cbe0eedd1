// No bucket admits more than capacity + rate × T in any span T.
import { CAPACITY, LOCAL_SHARE, PER_SECOND, STORES } from '../settings.js'

/** For the drift between a store's clock and ours. */
const TOLERANCE = 0.05

/**
 * Each admission was charged at some moment between its `from` and its `to`, so a span counts only those that lie
 * wholly within it. Of earlier rounds it keeps one span for each bucket that may not have refilled.
 */
export class Ceiling {
  /** The most that any span admitted beyond its refill, as a share of the capacity. */
  closest = 0
  #carried = new Map()

  constructor(capacity, perSecond) {
    this.capacity = capacity
    this.perMs = perSecond / 1000
  }

  /** Returns the worst span of each bucket that went over. Later rounds must begin after `endedAt`. */
  breaches(admissions, endedAt) {
    const byBucket = new Map([...this.#carried.keys()].map((bucket) => [bucket, []]))
    for (const admission of admissions.toSorted((a, b) => a.to - b.to)) {
      if (!byBucket.has(admission.bucket)) byBucket.set(admission.bucket, [])
      byBucket.get(admission.bucket).push(admission)
    }
    return [...byBucket].flatMap(([bucket, own]) => this.#breachOf(bucket, own, endedAt) ?? [])
  }

  #breachOf(bucket, admissions, endedAt) {
    const excess = ({ from, admitted }, to) => admitted - this.perMs * (to - from)
    const spans = admissions.map(({ from }) => ({ from, admitted: 0 }))
    if (this.#carried.has(bucket)) spans.push(this.#carried.get(bucket))
    let worst = { excess: 0 }
    for (const { from, to } of admissions) {
      for (const span of spans) {
        if (span.from > from) continue
        span.admitted++
        if (excess(span, to) > worst.excess)
          worst = { bucket, admitted: span.admitted, spanMs: to - span.from, excess: excess(span, to) }
      }
    }
    const fullest = spans.reduce((a, b) => (excess(b, endedAt) > excess(a, endedAt) ? b : a))
    if (excess(fullest, endedAt) > 0) this.#carried.set(bucket, fullest)
    else this.#carried.delete(bucket)
    this.closest = Math.max(this.closest, worst.excess / this.capacity)
    return worst.excess > this.capacity + TOLERANCE ? { ...worst, capacity: this.capacity } : undefined
  }
}

/** A store's buckets serve the fleet, and start afresh when it is emptied. A process goes on from them in each outage. */
export class Ceilings {
  store = new Ceiling(CAPACITY, PER_SECOND)
  process = new Ceiling(CAPACITY * LOCAL_SHARE, PER_SECOND * LOCAL_SHARE)
  /** By backend, since a near store and a far one share their server. */
  #losses = {};

  *check(requests, { store, emptiedAt = Infinity }, endedAt) {
    const { backend } = STORES[store]
    const losses = this.#losses[backend] ?? 0
    const admittedBy = (decider, ownerOf) =>
      requests
        .filter(({ kind, visit }) => kind === 'rate' && visit?.allowed && visit.decider === decider)
        .map((request) => ({
          bucket: `${ownerOf(request)} ${request.policy}:${request.account}`,
          from: request.visit.queuedAt ?? request.visit.arrivedAt,
          to: request.visit.decidedAt,
        }))
    const lifeOf = ({ visit }) => `${store} ${losses + (visit.decidedAt > emptiedAt ? 1 : 0)}`
    const shared = admittedBy('store', lifeOf)
    const local = admittedBy('process', ({ framework }) => `${framework} until ${endedAt}`)
    if (emptiedAt !== Infinity) this.#losses[backend] = losses + 1
    for (const span of this.store.breaches(shared, endedAt)) yield ['The fleet passed the ceiling', span]
    for (const span of this.process.breaches(local, endedAt))
      yield ['A process passed its share in an outage', span]
  }
}
