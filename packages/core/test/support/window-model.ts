// Stepped, fixed and sliding limits in exact integers, written from the documented rules and sharing nothing with
// the source. It has the units and the methods of ModelBucket, and finds waits by search rather than by formula.
import { TOKEN } from './model.js'

const FOR_EVER = 10n ** 32n
const atLeastZero = (value) => (value > 0n ? value : 0n)

/** The previous window's count weighs as much as the window still overlaps the last period. */
function spentIn({ start, per, count, previous }, now) {
  return count + (previous * (start + per - now) + per - 1n) / per
}

export class ModelWindow {
  #algorithm
  #window

  constructor(algorithm) {
    this.#algorithm = algorithm
  }

  /** A window keeps its gain for a refund, and for a cost that does not fit unless the new gain brings it sooner. */
  moveTo(size, now, { type, cost, fits }) {
    const before = this.#at(now)
    const after = this.#under(size, now)
    const dueIn = (window) => this.#firstTime(window, now, atLeastZero(size.capacity - cost), 1n)
    const changes = !before || (type !== 'refund' && (fits || dueIn(after) < dueIn(before)))
    this.#window = changes ? after : before
  }

  add(amount) {
    this.#window.count = atLeastZero(this.#window.count + amount)
  }

  runsAt({ tokens }) {
    return !this.#window || this.#window.tokens === tokens
  }

  read(size, cost, now) {
    const window = this.#at(now) ?? this.#under(size, now)
    const neverFits = size.capacity === 0n || cost > size.capacity
    const msUntil = (spent) => Number(this.#firstTime(window, now, spent, 1000n))
    return {
      allowed: !neverFits && spentIn(window, now) + cost <= size.capacity,
      remaining: Number(atLeastZero(size.capacity - spentIn(window, now)) / TOKEN),
      get retryAfterMs() {
        return neverFits ? Infinity : msUntil(size.capacity - cost)
      },
      get resetMs() {
        return msUntil(0n)
      },
    }
  }

  /** In steps of `micros`: how long until no more than `spent` is spent. */
  #firstTime(window, now, spent, micros) {
    const holds = (time) => spentIn(this.#rolled(window, time), time) <= spent
    let [low, high] = [0n, holds(now) ? 0n : FOR_EVER / micros]
    while (low < high) {
      const middle = (low + high) / 2n
      if (holds(now + middle * micros)) high = middle
      else low = middle + 1n
    }
    return low
  }

  /** A window runs on while anything is spent. */
  #at(now) {
    const window = this.#window && this.#rolled(this.#window, now)
    return window && spentIn(window, now) > 0n ? window : undefined
  }

  #under({ tokens, per }, now) {
    const start = this.#algorithm === 'stepped' ? now - (now % per) : now
    return { start, per, count: 0n, previous: 0n, ...this.#at(now), tokens }
  }

  #rolled(window, now) {
    const passed = (now - window.start) / window.per
    if (passed === 0n) return window
    const start = window.start + passed * window.per
    const owedAfter = (windows) => atLeastZero(window.count - windows * window.tokens)
    const count = owedAfter(passed)
    const previous = this.#algorithm === 'sliding-window' ? owedAfter(passed - 1n) - count : 0n
    return { ...window, start, count, previous }
  }
}
