// Finds a key's current period in the store, for a reset whose `anchor` or `timeZone` is missing or may be wrong.
import { withCostSpec } from '../../algorithms/bucket-request.js'
import { DAY_MS } from '../../options/duration.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import type { Store } from '../../stores/store.js'
import type { LimitRequest, LimitRequests } from '../../limiter/limit.js'
import type { CalendarUnit } from '../../limiter/limit-features.js'
import type { PeriodKeyspaces } from './period-keyspaces.js'
import { toDayNumber } from './periods.js'

/** A period's length, and how far a zone and a short month can move the date in its name from its start. In days. */
const DAY_COUNTS: Readonly<Record<CalendarUnit, { min: number; max: number; margin: number }>> = {
  day: { min: 1, max: 1, margin: 1 },
  week: { min: 7, max: 7, margin: 1 },
  month: { min: 28, max: 31, margin: 5 },
  year: { min: 365, max: 366, margin: 2 },
}
/** Covers a change to or from daylight saving time, and a store's clock that is behind. */
const LENGTH_TOLERANCE_MS = 3 * 3_600_000

interface Candidate<Subject> {
  readonly bucketRequest: LimitRequest<Subject>
  /** The date in the keyspace's name, in days since 1970-01-01. */
  readonly dayNumber: number
}

/**
 * Returns a bucket request for each of the key's buckets that is in use and not known to be of a closed period. `template` is a
 * reset bucket request, and gives the limit, key and unit. Rejects in an outage.
 */
export function findOpenBuckets<Subject>(
  store: Store,
  template: LimitRequest<Subject>,
  keyspaces: PeriodKeyspaces,
  now: number,
): MaybePromise<LimitRequests<Subject>> {
  const { size, period } = template.costSpec
  const unit = size.unit!
  const { min, max, margin } = DAY_COUNTS[unit]
  // Without `mirror`, a bucket request stands for exactly one bucket.
  const costSpec = {
    ...withCostSpec(template, { reportsUsage: true }).costSpec,
    period: { ...period!, mirror: undefined },
  }
  const createCandidate = (keyspace: string, dayNumber: number): Candidate<Subject> => ({
    bucketRequest: { ...template, keyspace, costSpec },
    dayNumber,
  })

  /** A period has closed if it was first charged too long ago, or if the next one is in use. */
  const selectOpen = (candidates: Candidate<Subject>[]): MaybePromise<Candidate<Subject>[]> => {
    if (candidates.length === 0) return []
    return andThen(
      store.apply(
        'peek',
        candidates.map(({ bucketRequest }) => bucketRequest),
      ),
      ({ results }) => {
        const recent = candidates.filter((_, index) => {
          const { usedUnits, periodStart } = results[index]!.timing!
          return usedUnits > 0 && now - periodStart! / 1000 < max * DAY_MS + LENGTH_TOLERANCE_MS
        })
        const latestDay = Math.max(...recent.map(({ dayNumber }) => dayNumber))
        return recent.filter(({ dayNumber }) => latestDay - dayNumber < min)
      },
    )
  }

  const firstDay = toDayNumber(now) - max - margin
  const days = Array.from({ length: max + 2 * margin + 1 }, (_, index) => firstDay + index)
  const localBuckets = days.map((day) => createCandidate(keyspaces.getLocal(unit, day), day))
  // Other units' UTC names are among their local ones.
  const utcBuckets =
    unit === 'day' ? days.map((day) => createCandidate(keyspaces.getUtc(unit, day), day)) : []
  return andThen(selectOpen(localBuckets), (open) => {
    const baselines = open.flatMap(({ dayNumber }) =>
      keyspaces.listBaselines(unit, dayNumber).map((keyspace) => createCandidate(keyspace, dayNumber)),
    )
    return andThen(selectOpen(baselines), (openBaselines) =>
      andThen(selectOpen(utcBuckets), (openUtc) =>
        [...open, ...openBaselines, ...openUtc].map(({ bucketRequest }) => bucketRequest),
      ),
    )
  })
}
