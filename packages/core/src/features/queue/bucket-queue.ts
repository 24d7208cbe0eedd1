import type { BucketName } from '../../algorithms/bucket-request.js'
import { Heap, type HeapItem } from './heap.js'

export interface Rank {
  readonly priority: number
  /** See flows.ts. */
  readonly virtualFinishTime: number
  readonly arrival: number
}

/** The total order of waiters, within a queue and between queues whose waiters need the same bucket. */
export function hasPrecedence(a: Rank, b: Rank): boolean {
  if (a.priority !== b.priority) return a.priority > b.priority
  return a.virtualFinishTime === b.virtualFinishTime
    ? a.arrival < b.arrival
    : a.virtualFinishTime < b.virtualFinishTime
}

/** The fields of a waiter that a queue uses. */
export interface QueueEntry extends Rank, HeapItem {
  virtualFinishTime: number
  /** The units that it requires from its queue's bucket. */
  demand: number
  readonly flow: { readonly weight: number }
  /** Its cost divided by its weight, which was added to its flow's virtual finish time. */
  readonly weightedCost: number
}

/** The waiters of one priority in a queue. */
interface Tier {
  demand: number
  size: number
  /** The virtual finish time of the last admitted waiter. */
  virtualFinishTime: number
  readonly byFlow: Map<QueueEntry['flow'], { demand: number; size: number }>
}

/** With more flows than this, a prediction assumes that all have the same demand. */
const MAX_FLOWS_COUNTED = 16

/** The waiters that one bucket blocks, in order of precedence. */
export class BucketQueue<Waiter extends QueueEntry> implements BucketName, HeapItem {
  heapIndex = -1
  /** When to try the first waiter again, in monotonic microseconds. 0 for now. */
  dueAt = 0
  /** `woken` is `trying`, but the bucket or its limit has changed since, so the store results may be stale. */
  state: 'idle' | 'trying' | 'woken' = 'idle'
  /** The units that the bucket had left after the latest batch of attempts. */
  spareUnits = 0
  private readonly waiters = new Heap<Waiter>(hasPrecedence)
  private readonly tiers = new Map<number, Tier>()

  constructor(
    readonly keyspace: string,
    readonly key: string,
  ) {}

  get first(): Waiter | undefined {
    return this.waiters.first
  }

  /** Returns the longest prefix of the queue for which `accepts` is true, without removing it. */
  listFirstWaiters(accepts: (waiter: Waiter, previous: Waiter | undefined) => boolean): Waiter[] {
    const prefix: Waiter[] = []
    for (let next = this.first; next !== undefined && accepts(next, prefix.at(-1)); next = this.first) {
      this.waiters.remove(next)
      prefix.push(next)
    }
    for (const waiter of prefix) this.waiters.add(waiter)
    return prefix
  }

  /** The total demand, in units, of the waiters with `priority` or higher. */
  getDemandAhead(priority: number): number {
    let queuedUnits = 0
    for (const [other, { demand }] of this.tiers) if (other >= priority) queuedUnits += demand
    return queuedUnits
  }

  /** The part of `getDemandAhead` that fair queuing would order after a new waiter of `flow` with `cost`. */
  getDemandOvertaken(priority: number, flow: QueueEntry['flow'], cost: number): number {
    const tier = this.tiers.get(priority)
    if (tier === undefined) return 0
    const own = tier.byFlow.get(flow)?.demand ?? 0
    const rounds = (own + cost) / flow.weight
    if (tier.byFlow.size > MAX_FLOWS_COUNTED)
      return Math.max(0, tier.demand - own - rounds * tier.byFlow.size)
    let overtakenUnits = 0
    for (const [other, { demand }] of tier.byFlow)
      if (other !== flow) overtakenUnits += Math.max(0, demand - rounds * other.weight)
    return overtakenUnits
  }

  getVirtualTime(priority: number): number | undefined {
    return this.tiers.get(priority)?.virtualFinishTime
  }

  recordServed({ priority, virtualFinishTime }: Rank): void {
    const tier = this.tiers.get(priority)
    if (tier !== undefined && tier.virtualFinishTime < virtualFinishTime)
      tier.virtualFinishTime = virtualFinishTime
  }

  add(waiter: Waiter): void {
    const { priority, virtualFinishTime, weightedCost, flow, demand } = waiter
    this.waiters.add(waiter)
    let tier = this.tiers.get(priority)
    if (tier === undefined)
      this.tiers.set(
        priority,
        (tier = {
          demand: 0,
          size: 0,
          virtualFinishTime: virtualFinishTime - weightedCost,
          byFlow: new Map(),
        }),
      )
    for (const total of [tier, tier.byFlow.getOrInsert(flow, { demand: 0, size: 0 })]) {
      total.demand += demand
      total.size++
    }
  }

  reorder(waiter: Waiter): void {
    this.waiters.update(waiter)
  }

  remove(waiter: Waiter): void {
    const { priority, flow, demand } = waiter
    this.waiters.remove(waiter)
    const tier = this.tiers.get(priority)!
    const own = tier.byFlow.get(flow)!
    tier.demand = Math.max(0, tier.demand - demand)
    own.demand -= demand
    if (--own.size === 0) tier.byFlow.delete(flow)
    if (--tier.size === 0) this.tiers.delete(priority)
  }
}
