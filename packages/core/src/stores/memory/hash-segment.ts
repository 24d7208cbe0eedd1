import { Bucket } from '../../algorithms/bucket.js'
import type { BucketConfig } from '../../algorithms/bucket-config.js'
import { copyKey, isPackedKey, packed, getKeyWordCount } from './packed-key.js'

export const NO_SLOT = -1

// A slot is 40 bytes: four integers, and then three floats.
const INTEGERS = 10
const HASH = 0
const NEXT = 1
const KEY_START = 2
const LAST_USE = 3
const FLOATS = 5
const SPENT = 2
const FADING = 3
const ANCHOR = 4

/** A chained hash table of buckets in typed arrays. Its slots are 0 to `size - 1`; a removal renumbers the last. */
export class HashSegment {
  size = 0
  /** The first slot of each chain. There are as many chains as there is room for slots. */
  private chains = new Int32Array([NO_SLOT])
  private integers = new Int32Array(INTEGERS)
  private floats = new Float64Array(this.integers.buffer)
  private rules = new Array<BucketConfig | undefined>(1).fill(undefined)
  private text = new Int32Array(0)
  private textEnd = 0
  /** Without the keys that were removed. */
  private textInUse = 0

  /** The slot of the key in `packed`, or without `comparesKey`, of any key with this hash. */
  find(hash: number, comparesKey: boolean): number {
    const { integers } = this
    let slot = this.chains[this.getChainIndex(hash)]!
    for (; slot !== NO_SLOT; slot = integers[slot * INTEGERS + NEXT]!) {
      if (integers[slot * INTEGERS + HASH] !== hash) continue
      if (!comparesKey || isPackedKey(this.text, integers[slot * INTEGERS + KEY_START]!)) break
    }
    return slot
  }

  load(slot: number, bucket: Bucket = new Bucket()): Bucket {
    const { floats } = this
    bucket.rule = this.rules[slot]
    bucket.spent = floats[slot * FLOATS + SPENT]!
    bucket.fading = floats[slot * FLOATS + FADING]!
    bucket.anchor = floats[slot * FLOATS + ANCHOR]!
    return bucket
  }

  save(slot: number, bucket: Bucket): void {
    const { floats } = this
    this.rules[slot] = bucket.rule
    floats[slot * FLOATS + SPENT] = bucket.spent
    floats[slot * FLOATS + FADING] = bucket.fading
    floats[slot * FLOATS + ANCHOR] = bucket.anchor
  }

  getLastUse(slot: number): number {
    return this.read(slot, LAST_USE)
  }

  markUse(slot: number, stamp: number): void {
    this.integers[slot * INTEGERS + LAST_USE] = stamp
  }

  /** Adds the key in `packed`, and returns its slot. */
  add(hash: number): number {
    const keySize = getKeyWordCount(packed, 0)
    if (this.size === this.chains.length) this.resize()
    if (this.textEnd + keySize > this.text.length) this.repackText(keySize)
    const slot = this.size++
    this.integers[slot * INTEGERS + HASH] = hash
    this.integers[slot * INTEGERS + KEY_START] = this.textEnd
    this.textEnd = copyKey(packed, 0, this.text, this.textEnd)
    this.textInUse += keySize
    this.link(slot)
    return slot
  }

  remove(slot: number): void {
    const last = --this.size
    this.textInUse -= getKeyWordCount(this.text, this.read(slot, KEY_START))
    this.unlink(slot)
    if (slot !== last) {
      this.unlink(last)
      this.integers.copyWithin(slot * INTEGERS, last * INTEGERS, (last + 1) * INTEGERS)
      this.rules[slot] = this.rules[last]
      this.link(slot)
    }
    this.rules[last] = undefined
  }

  /** Gives memory back once three quarters of it are unused. */
  shrink(): void {
    if (this.size * 4 + 16 < this.chains.length) this.resize()
    if (this.textInUse * 4 + 256 < this.text.length) this.repackText(0)
  }

  private read(slot: number, field: number): number {
    return this.integers[slot * INTEGERS + field]!
  }

  /** By the hash's high bits, since its low ones select the segment. */
  private getChainIndex(hash: number): number {
    return ((hash >>> 0) * this.chains.length * 2 ** -32) | 0
  }

  private link(slot: number): void {
    const chain = this.getChainIndex(this.read(slot, HASH))
    this.integers[slot * INTEGERS + NEXT] = this.chains[chain]!
    this.chains[chain] = slot
  }

  private unlink(slot: number): void {
    const chain = this.getChainIndex(this.read(slot, HASH))
    let before = this.chains[chain]!
    if (before === slot) return void (this.chains[chain] = this.read(slot, NEXT))
    while (this.read(before, NEXT) !== slot) before = this.read(before, NEXT)
    this.integers[before * INTEGERS + NEXT] = this.read(slot, NEXT)
  }

  /** Leaves an eighth free, which keeps a key under 64 bytes at every size. */
  private resize(): void {
    const { size, integers, rules } = this
    const room = size + (size >> 3) + 4
    this.chains = new Int32Array(room).fill(NO_SLOT)
    this.integers = new Int32Array(room * INTEGERS)
    this.integers.set(integers.subarray(0, size * INTEGERS))
    this.floats = new Float64Array(this.integers.buffer)
    this.rules = new Array<BucketConfig | undefined>(room).fill(undefined)
    for (let slot = 0; slot < size; slot++) {
      this.rules[slot] = rules[slot]
      this.link(slot)
    }
  }

  private repackText(needed: number): void {
    const { text } = this
    this.text = new Int32Array(this.textInUse + (this.textInUse >> 3) + needed * 4)
    this.textEnd = 0
    for (let slot = 0; slot < this.size; slot++) {
      const start = this.read(slot, KEY_START)
      this.integers[slot * INTEGERS + KEY_START] = this.textEnd
      this.textEnd = copyKey(text, start, this.text, this.textEnd)
    }
  }
}
