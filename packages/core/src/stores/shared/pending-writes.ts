import { getUsedUnitsAt } from '../../algorithms/bucket-usage.js'
import { convertUnits, SLIDING, FIXED_WINDOW } from '../../algorithms/bucket-config.js'
import {
  createBareCostSpec,
  type BucketName,
  type DurableLimit,
  getDurableName,
  type CostSpec,
  type BucketRequest,
} from '../../algorithms/bucket-request.js'
import { copyString } from '../../options/memoize.js'
import { BucketMap } from '../bucket-map.js'
import type { BucketTable } from '../memory/memory-store.js'
import { OpenBatch } from './batch.js'
import type { LossReporter } from './loss-reporter.js'
import { PendingOperation } from './operation.js'

/** The net change that one bucket on the server still lacks. */
interface PendingWrite extends BucketName {
  readonly shard: string | undefined
  /** The latest cost specification, for its rule and its limit. */
  readonly costSpec: CostSpec
  readonly units: number
  /** Microseconds on the snapshot's clock. */
  readonly updatedAt: number
}

/** What all the lanes of one store share. */
export interface LogContext {
  /** The store's local copy of the buckets, which an outage charges. */
  readonly snapshot: BucketTable
  readonly lossReporter: LossReporter
  /** The share of a limit that one process allows in an outage. */
  getShare(costSpec: CostSpec): number
  /** Entries for quotas and slots, over all lanes. */
  durableCount: number
}

const MAX_DURABLE_WRITES = 250_000
const MAX_WRITES_IN_FLIGHT = 1024

/**
 * What one lane has yet to write to its server, as one entry for each bucket. An entry for a quota or a slot is written
 * in full. An entry for a rate lapses as its bucket in the snapshot refills, which bounds their number at about twice
 * the snapshot's size.
 */
export class PendingWriteLog {
  private readonly entries = new BucketMap<PendingWrite>()
  private pruneCursor = this.entries.values()
  private openBatch: OpenBatch | undefined = undefined
  /** The batches that are queued, in flight or in doubt, with the entries that each writes. */
  private readonly batches = new Map<OpenBatch, BucketMap<PendingWrite>>()

  constructor(
    private readonly lane: number,
    private readonly context: LogContext,
    private readonly getServerTime: () => number,
    private readonly enqueue: (batch: OpenBatch) => void,
  ) {}

  get size(): number {
    return this.batches.values().reduce((sum, { size }) => sum + size, this.entries.size)
  }

  get hasUnsentEntries(): boolean {
    return this.entries.size > 0
  }

  has(name: BucketName): boolean {
    return this.entries.size > 0 && this.entries.get(name) !== undefined
  }

  /** Adds `units`, which may be negative, to the entry of the bucket request's bucket. */
  add({ keyspace, key, shard, costSpec }: BucketRequest, units: number): void {
    const { context } = this
    const earlier = this.remove({ keyspace, key })
    const total =
      units + (earlier ? Math.ceil(convertUnits(earlier.units, earlier.costSpec.rule, costSpec.rule)) : 0)
    // A late refund to a rate could exceed what has refilled since, so it only cancels an unwritten charge.
    if (costSpec.durable ? total === 0 : total <= 0) return
    const updatedAt = context.snapshot.now()
    const entry = { keyspace, key: earlier?.key ?? copyString(key), shard, costSpec, units: total, updatedAt }
    if (costSpec.durable && context.durableCount >= MAX_DURABLE_WRITES) {
      this.reportLost(entry, total, false)
      return context.lossReporter.flushSoon()
    }
    if (costSpec.durable) context.durableCount++
    this.entries.set(entry, entry)
    if (earlier === undefined) this.prune()
  }

  /** Queues the entries of `names`. */
  send(names: readonly BucketName[]): void {
    for (const name of names) {
      const entry = this.remove(name)
      const call = entry && this.createCall(entry)
      if (call === undefined) continue
      if (this.openBatch === undefined || this.openBatch.isClosed) {
        this.openBatch = new OpenBatch(this.lane, 'pending-writes')
        this.batches.set(this.openBatch, new BucketMap())
        this.enqueue(this.openBatch)
      }
      this.openBatch.add(call)
      this.batches.get(this.openBatch)!.set(entry!, entry!)
    }
  }

  /** Sends the oldest entries, few enough that decisions are not held up. Resolves when those are answered or fail. */
  async sendOldest(): Promise<void> {
    this.send(this.entries.values().take(MAX_WRITES_IN_FLIGHT).toArray())
    await Promise.all(Array.from(this.batches.keys(), ({ answered }) => answered))
  }

  /** A pool runs batches in any order, so a decision is not sent while a write to one of its buckets is unanswered. */
  blocks({ buckets }: OpenBatch): boolean {
    return this.batches.size > 0 && this.batches.values().some((all) => buckets.some((name) => all.get(name)))
  }

  /** Call once the outcome of one of its batches is known. The entries of a batch that did not run return to the log. */
  completeBatch(batch: OpenBatch, hasRun: boolean): void {
    const entries = this.batches.get(batch)!
    this.batches.delete(batch)
    if (this.openBatch === batch) this.openBatch = undefined
    if (!hasRun) for (const entry of entries.values()) this.add(entry, entry.units)
  }

  hasReporterEntries(reporter: DurableLimit['reporter']): boolean {
    return [this.entries, ...this.batches.values()].some((entries) =>
      entries.values().some(({ costSpec }) => costSpec.durable?.reporter === reporter),
    )
  }

  /** Removes and reports the entries of one limiter. `unanswered` holds its bucket requests in batches whose outcome is unknown. */
  dropReporterEntries(reporter: DurableLimit['reporter'], unanswered: readonly BucketRequest[]): void {
    const uncertain = new BucketMap<BucketRequest>()
    for (const bucketRequest of unanswered) uncertain.set(bucketRequest, bucketRequest)
    for (const [{ isSent }, entries] of this.batches) {
      for (const entry of entries.values()) {
        if (entry.costSpec.durable?.reporter !== reporter) continue
        this.reportLost(entry, entry.units, isSent)
        entries.delete(entry)
      }
    }
    for (const entry of this.entries.values()) {
      if (entry.costSpec.durable?.reporter !== reporter) continue
      this.reportLost(entry, entry.units, uncertain.get(entry) !== undefined)
      uncertain.delete(entry)
      this.remove(entry)
    }
    for (const bucketRequest of uncertain.values()) this.reportLost(bucketRequest, 0, true)
  }

  reportLost({ keyspace, key, costSpec }: BucketRequest, units: number, isUncertain: boolean): void {
    const { durable, rule, isMirror } = costSpec
    if (durable === undefined || isMirror) return
    const [period, amount] = [getDurableName(keyspace), units / rule.unit]
    this.context.lossReporter.addLostWrite(durable, { limit: durable.name, key, period, amount, isUncertain })
  }

  private remove(name: BucketName): PendingWrite | undefined {
    const entry = this.entries.get(name)
    if (entry === undefined) return undefined
    this.entries.delete(name)
    if (entry.costSpec.durable) this.context.durableCount--
    return entry
  }

  /** Undefined if the entry has lapsed. */
  private createCall(entry: PendingWrite): PendingOperation | undefined {
    const { keyspace, key, shard, costSpec, units, updatedAt } = entry
    const { rule, durable, holdsSlots, isMirror } = costSpec
    const { snapshot } = this.context
    const now = snapshot.now()
    if (durable !== undefined) {
      if (holdsSlots && now - updatedAt > rule.period) return undefined
      return new PendingOperation('adjust', [
        {
          keyspace,
          key,
          shard,
          costSpec: createBareCostSpec(rule, units, 0, { durable, holdsSlots, isMirror }),
        },
      ])
    }
    // The process's share of what has refilled meanwhile is not written.
    const bucket = snapshot.inspect(keyspace, key)
    const used = bucket.rule ? convertUnits(getUsedUnitsAt(bucket, bucket.rule, now), bucket.rule, rule) : 0
    const cost = Math.min(units, Math.ceil(used * this.context.getShare(costSpec)))
    if (cost === 0) return undefined
    // A window or ban that the server has yet to open must end when it would have here.
    const age = Math.max(0, now - bucket.anchor) % rule.period
    const hasWindow = rule.refill === FIXED_WINDOW || rule.refill === SLIDING
    const chargedIn = hasWindow ? this.getServerTime() - age : undefined
    return new PendingOperation('repay', [
      { keyspace, key, shard, costSpec: createBareCostSpec(rule, cost, 0, { chargedIn }) },
    ])
  }

  /** Checks two entries for each new one. */
  private prune(): void {
    for (let step = 0; step < 2; step++) {
      const entry = this.pruneCursor.next().value
      if (entry === undefined) this.pruneCursor = this.entries.values()
      else if (this.createCall(entry) === undefined) this.remove(entry)
    }
  }
}
