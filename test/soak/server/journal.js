// What a server saw of each request, noted from outside the limiter.
import { CAPACITY, now, PLAIN, QUOTA, RAISED, SLOTS } from '../settings.js'

const PULSE_MS = 10
const FULL = { rate: [CAPACITY], quota: [QUOTA], slots: [SLOTS], rules: [PLAIN, RAISED] }

/** A process's own buckets show their share of the capacity, and the other policies show no limit. */
function deciderOf({ limits }, kind) {
  if (limits.length === 0) return 'policy'
  if (limits[0].banned) return 'block'
  return FULL[kind].includes(limits[0].capacity) ? 'store' : 'process'
}

export class Journal {
  /** Responses that have not closed, and routes that have not answered. */
  open = 0
  #visits = []
  #byRequest = new WeakMap()
  #lastPulse = now()
  #stalledMs = 0

  constructor() {
    setInterval(() => {
      this.#stalledMs = this.#stalled()
      this.#lastPulse = now()
    }, PULSE_MS).unref()
  }

  arrived(request, response, wasDown) {
    const id = Number(request.headers['x-request-id'])
    const visit = { id, wasDown, arrivedAt: now(), decisions: 0, runs: 0, stalledMs: 0 }
    this.#visits.push(visit)
    this.#byRequest.set(request, { visit, stalledBefore: this.#stalled() })
    this.open++
    response.once('close', () => {
      visit.closedAt = now()
      this.open--
    })
  }

  /** Over its limit, and not answered by the cache. */
  reachedQueue(request) {
    this.#touch(request).queuedAt = now()
  }

  decided(request, decision, kind) {
    const visit = this.#touch(request)
    visit.decisions++
    Object.assign(visit, {
      decidedAt: now(),
      allowed: decision.allowed,
      decider: deciderOf(decision, kind),
      remaining: decision.remaining,
      capacities: decision.limits.map(({ capacity }) => capacity),
    })
  }

  async run(request, route) {
    const { visit } = this.#byRequest.get(request)
    visit.runs++
    visit.ranAt = now()
    this.open++
    try {
      return await route(request)
    } finally {
      visit.answeredAt = now()
      this.open--
    }
  }

  /** Hands over the visits so far, and forgets them. */
  take() {
    return this.#visits.splice(0)
  }

  #touch(request) {
    const { visit, stalledBefore } = this.#byRequest.get(request)
    visit.stalledMs = this.#stalled() - stalledBefore
    return visit
  }

  /** The total time for which this process could not run, as on a busy machine. It is no fault of the store's. */
  #stalled() {
    return this.#stalledMs + Math.max(0, now() - this.#lastPulse - 2 * PULSE_MS)
  }
}
