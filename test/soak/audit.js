// Runs every check on each round, and keeps only totals and one sample of each server's resources.
import { checkCallers } from './checks/callers.js'
import { Ceilings } from './checks/ceiling.js'
import { Books } from './checks/counts.js'
import { Coverage } from './checks/coverage.js'
import { checkOutageBounds } from './checks/outage-bounds.js'
import { checkOutcomes, joinVisits } from './checks/outcomes.js'
import { checkQuotas } from './checks/quotas.js'
import { checkResources, trendOf } from './checks/resources.js'
import { checkRules } from './checks/rules.js'
import { checkSlotCap, StoredSlots } from './checks/slots.js'
import { FRAMEWORKS, LIMITERS, nameOf } from './settings.js'

export class Audit {
  slots = new StoredSlots()
  #requests = 0
  #ceilings = new Ceilings()
  #coverage = new Coverage()
  #books = {}
  #samples = Object.fromEntries(FRAMEWORKS.map((framework) => [framework, []]));

  /** `servers` holds a `{ framework, visits, counts, resources }` for each. */
  *round({ requests, servers, outage, rules, endedAt }) {
    this.#requests += requests.length
    for (const { framework, visits, counts, resources } of servers) {
      const own = requests.filter((request) => request.framework === framework)
      yield* joinVisits(own, visits)
      for (const [limiter, { kind }] of Object.entries(LIMITERS)) {
        const name = `${framework} ${nameOf(outage.store, limiter)}`
        const limited = own.filter((request) => request.limiter === limiter)
        yield* (this.#books[name] ??= new Books()).check(name, limited, counts[limiter], kind === 'rate')
      }
      this.#samples[framework].push(resources)
    }
    yield* checkOutcomes(requests)
    yield* checkCallers(requests)
    yield* checkOutageBounds(requests, outage)
    yield* this.#ceilings.check(requests, outage, endedAt)
    yield* checkQuotas(requests, outage)
    yield* checkSlotCap(requests)
    yield* checkRules(requests, rules, outage)
    this.slots.add(requests, outage)
    this.#coverage.add(requests, outage)
  }

  *end() {
    for (const framework of FRAMEWORKS) yield* checkResources(framework, this.#samples[framework])
    yield* this.#coverage.check(this.#ceilings)
  }

  print() {
    const trend = (figure, spell = String) =>
      Object.fromEntries(
        FRAMEWORKS.map((framework) => {
          const { early = NaN, late = NaN } = trendOf(this.#samples[framework], figure)
          return [framework, `${spell(early)} → ${spell(late)}`]
        }),
      )
    console.table({
      ...this.#coverage.counts,
      'memory, MiB': trend('bytes', (bytes) => (bytes / 2 ** 20).toFixed(1)),
      handles: trend('handles'),
      'file descriptors': trend('descriptors'),
    })
    const percent = (owner) => `${(this.#ceilings[owner].closest * 100).toFixed(1)}%`
    console.log(
      `Of ${this.#requests} requests, the fullest span used ${percent('store')} of the capacity on a store, and ${percent('process')} of a process's share.`,
    )
  }
}
