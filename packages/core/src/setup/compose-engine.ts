import { BanEnforcer } from '../features/bans/ban-enforcer.js'
import { MirroredStore } from '../features/calendar/mirrored-store.js'
import { SlotManager } from '../features/concurrency/slot-manager.js'
import { QueueManager } from '../features/queue/queue-manager.js'
import { SharedQueueState } from '../features/queue/shared-state.js'
import { Engine } from '../limiter/engine.js'
import type { LimitSet } from '../limiter/limit-set.js'
import type { Reporter } from '../limiter/reporter.js'
import type { Store } from '../stores/store.js'

/** Keyed by the top-level engine. An entry is created with the first queue, and is collected with its key. */
const sharedQueueStates = new WeakMap<object, unknown>()

/**
 * Creates an engine with only the features that `limits` configure. If `parent` uses the same store, the two engines
 * may share buckets, so their waiters are ordered together.
 */
export function composeEngine<Subject>(
  limits: LimitSet<Subject>,
  store: Store,
  reporter: Reporter<Subject>,
  parent: Engine<Subject> | undefined,
): Engine<Subject> {
  const isShared = store.shared
  const bucketStore = isShared && limits.hasCalendar ? new MirroredStore(store) : store
  const bans = limits.all.some(({ ban }) => ban) ? new BanEnforcer(bucketStore, reporter) : undefined
  const slots = limits.all.some(({ rateResolver }) => rateResolver.isConcurrent)
    ? new SlotManager(bans ?? bucketStore, isShared, reporter, (names) => engine.scheduleQueueWake(names))
    : undefined
  const engine: Engine<Subject> = new Engine(limits, store, reporter, {
    bucketStore,
    bans,
    slots,
    createQueue(buckets) {
      const sharedState = sharedQueueStates.getOrInsertComputed(
        parent?.store === store ? parent : engine,
        () => new SharedQueueState(store),
      ) as SharedQueueState<Subject>
      const { observers } = engine
      return new QueueManager({ sharedState, limits, buckets, isShared, counts: reporter.counts, observers })
    },
  })
  return engine
}
