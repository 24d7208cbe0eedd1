// A limiter's `stats()` and metrics agree with the requests that it has had.
import { outcomeOf } from './outcomes.js'

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)

/** For one limiter of one server, over the whole run. */
export class Books {
  #seen = { allowed: 0, queued: 0, cached: 0, rejected: 0, banned: 0, left: 0 };

  /** The readings are taken with no request in flight. */
  *check(limiter, requests, { stats, metrics }, hasCache = true) {
    for (const request of requests) if (request.visit) this.#seen[outcomeOf(request)]++
    const { allowed, queued, cached, rejected, banned, left } = this.#seen
    const misses = hasCache ? queued + rejected + left : 0
    const figures = [
      ['stats().allowed', stats.allowed, allowed + queued],
      ['stats().refused', stats.refused, cached + rejected + banned],
      ['stats().banned', stats.banned, banned],
      ['stats().cached', stats.cached, cached],
      ['stats().cacheMisses', sum(Object.values(stats.cacheMisses)), misses],
      ['stats().waiting', stats.waiting, 0],
      ['stats().slotsInUse', stats.slotsInUse, 0],
      ['stats().storeDown', stats.storeDown, false],
      ['requests_total', metrics.requests, allowed + queued + cached + rejected + banned],
      ['requests_total, allowed', metrics.allowed, allowed],
      ['requests_total, queued', metrics.queued, queued],
      ['requests_total, cached', metrics.cached, cached],
      ['requests_total, rejected', metrics.rejected, rejected],
      ['requests_total, banned', metrics.banned, banned],
      ['cache_misses_total', metrics.cacheMisses, misses],
      ['queue_wait_seconds_count', metrics.waits, stats.queued],
      ['queue_depth', metrics.queueDepth, 0],
      ['slots_in_use', metrics.slotsInUse, 0],
      ['store_down', metrics.storeDown, 0],
    ]
    for (const [figure, reported, expected] of figures) {
      if (reported !== expected) yield ['A count is wrong', { limiter, figure, reported, expected }]
    }
  }
}
