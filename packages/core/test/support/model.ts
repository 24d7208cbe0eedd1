// A token bucket in exact integers, written from the documented rules and sharing nothing with the source.
// Amounts are millionths of a token and times are microseconds, all BigInt.

export const TOKEN = 1_000_000n

const atLeastZero = (value) => (value > 0n ? value : 0n)
const divideUp = (dividend, divisor) => (dividend + divisor - 1n) / divisor

export class ModelBucket {
  #scale
  #spent = 0n
  #rate
  #updatedAt = 0n

  /** `scale` is a common multiple of every period that the bucket will meet, so that no division rounds. */
  constructor(scale) {
    this.#scale = scale
  }

  /**
   * Refills at the rate that was in force, and puts that of `size` in force. A bucket that is not full keeps its
   * rate for a refund, and for a cost that does not fit unless the new rate brings it sooner.
   */
  moveTo(size, now, { type, cost, fits }) {
    this.#spent = this.#spentAt(now)
    this.#updatedAt = now
    const missing = this.#spent - atLeastZero(size.capacity - cost) * this.#scale
    const isSooner = () => this.#timeToRefill(missing, size) < this.#timeToRefill(missing, this.#rate)
    if (this.#spent === 0n || (type !== 'refund' && (fits || isSooner()))) this.#rate = size
  }

  /** Charges an amount, or gives a negative one back. */
  add(amount) {
    this.#spent = atLeastZero(this.#spent + amount * this.#scale)
  }

  /** Whether the rate of `size` is the one in force. A bucket that was never used takes any. */
  runsAt({ tokens, per }) {
    return !this.#rate || (this.#rate.tokens === tokens && this.#rate.per === per)
  }

  /** What the bucket answers about `cost`, were it short of a further `lost`. */
  read(size, cost, now, lost = 0n) {
    const spent = this.#spentAt(now) + lost * this.#scale
    const left = size.capacity * this.#scale - spent
    const missing = cost * this.#scale - left
    const neverFits = size.capacity === 0n || cost > size.capacity
    return {
      allowed: !neverFits && missing <= 0n,
      remaining: Number(atLeastZero(left) / this.#scale / TOKEN),
      retryAfterMs: neverFits ? Infinity : this.#msToRefill(missing, this.#rate ?? size),
      resetMs: this.#msToRefill(spent, this.#rate ?? size),
    }
  }

  #perMicrosecond({ tokens, per }) {
    return (tokens * this.#scale) / per
  }

  #spentAt(now) {
    if (!this.#rate) return 0n
    return atLeastZero(this.#spent - (now - this.#updatedAt) * this.#perMicrosecond(this.#rate))
  }

  #msToRefill(amount, size) {
    return this.#timeToRefill(amount, size, 1000n)
  }

  #timeToRefill(amount, size, micros = 1n) {
    if (amount <= 0n) return 0
    return size.tokens === 0n ? Infinity : Number(divideUp(amount, this.#perMicrosecond(size) * micros))
  }
}
