// A waiter is in the queue of the one bucket with its longest wait, so it blocks nobody at its other buckets. It may
// attempt a take only when no queue of any of its buckets has a waiter with precedence over it.
import type { BucketName, BucketRequest } from '../../algorithms/bucket-request.js'
import { BucketMap } from '../../stores/bucket-map.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { BucketQueue, hasPrecedence, type Rank } from './bucket-queue.js'
import { Schedule } from './schedule.js'
import type { Waiter, WaiterQueue } from './waiter.js'

/** The queue of each bucket. A queue exists only while it has a waiter or an attempt in progress. */
export class BucketQueueMap<Subject> {
  private readonly byBucket = new BucketMap<WaiterQueue<Subject>>()
  private readonly schedule: Schedule<Waiter<Subject>>
  private virtualTime = 0
  /**
   * Never read. Once the last `BucketQueue` is collected, V8 discards its optimized code, which costs 12 µs per
   * waiter.
   */
  lastEmptied: WaiterQueue<Subject> | undefined = undefined

  constructor(processQueue: (queue: WaiterQueue<Subject>) => void) {
    this.schedule = new Schedule(processQueue)
  }

  /** Processes the queues that are due. The other methods only mark queues as due. */
  processDueQueues(): void {
    this.schedule.run()
  }

  listWaiters(): Waiter<Subject>[] {
    return [...this.byBucket.values()].flatMap((queue) => queue.listFirstWaiters(() => true))
  }

  /** The queue of `bucketRequest`'s bucket, if its first waiter has precedence over `rank`. */
  findBlockingQueue(bucketRequest: BucketRequest, rank: Rank): WaiterQueue<Subject> | undefined {
    const queue = this.getQueue(bucketRequest)
    const first = queue?.first
    return first !== undefined && hasPrecedence(first, rank) ? queue : undefined
  }

  getQueue(bucketRequest: BucketRequest): WaiterQueue<Subject> | undefined {
    return bucketRequest.costSpec.shadow ? undefined : this.byBucket.get(bucketRequest)
  }

  /** The virtual time from which a new waiter's finish time is counted: the minimum over its buckets' queues. */
  getVirtualTime(bucketRequests: readonly BucketRequest[], priority: number): number {
    let virtualFinishTime = this.virtualTime
    for (const bucketRequest of bucketRequests)
      virtualFinishTime = Math.min(
        virtualFinishTime,
        this.getQueue(bucketRequest)?.getVirtualTime(priority) ?? virtualFinishTime,
      )
    return virtualFinishTime
  }

  recordServed(waiter: Waiter<Subject>): void {
    this.virtualTime = Math.max(this.virtualTime, waiter.virtualFinishTime)
    for (const bucketRequest of waiter.storeResult.bucketRequests)
      this.getQueue(bucketRequest)?.recordServed(waiter)
  }

  /** Moves `waiter` to the queue of `bucketRequest`'s bucket. If it is first there, the queue is due in `sleepMs`. */
  moveToQueue(waiter: Waiter<Subject>, bucketRequest: BucketRequest, sleepMs: number): void {
    let queue = this.byBucket.get(bucketRequest)
    if (queue === undefined)
      this.byBucket.set(bucketRequest, (queue = new BucketQueue(bucketRequest.keyspace, bucketRequest.key)))
    if (waiter.queue !== queue) {
      this.removeFromQueue(waiter)
      waiter.queue = queue
      waiter.demand = bucketRequest.costSpec.cost
      queue.add(waiter)
    }
    if (queue.first === waiter) this.reschedule(queue, sleepMs)
  }

  removeFromQueue(waiter: Waiter<Subject>): void {
    const { queue } = waiter
    if (queue === undefined) return
    const wasFirst = queue.first === waiter
    waiter.queue = undefined
    queue.remove(waiter)
    if (wasFirst) this.reschedule(queue, 0)
  }

  /** Lowers the virtual finish time of `waiter`. */
  lowerFinishTime(waiter: Waiter<Subject>, virtualFinishTime: number): void {
    const { queue } = waiter
    if (virtualFinishTime >= waiter.virtualFinishTime) return
    waiter.virtualFinishTime = virtualFinishTime
    queue?.reorder(waiter)
    if (queue?.first === waiter) this.reschedule(queue, 0)
  }

  /** Makes the queues of `names` due now, or by default all queues. */
  wake(names: Iterable<BucketName> = this.byBucket.values()): void {
    for (const name of names) {
      const queue = this.byBucket.get(name)
      if (queue === undefined) continue
      if (queue.state === 'trying') queue.state = 'woken'
      this.reschedule(queue, 0)
    }
  }

  /**
   * Returns the first waiters whose total demand fits in `queue.spareUnits`, and at least one. They stay in the
   * queue, which is not processed again until `endBatch`.
   */
  startBatch(queue: WaiterQueue<Subject>): Waiter<Subject>[] {
    queue.state = 'trying'
    this.schedule.update(queue)
    let budget = queue.spareUnits
    return queue.listFirstWaiters((waiter, previous) => {
      budget -= waiter.demand
      return previous === undefined || (budget >= 0 && this.mayFollow(waiter, previous))
    })
  }

  endBatch(queue: WaiterQueue<Subject>): void {
    if (queue.state === 'woken') queue.dueAt = 0
    queue.state = 'idle'
    this.update(queue)
  }

  /** A cheaper waiter could be admitted where the one before it is refused. */
  private mayFollow(waiter: Waiter<Subject>, previous: Waiter<Subject>): boolean {
    return waiter.storeResult.bucketRequests.every(
      (bucketRequest, index) =>
        bucketRequest.costSpec.cost >= (previous.storeResult.bucketRequests[index]?.costSpec.cost ?? 0) &&
        this.findBlockingQueue(bucketRequest, waiter) === undefined,
    )
  }

  private reschedule(queue: WaiterQueue<Subject>, sleepMs: number): void {
    queue.dueAt = sleepMs === 0 ? 0 : getMonotonicMicros() + sleepMs * 1000
    this.update(queue)
  }

  private update(queue: WaiterQueue<Subject>): void {
    this.schedule.update(queue)
    if (queue.state !== 'idle' || queue.first !== undefined) return
    this.byBucket.delete(queue)
    this.lastEmptied = queue
  }
}
