// Weighted fair queuing. A waiter's virtual finish time is its flow's cumulative cost divided by the flow's weight.
// Queues are ordered by that time, so a flow with a backlog has later times, and an idle flow starts at the current
// virtual time.
import type { BucketName } from '../../algorithms/bucket-request.js'
import { BucketMap } from '../../stores/bucket-map.js'
import { Heap, type HeapItem } from './heap.js'

/** The waiters of one priority that share one fair-queuing weight. A flow exists only while it has members. */
export interface Flow<Member> extends BucketName, HeapItem {
  weight: number
  /** In arrival order. Members before `oldestIndex` are done, and later ones may be. */
  members: Member[]
  oldestIndex: number
  size: number
  lastFinishTime: number
}

interface FlowMember {
  readonly state: string
}

export class FlowTable<Member extends FlowMember> {
  private readonly byName = new BucketMap<Flow<Member>>()
  private readonly byBacklog = new Heap<Flow<Member>>((a, b) => a.size / a.weight > b.size / b.weight)

  /** A new flow is stored only once `add` gives it a member. */
  getFlow(name: BucketName, weight: number): Flow<Member> {
    const { keyspace, key } = name
    const flow = this.byName.get(name) ?? {
      keyspace,
      key,
      weight,
      members: [],
      oldestIndex: 0,
      size: 0,
      lastFinishTime: 0,
      heapIndex: -1,
    }
    if (flow.weight === weight) return flow
    flow.weight = weight
    if (flow.size > 0) this.byBacklog.update(flow)
    return flow
  }

  /** `now` is the current virtual time, and `weightedCost` is the waiter's cost divided by its weight. */
  getNextFinishTime(flow: Flow<Member>, now: number, weightedCost: number): number {
    return (flow.lastFinishTime = Math.max(now, flow.lastFinishTime) + weightedCost)
  }

  add(flow: Flow<Member>, member: Member): void {
    flow.members.push(member)
    if (flow.size++ > 0) return this.byBacklog.update(flow)
    this.byName.set(flow, flow)
    this.byBacklog.add(flow)
  }

  /** Call once a member's state is `done`. If it was the oldest, returns the one that now is. */
  remove(flow: Flow<Member>, member: Member): Member | undefined {
    if (--flow.size === 0) {
      this.byName.delete(flow)
      this.byBacklog.remove(flow)
      return undefined
    }
    this.byBacklog.update(flow)
    const wasOldest = flow.members[flow.oldestIndex] === member
    while (flow.members[flow.oldestIndex]!.state === 'done') flow.oldestIndex++
    if (flow.members.length > 2 * flow.size + 16) {
      flow.members = flow.members.filter(({ state }) => state !== 'done')
      flow.oldestIndex = 0
    }
    return wasOldest ? flow.members[flow.oldestIndex] : undefined
  }

  /**
   * When `maxTotal` is reached, the waiter to reject in favor of a new member of `flow`: the newest member of the
   * flow with the largest weighted backlog, unless that would leave it smaller than `flow`.
   */
  findDisplacedWaiter(flow: Flow<Member>): Member | undefined {
    const largest = this.byBacklog.first
    if (largest === undefined || (largest.size - 1) / largest.weight < (flow.size + 1) / flow.weight)
      return undefined
    while (largest.members.at(-1)!.state === 'done') largest.members.pop()
    return largest.members.at(-1)
  }
}
