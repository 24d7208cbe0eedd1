// The bucket requests of a reset.
import { andThen, mapInOrder, type MaybePromise } from '../options/maybe-async.js'
import type { Store } from '../stores/store.js'
import type { Engine } from './engine.js'
import type { Limit, LimitRequests } from './limit.js'
import type { Cycle } from './limit-features.js'

export interface ResetTarget<Subject> {
  readonly limit: Limit<Subject>
  readonly key: string
  readonly shard: string | undefined
  /** Defined for a quota. */
  readonly cycle: Cycle | undefined
  /** Whether `cycle` has a default in place of an `anchor` or `timeZone` that the caller omitted. */
  readonly isCycleAssumed: boolean
}

/** Resets all of `targets` in one atomic step. Only a quota whose period depends on the subject is read first. */
export function resetTargets<Subject>(
  engine: Engine<Subject>,
  targets: readonly ResetTarget<Subject>[],
): MaybePromise<void> {
  const requestLists = mapInOrder(targets, (target) => {
    // Compiling the key's overrides adds their units to `calendar.units`.
    engine.limits.getRuledLimit(target.limit)?.getLimitForKey(target.key)
    return listResetRequests(engine.store, target)
  })
  return andThen(requestLists, (lists) => andThen(engine.apply('reset', lists.flat()), () => undefined))
}

function listResetRequests<Subject>(
  store: Store,
  { limit, key, shard, cycle, isCycleAssumed }: ResetTarget<Subject>,
): MaybePromise<LimitRequests<Subject>> {
  const namedRequests = limit.createResetRequests(key, shard, cycle)
  const { calendar } = limit.identity
  if (calendar === undefined || calendar.fixed) return namedRequests
  const searches = mapInOrder(namedRequests, (bucketRequest) =>
    calendar.findOpenBuckets(store, bucketRequest),
  )
  return andThen(searches, (lists) => {
    const foundRequests = lists.flat()
    // The limit needs one bucket request even where nothing is in use, to lift its ban.
    if (isCycleAssumed) return foundRequests.length > 0 ? foundRequests : namedRequests.slice(0, 1)
    const namedKeyspaces = namedRequests.flatMap(({ keyspace, costSpec }) => {
      const { mirror } = costSpec.period!
      return [keyspace, mirror?.localKeyspace, mirror?.baselineKeyspace]
    })
    return [...namedRequests, ...foundRequests.filter(({ keyspace }) => !namedKeyspaces.includes(keyspace))]
  })
}
