import { Bucket } from '../../algorithms/bucket.js'
import { getExpiryTime, getUsedUnitsAt } from '../../algorithms/bucket-usage.js'
import { copyString } from '../../options/memoize.js'
import { packKey } from './packed-key.js'
import { NO_SLOT, HashSegment } from './hash-segment.js'

/** A segment grows in one go, so keys past this many are spread over further segments, and each one's pause is short. */
const FIRST_SEGMENT_SIZE = 16_384
const OVERFLOW_SEGMENT_COUNT = 128
const EVICTION_SAMPLE = 16

// A bucket's retention score is the share of its capacity that it lacks, or one of these.
const EXPIRED = -1
const IN_USE = 2 ** 40

/** Counts the buckets of the keyspaces that share one bound. */
export interface BucketCounter {
  size: number
}

/** The buckets of one limit. */
export class Keyspace {
  size = 0
  /** Set once the store has removed it, so that a cursor opens its successor. */
  isDropped = false
  private readonly first = new HashSegment()
  private readonly segments = [this.first]
  /** Slots by key, while the first segment has them all. V8 keeps a string's hash, so this takes half the time. */
  private readonly slotsByKey = new Map<string, number>()
  /** The latest lookup, since a write follows its read. */
  private foundKey: string | undefined = undefined
  private foundSegment = this.first
  private foundSlot = NO_SLOT
  /** How many keys have been added, wrapping round. It is the clock by which use is stamped. */
  private insertionCount = 0
  /** The hashes of the latest keys to arrive, as a ring. */
  private readonly recentKeyHashes: number[] = []
  private oldestHashIndex = 0
  /** Where the latest sample for an eviction ended. */
  private readonly evictionCursor = { segment: 0, slot: 0 }

  /** A key is in use until `grace` new keys have arrived since it was last read. */
  constructor(
    readonly name: string,
    private readonly grace: number,
    readonly counter: BucketCounter,
  ) {}

  /** Copies the bucket into `target`, and returns that. It has no rule if the bucket is absent. */
  read(key: string, target: Bucket = new Bucket()): Bucket {
    const slot = this.find(key)
    if (slot === NO_SLOT) return ((target.rule = undefined), target)
    this.foundSegment.markUse(slot, this.insertionCount)
    return this.foundSegment.load(slot, target)
  }

  /** As `read`, but the key does not count as in use for it. */
  inspect(key: string): Bucket {
    const slot = this.find(key)
    return slot === NO_SLOT ? new Bucket() : this.foundSegment.load(slot)
  }

  /** Returns false, and does nothing, if the bucket is absent. One without a rule is removed. */
  update(key: string, bucket: Bucket): boolean {
    const slot = key === this.foundKey ? this.foundSlot : this.find(key)
    if (slot === NO_SLOT) return false
    if (bucket.rule === undefined) this.remove(this.foundSegment, slot)
    else this.foundSegment.save(slot, bucket)
    return true
  }

  add(key: string, bucket: Bucket): void {
    const isFirstFull = this.first.size === FIRST_SEGMENT_SIZE
    while (isFirstFull && this.segments.length <= OVERFLOW_SEGMENT_COUNT)
      this.segments.push(new HashSegment())
    const hash = packKey(key)
    const segment = isFirstFull ? this.getSegment(hash) : this.first
    const slot = segment.add(hash)
    segment.save(slot, bucket)
    segment.markUse(slot, this.insertionCount)
    this.insertionCount = (this.insertionCount + 1) | 0
    this.size++
    this.counter.size++
    this.foundKey = undefined
    if (this.recentKeyHashes.length < this.grace) return void this.recentKeyHashes.push(hash)
    this.recentKeyHashes[this.oldestHashIndex] = hash
    this.oldestHashIndex = (this.oldestHashIndex + 1) % this.grace
  }

  /**
   * Removes the fullest of a sample that is not in use, and returns whether it still lacked tokens. The sample has the
   * key whose grace period has just ended, so that a flood evicts its own keys. There must be a bucket.
   */
  evict(now: number): boolean {
    let slot = this.search(this.recentKeyHashes[this.oldestHashIndex]!, false)
    let segment = this.foundSegment
    let least = slot === NO_SLOT ? Infinity : this.getRetentionScore(segment, slot, now)
    for (let seen = 0; seen < EVICTION_SAMPLE && least !== EXPIRED; seen++) {
      const sampled = this.advanceCursor()
      const score = this.getRetentionScore(sampled, this.evictionCursor.slot, now)
      if (score >= least) continue
      segment = sampled
      slot = this.evictionCursor.slot
      least = score
    }
    this.remove(segment, slot)
    return least !== EXPIRED
  }

  /** Drops the expired buckets, looking at one in each step. It survives changes between steps. */
  *sweep(now: () => number): Generator<undefined, undefined> {
    for (const segment of this.segments) {
      for (let slot = segment.size - 1; slot >= 0; slot = Math.min(slot, segment.size) - 1) {
        if (this.getRetentionScore(segment, slot, now()) === EXPIRED) this.remove(segment, slot)
        yield
      }
      segment.shrink()
    }
  }

  private find(key: string): number {
    this.foundKey = key
    this.foundSegment = this.first
    const known = this.size === this.first.size ? this.slotsByKey.get(key) : undefined
    return (this.foundSlot = known ?? this.findAndCache(key))
  }

  private findAndCache(key: string): number {
    const slot = this.search(packKey(key), true)
    if (slot !== NO_SLOT && this.size === this.first.size) this.slotsByKey.set(copyString(key), slot)
    return slot
  }

  /** Sets `foundSegment`. */
  private search(hash: number, comparesKey: boolean): number {
    const slot = (this.foundSegment = this.getSegment(hash)).find(hash, comparesKey)
    if (slot !== NO_SLOT || this.foundSegment === this.first) return slot
    return (this.foundSegment = this.first).find(hash, comparesKey)
  }

  private getSegment(hash: number): HashSegment {
    return this.segments.length === 1 ? this.first : this.segments[1 + (hash & (OVERFLOW_SEGMENT_COUNT - 1))]!
  }

  private remove(segment: HashSegment, slot: number): void {
    segment.remove(slot)
    this.size--
    this.counter.size--
    this.foundKey = undefined
    if (this.slotsByKey.size > 0) this.slotsByKey.clear()
  }

  private advanceCursor(): HashSegment {
    const { evictionCursor, segments } = this
    for (
      evictionCursor.slot++;
      evictionCursor.slot >= segments[evictionCursor.segment]!.size;
      evictionCursor.slot = 0
    )
      evictionCursor.segment = (evictionCursor.segment + 1) % segments.length
    return segments[evictionCursor.segment]!
  }

  /** Among buckets in use, the one that was used last is score most. */
  private getRetentionScore(segment: HashSegment, slot: number, now: number): number {
    const bucket = segment.load(slot)
    const rule = bucket.rule!
    if (now >= getExpiryTime(bucket, rule)) return EXPIRED
    const idle = (this.insertionCount - segment.getLastUse(slot)) >>> 0
    return idle < this.grace ? IN_USE - idle : getUsedUnitsAt(bucket, rule, now) / Math.max(1, rule.capacity)
  }
}
