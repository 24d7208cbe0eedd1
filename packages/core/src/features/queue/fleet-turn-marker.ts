// A process that releases a slot can retake it before any other, so with a backlog it would starve the others. A
// queue that has had no slot for `STARVED_AFTER_MS` therefore sets a marker in the store, and the queues of other
// processes yield until it has been admitted.
import { createBucketConfig, FIXED_WINDOW } from '../../algorithms/bucket-config.js'
import {
  createBareCostSpec,
  type OperationKind,
  type BucketRequest,
} from '../../algorithms/bucket-request.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import type { SharedStore } from '../../stores/store.js'
import { SLOT_POLL_MS } from './sleep.js'

const STARVED_AFTER_MS = 500
const MARK_MS = 1000
const MARK = createBucketConfig({ tokens: 1, per: MARK_MS }, 1, 1, FIXED_WINDOW)

interface MarkerState {
  servedAt: number
  checkedAt: number
  markedUntil: number
  shouldYield: boolean
}

const getNowMs = (): number => getMonotonicMicros() / 1000

export class FleetTurnMarker {
  private readonly states = new WeakMap<object, MarkerState>()

  constructor(private readonly store: SharedStore) {}

  /** Whether `queue` may attempt to take the slots of `bucketRequest`. It reads the marker at most once per poll. */
  async mayTry(queue: object, bucketRequest: BucketRequest): Promise<boolean> {
    const now = getNowMs()
    const own = this.states.getOrInsert(queue, {
      servedAt: now,
      checkedAt: now,
      markedUntil: 0,
      shouldYield: false,
    })
    if (now < own.markedUntil || now - own.checkedAt < SLOT_POLL_MS / 2) return !own.shouldYield
    own.checkedAt = now
    own.shouldYield = !(await this.applyMarker('peek', bucketRequest, 1))
    if (!own.shouldYield && now - own.servedAt > STARVED_AFTER_MS) {
      own.shouldYield = !(await this.applyMarker('take', bucketRequest, 1))
      if (!own.shouldYield) own.markedUntil = getNowMs() + MARK_MS
    }
    return !own.shouldYield
  }

  recordServed(queue: object, bucketRequest: BucketRequest): void {
    const own = this.states.get(queue)
    if (own === undefined) return
    own.servedAt = getNowMs()
    if (own.servedAt < own.markedUntil) void this.applyMarker('adjust', bucketRequest, -1)
    own.markedUntil = 0
  }

  /** During an outage, the marker counts as unset. */
  private applyMarker(
    kind: OperationKind,
    { keyspace, key, shard }: BucketRequest,
    cost: number,
  ): Promise<boolean> {
    const costSpec = createBareCostSpec(MARK, cost * MARK.unit, MARK.unit, {
      unscalable: true,
      onError: 'allow',
    })
    return this.store.apply(kind, [{ keyspace: `${keyspace}/!next`, key, costSpec, shard }]).then(
      ({ allowed }) => allowed,
      () => true,
    )
  }
}
