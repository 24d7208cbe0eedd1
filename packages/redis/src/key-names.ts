// The names of the keys in Redis. They are part of the stored format.
import { type Batch, type BucketName, invalidOption, type Operation } from '@spillway/core/driver'

/**
 * Hash tags whose slots are evenly spaced. A script may touch only one slot, so fewer tags make larger batches,
 * and more tags spread the keys over more nodes.
 */
const TAGS = 'u0 qp dj wz d2 pv uh iy ly h9 uv q6 9s qn dt ha'.split(' ')

/** The tag of lane 0. */
export const FIRST_TAG: string = `{${TAGS[0]!}}`

/** UTF-8 would turn every lone surrogate into the same character. */
const NEEDS_ESCAPE = /[\\\ud800-\udfff]/
const UNSAFE = /\\|\p{Surrogate}/gu

export class KeyNames {
  readonly lanePrefixes: readonly string[]

  constructor(
    prefix: unknown,
    private readonly isCluster: boolean,
  ) {
    if (typeof prefix !== 'string' || prefix.includes('{}')) {
      throw invalidOption(
        'prefix',
        prefix,
        "`prefix` must be a string without an empty hash tag ('{}'), such as 'spillway:'.",
      )
    }
    // Redis uses only a key's first hash tag, so this tag precedes any text from a request.
    this.lanePrefixes = isCluster ? TAGS.map((tag) => `${prefix}{${tag}}`) : [prefix]
  }

  laneOf(operation: Operation): number {
    if (!this.isCluster) return 0
    const { shard } = operation
    if (shard !== undefined) return fnv1a(shard) % TAGS.length
    throw invalidOption(
      'shard',
      shard,
      "On a cluster, pass the key of the `shardBy` limit as `shard`, such as { shard: 'tenant-1' }.",
    )
  }

  bucket(lane: number, { keyspace, key }: BucketName): string {
    const text = NEEDS_ESCAPE.test(key)
      ? key.replace(UNSAFE, (unit) => JSON.stringify(unit).slice(1, -1))
      : key
    return `${this.lanePrefixes[lane]!}${keyspace}:${text}`
  }

  /** Each bucket's key, and then that of the receipt or the `onceId`. No keyspace starts with `!`. */
  of({ lane, buckets, onceId, receipt }: Batch): string[] {
    const keys = buckets.map((name) => this.bucket(lane, name))
    if (receipt !== undefined) keys.push(`${this.lanePrefixes[lane]!}!receipt:${receipt.id}`)
    else if (onceId !== undefined) keys.push(`${this.lanePrefixes[lane]!}!once:${onceId}`)
    return keys
  }

  board(name: string): string {
    return `${this.lanePrefixes[0]!}!board:${name}`
  }

  /** Two keys that are never written. They are in different hash slots unless the prefix has a hash tag. */
  getCrossSlotKeys(): string[] {
    return ['a', 'b'].map((name) => `${this.lanePrefixes[0]!}!slot:${name}`)
  }
}

/** FNV-1a over UTF-16 code units. The high 16 bits are XORed into the low 16, which FNV mixes poorly. */
function fnv1a(text: string): number {
  let hash = 0x811c9dc5
  for (let index = 0; index < text.length; index++)
    hash = Math.imul(hash ^ text.charCodeAt(index), 0x01000193)
  return (hash ^ (hash >>> 16)) >>> 0
}
