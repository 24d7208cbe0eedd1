import { Bucket } from '../../algorithms/bucket.js'
import { type BucketAccessor, decide } from '../../algorithms/decide.js'
import { UTC_ALIGNED_INTERVAL } from '../../algorithms/bucket-config.js'
import {
  isDurableKeyspace,
  type OperationKind,
  type Outage,
  type CostSpec,
  type BucketRequest,
  type StoreResult,
  createPolicyResult,
} from '../../algorithms/bucket-request.js'
import { SpillwayError } from '../../options/errors.js'
import { checkOptionNames, orDefault, readInteger } from '../../options/option-checks.js'
import { type BoardCall, type BoardReply, Boards } from '../board.js'
import { type Clock, type MicrosecondClock, createMicrosecondClock } from '../../platform/clock.js'
import { type BucketCounter, Keyspace } from './keyspace.js'
import type { BucketCursor, CursorSource, LocalStore, StoreStats } from '../store.js'
import { MemoryCursor } from './memory-cursor.js'
import { type Sweepable, Sweeper } from './sweeper.js'

export interface MemoryStoreOptions {
  /** The most buckets held. Past it, the fullest are forgotten first. Quotas and slots have as many again, and are never forgotten. Default 1,000,000. */
  maxKeys?: number | string | undefined
  /** Returns milliseconds. Monotonic by default. */
  clock?: Clock | undefined
}

export interface MemoryStore extends LocalStore {
  /** Drops every full bucket now. A timer does the same in the background. */
  sweep(): void
  /** Forgets every bucket. */
  clear(): void
  stopTimers(): void
  board(call: BoardCall): BoardReply
}

/** A memory store's buckets, for code that makes the decisions itself. */
export interface BucketTable extends MemoryStore {
  /** Microseconds since the Unix epoch. */
  readonly now: MicrosecondClock
  /** Returns a copy, without a rule if the bucket is absent. */
  read(keyspace: string, key: string): Bucket
  /** As `read`, for a look that no request asked for. It does not shield the bucket from eviction. */
  inspect(keyspace: string, key: string): Bucket
  /** A bucket without a rule is deleted. */
  write(keyspace: string, key: string, bucket: Bucket, now: number): void
}

const MAX_KEYS = 2 ** 24
/** A key is in use, and is not evicted, until this share of `maxKeys` has arrived since its last request. */
const GRACE_SHARE = 1 / 8
/** The last decision that finds room may add this many. */
const MAX_REQUESTS = 64
const SWEEP_SLICE = 4096

export function memoryStore(options: MemoryStoreOptions = {}): MemoryStore {
  checkOptionNames(options, ['maxKeys', 'clock'], 'memoryStore')
  const now = createMicrosecondClock(options.clock)
  return new InProcessStore(readMaxKeys(options.maxKeys), now, options.clock && (() => now() / 1000))
}

/** It has no way to refuse, so at its bound it forgets quotas and slots too, and then calls `onLoss`. */
export function bucketTable(maxKeys: MemoryStoreOptions['maxKeys'], onLoss?: () => void): BucketTable {
  return new InProcessStore(
    readMaxKeys(maxKeys),
    createMicrosecondClock(undefined),
    undefined,
    onLoss ?? (() => {}),
  )
}

function readMaxKeys(maxKeys: unknown): number {
  return readInteger(orDefault(maxKeys, 1_000_000), 'maxKeys', 1, MAX_KEYS)
}

class InProcessStore implements BucketTable, BucketAccessor, Sweepable {
  readonly shared = false
  private readonly keyspaces = new Map<string, Keyspace>()
  /** Most stores have one keyspace, and looking it up each time would add a tenth to a decision. */
  private latest: Keyspace | undefined = undefined
  private evictable: BucketCounter = { size: 0 }
  private durable: BucketCounter = { size: 0 }
  private fullOutage: Outage | undefined = undefined
  private evicted = 0
  private decidedAt = 0
  private readonly boards = new Boards()
  private readonly sweeper = new Sweeper(this)

  constructor(
    private readonly maxKeys: number,
    readonly now: MicrosecondClock,
    readonly epochMs: (() => number) | undefined,
    private readonly onLoss?: () => void,
  ) {}

  apply<P extends CostSpec>(
    kind: OperationKind,
    bucketRequests: readonly BucketRequest<P>[],
  ): StoreResult<P> {
    if (this.durable.size >= this.maxKeys && kind === 'take' && this.isFullFor(bucketRequests))
      return this.createFullResult(bucketRequests)
    this.decidedAt = this.now(hasUtcInterval(bucketRequests))
    return decide(kind, bucketRequests, this, this.decidedAt)
  }

  get cursorSource(): CursorSource {
    return this
  }

  createCursor(keyspace: string): BucketCursor {
    return new MemoryCursor(keyspace, this)
  }

  board(call: BoardCall): BoardReply {
    return this.boards.run(call, this.epochMs?.() ?? Date.now())
  }

  load({ keyspace, key }: BucketRequest): Bucket {
    return this.getKeyspace(keyspace).read(key)
  }

  save({ keyspace, key }: BucketRequest, bucket: Bucket): void {
    this.write(keyspace, key, bucket, this.decidedAt)
  }

  read(name: string, key: string): Bucket {
    return this.getKeyspace(name).read(key)
  }

  inspect(name: string, key: string): Bucket {
    return this.getKeyspace(name).inspect(key)
  }

  write(name: string, key: string, bucket: Bucket, now: number): void {
    const keyspace = this.getKeyspace(name)
    if (!keyspace.update(key, bucket)) this.addBucket(keyspace, key, bucket, now)
  }

  stats(): StoreStats {
    return { keys: this.evictable.size + this.durable.size, evicted: this.evicted }
  }

  sweep(): void {
    Array.from(this.sweepSlices())
  }

  clear(): void {
    for (const name of this.keyspaces.keys()) this.dropKeyspace(name)
    this.evictable = { size: 0 }
    this.durable = { size: 0 }
    this.latest = undefined
    this.stopTimers()
  }

  stopTimers(): void {
    this.sweeper.stop()
  }

  *sweepSlices(): Generator<undefined, boolean> {
    let now = this.now()
    let visited = 0
    for (const [name, keyspace] of this.keyspaces) {
      for (const steps = keyspace.sweep(() => now); steps.next().done !== true;) {
        if (++visited % SWEEP_SLICE !== 0) continue
        yield
        now = this.now()
      }
      if (this.keyspaces.get(name)?.size === 0) this.dropKeyspace(name)
      this.latest = undefined
    }
    return this.keyspaces.size > 0
  }

  private isFullFor(bucketRequests: readonly BucketRequest[]): boolean {
    const isNew = (bucketRequest: BucketRequest): boolean =>
      isDurableKeyspace(bucketRequest.keyspace) && this.load(bucketRequest).rule === undefined
    return (
      this.onLoss === undefined &&
      bucketRequests.some((bucketRequest) => !bucketRequest.costSpec.shadow && isNew(bucketRequest))
    )
  }

  private createFullResult<P extends CostSpec>(bucketRequests: readonly BucketRequest<P>[]): StoreResult<P> {
    const fix = `It holds ${this.maxKeys} quotas and slots, and refuses new ones rather than forget any. Raise maxKeys.`
    this.fullOutage ??= {
      error: new SpillwayError('SPILLWAY_STORE_UNAVAILABLE', 'store', 'memory', fix),
      ended: undefined,
    }
    return createPolicyResult('take', bucketRequests, false, this.fullOutage)
  }

  getKeyspace(name: string): Keyspace {
    return this.latest?.name === name ? this.latest : this.selectKeyspace(name)
  }

  private dropKeyspace(name: string): void {
    this.keyspaces.get(name)!.isDropped = true
    this.keyspaces.delete(name)
  }

  private selectKeyspace(name: string): Keyspace {
    this.latest = this.keyspaces.get(name)
    if (this.latest === undefined) {
      this.latest = new Keyspace(
        name,
        Math.ceil(this.maxKeys * GRACE_SHARE),
        isDurableKeyspace(name) ? this.durable : this.evictable,
      )
      this.keyspaces.set(name, this.latest)
      this.sweeper.start()
    }
    return this.latest
  }

  addBucket(keyspace: Keyspace, key: string, bucket: Bucket, now: number): void {
    if (bucket.rule === undefined) return
    const { counter } = keyspace
    if (counter.size >= this.maxKeys) {
      // A shadow limit or a late charge, which no refusal stops.
      if (
        counter === this.durable &&
        this.onLoss === undefined &&
        counter.size >= this.maxKeys + MAX_REQUESTS
      )
        return
      if (counter === this.evictable || this.onLoss !== undefined) this.evictFor(keyspace, now)
    }
    keyspace.add(key, bucket)
    this.sweeper.start()
  }

  private evictFor(keyspace: Keyspace, now: number): void {
    if (!this.findLargestKeyspace(keyspace).evict(now)) return
    this.evicted++
    if (keyspace.counter === this.durable) this.onLoss?.()
  }

  /** The flooded limit makes the room. A tenant's or a global bucket is often the fullest, and must not restart. */
  private findLargestKeyspace(amongEquals: Keyspace): Keyspace {
    let largest = amongEquals
    for (const keyspace of this.keyspaces.values())
      if (keyspace.size > largest.size && keyspace.counter === largest.counter) largest = keyspace
    return largest
  }
}

function hasUtcInterval(bucketRequests: readonly BucketRequest[]): boolean {
  for (let index = 0; index < bucketRequests.length; index++)
    if (bucketRequests[index]!.costSpec.rule.refill === UTC_ALIGNED_INTERVAL) return true
  return false
}
