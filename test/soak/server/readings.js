// What a server says of itself between rounds.
import { readdirSync } from 'node:fs'
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises'
import { LIMITERS, nameOf } from '../settings.js'

/** The counts of each limiter on a store, by `stats()` and by a scrape. */
export async function readCounts(store, limiters, registry) {
  const series = (await registry.getMetricsAsJSON()).flatMap(({ name, values }) =>
    values.map(({ metricName = name, labels, value }) => ({ name: metricName, labels, value })),
  )
  const countsOf = (name) =>
    countsIn(
      series.filter(({ labels }) => labels.limiter === name),
      limiters[name],
    )
  return Object.fromEntries(
    Object.keys(LIMITERS).map((limiter) => [limiter, countsOf(nameOf(store, limiter))]),
  )
}

function countsIn(series, limiter) {
  const metric = (name, outcome) =>
    series
      .filter((each) => each.name === `spillway_${name}`)
      .filter(({ labels }) => outcome === undefined || labels.outcome === outcome)
      .reduce((sum, { value }) => sum + value, 0)
  return {
    stats: limiter.stats(),
    metrics: {
      requests: metric('requests_total'),
      allowed: metric('requests_total', 'allowed'),
      queued: metric('requests_total', 'queued'),
      cached: metric('requests_total', 'cached'),
      rejected: metric('requests_total', 'rejected'),
      banned: metric('requests_total', 'banned'),
      cacheMisses: metric('cache_misses_total'),
      waits: metric('queue_wait_seconds_count'),
      queueDepth: metric('queue_depth'),
      slotsInUse: metric('slots_in_use'),
      storeDown: metric('store_down'),
    },
  }
}

/** The fewest of several looks, since the admins' polls hold timers for a round trip. */
async function countHandles() {
  let fewest = Infinity
  for (let look = 0; look < 8; look++) {
    await sleep(50)
    fewest = Math.min(fewest, process.getActiveResourcesInfo().length)
  }
  return fewest
}

export async function readResources() {
  // Buffers are freed a turn after the collection that finds them.
  globalThis.gc()
  await nextTurn()
  globalThis.gc()
  const { heapUsed, arrayBuffers } = process.memoryUsage()
  return {
    bytes: heapUsed + arrayBuffers,
    handles: await countHandles(),
    descriptors: readdirSync('/dev/fd').length,
  }
}
