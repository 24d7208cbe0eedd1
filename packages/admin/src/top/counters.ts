import { copyString } from '@spillway/core/internal'

export interface Count {
  readonly key: string
  allowed: number
  refused: number
  /** The remaining tokens after the key's latest request. */
  remaining: number
  capacity: number
}

export interface Counter extends Count {
  /** See `Rules.recordsOf`. */
  clearedBy: object | undefined
  /** An upper bound on the key's requests before this counter was created. */
  readonly missed: number
}

const MAX_COUNTERS = 16_384
const KEPT_COUNTERS = 1024

export const countRequests = ({ allowed, refused }: Count): number => allowed + refused
export const countRefusals = ({ refused }: Count): number => refused

/**
 * Counts the busiest keys in bounded memory, as Space-Saving does, but drops the least busy many at a time. A key with
 * more than one request in 1,024 is never dropped. Counts are never too high.
 */
export class Counters {
  private byKey = new Map<string, Counter>()
  private missed = 0
  /** Each decision looks up its key twice in succession: for its rules, and to count it. */
  private latest: Counter | undefined = undefined

  getCounter(key: string): Counter {
    const { latest } = this
    return latest?.key === key ? latest : (this.latest = this.byKey.get(key) ?? this.add(key))
  }

  /** Returns the top `count` keys by requests and the top `count` by refusals. */
  listLargest(count: number): Count[] {
    const all = [...this.byKey.values()]
    return [
      ...new Set([
        ...selectGreatest(all, count, countRequests),
        ...selectGreatest(all, count, countRefusals),
      ]),
    ]
  }

  private add(given: string): Counter {
    if (this.byKey.size >= MAX_COUNTERS) this.prune()
    const key = copyString(given)
    const counter = {
      key,
      allowed: 0,
      refused: 0,
      remaining: 0,
      capacity: 0,
      missed: this.missed,
      clearedBy: undefined,
    }
    this.byKey.set(key, counter)
    return counter
  }

  private prune(): void {
    const getUpperBound = (counter: Counter): number => countRequests(counter) + counter.missed
    const kept = selectGreatest([...this.byKey.values()], KEPT_COUNTERS, getUpperBound)
    this.missed = kept.length < KEPT_COUNTERS ? 0 : Math.min(...kept.map(getUpperBound))
    this.byKey = new Map(kept.map((counter) => [counter.key, counter]))
  }
}

/**
 * The result is unsorted and omits items that score 0. Sorting plain numbers is several times as fast as sorting
 * objects.
 */
function selectGreatest<Item>(
  items: readonly Item[],
  count: number,
  getScore: (item: Item) => number,
): Item[] {
  const least = Math.max(1, new Float64Array(items.map(getScore)).sort().at(-count) ?? 0)
  const above = items.filter((item) => getScore(item) > least)
  return [...above, ...items.filter((item) => getScore(item) === least).slice(0, count - above.length)]
}
