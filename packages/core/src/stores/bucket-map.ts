import { type BucketName, isDurableKeyspace } from '../algorithms/bucket-request.js'

/** A map by bucket. It is nested because joining keyspace and key would cost more than the lookup. */
export class BucketMap<Value> {
  size = 0
  private readonly keyspaces = new Map<string, Map<string, Value>>()

  get({ keyspace, key }: BucketName): Value | undefined {
    return this.keyspaces.get(keyspace)?.get(key)
  }

  set({ keyspace, key }: BucketName, value: Value): void {
    let keys = this.keyspaces.get(keyspace)
    if (keys === undefined) this.keyspaces.set(keyspace, (keys = new Map<string, Value>()))
    const before = keys.size
    this.size += keys.set(key, value).size - before
  }

  delete({ keyspace, key }: BucketName): void {
    const keys = this.keyspaces.get(keyspace)
    if (keys?.delete(key)) this.size--
    // These come and go with their periods.
    if (keys?.size === 0 && isDurableKeyspace(keyspace)) this.keyspaces.delete(keyspace)
  }

  /** Survives changes between steps. */
  *values(): Generator<Value, undefined> {
    for (const keys of this.keyspaces.values()) yield* keys.values()
  }
}
