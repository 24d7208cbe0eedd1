const MAX_EXAMPLES = 3

/** Counts faults by their kind, and keeps the first few examples of each. */
export class Findings {
  #kinds = new Map()

  get isClean() {
    return this.#kinds.size === 0
  }

  /** A fault is `[kind, evidence]`. The kinds are a fixed set of sentences. */
  add(faults, when) {
    for (const [kind, evidence] of faults) {
      const found = this.#kinds.get(kind) ?? { count: 0, examples: [] }
      this.#kinds.set(kind, found)
      if (found.count++ < MAX_EXAMPLES) found.examples.push(`${when}: ${JSON.stringify(evidence, rounded)}`)
    }
  }

  toString() {
    return [...this.#kinds]
      .map(([kind, { count, examples }]) => [`FAILED (${count}): ${kind}`, ...examples].join('\n    '))
      .join('\n')
  }
}

const rounded = (_, value) => (typeof value === 'number' ? Math.round(value * 100) / 100 : value)
