export class Histogram {
  /** For each bound, the values above the one before it. The last holds those above every bound. */
  private readonly counts: Float64Array
  sum = 0

  constructor(private readonly bounds: readonly number[]) {
    this.counts = new Float64Array(bounds.length + 1)
  }

  add(value: number): void {
    const index = this.bounds.findIndex((bound) => value <= bound)
    this.addAt(index === -1 ? this.bounds.length : index, value)
  }

  /** For a caller that can compute the `index` of the value's bound. */
  addAt(index: number, value: number): void {
    this.counts[index]!++
    this.sum += value
  }

  /** Returns each bound in Prometheus's format, with the number of values at or below it. */
  cumulative(): [bound: string, count: number][] {
    let total = 0
    return Array.from(this.counts, (count, index) => [String(this.bounds[index] ?? '+Inf'), (total += count)])
  }
}
