import type { Store } from '../../stores/store.js'
import { BucketQueueMap } from './bucket-queue-map.js'
import { FleetTurnMarker } from './fleet-turn-marker.js'
import { FlowTable } from './flows.js'
import type { Waiter } from './waiter.js'

/** The queues of all of an app's waiters. The engines of its routes share them, since they may share buckets. */
export class SharedQueueState<Subject> {
  readonly queues: BucketQueueMap<Subject> = new BucketQueueMap((queue) =>
    queue.first!.host.processQueue(queue),
  )
  readonly flows: FlowTable<Waiter<Subject>> = new FlowTable()
  readonly turnMarker: FleetTurnMarker | undefined
  arrivalCount = 0

  constructor(store: Store) {
    this.turnMarker = store.shared ? new FleetTurnMarker(store) : undefined
  }
}
