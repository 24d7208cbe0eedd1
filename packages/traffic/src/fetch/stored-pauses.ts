import type { Limiter } from '@spillway/core'
import {
  createBareCostSpec,
  createBucketConfig,
  ENGINE,
  type Engine,
  toPlainKey,
} from '@spillway/core/internal'
import type { Waitable } from '../acquire.js'

/** The capacity of a pause bucket, about 11 days. It is constant, so that processes with different options agree on it. */
const MAX_PAUSE_MS = 1e9
const RULE = createBucketConfig({ tokens: 1000, per: 1000 }, MAX_PAUSE_MS)
/** A write conflicts only with another pause of the same host. */
const MAX_WRITE_ATTEMPTS = 5

type Store = Engine<string>['store']

/**
 * Each host's pause in a limiter's store, as a bucket that lacks one token per remaining millisecond. The store drops
 * a full bucket. No method rejects: during an outage, a pause applies only to the process that received it.
 */
export class StoredPauses {
  constructor(
    private readonly store: Store,
    private readonly keyspace: string,
  ) {}

  async getRemainingMs(host: string): Promise<number> {
    return (await this.apply('peek', host, 0, 0))?.resetMs ?? 0
  }

  /** Makes the pause of `host` last at least `durationMs` from now. Concurrent pauses overlap instead of adding up. */
  async extend(host: string, durationMs: number): Promise<void> {
    const targetMs = Math.min(Math.ceil(durationMs), MAX_PAUSE_MS)
    let remainingMs = 0
    for (let attempt = 0; attempt < MAX_WRITE_ATTEMPTS && remainingMs < targetMs; attempt++) {
      // A compare-and-set: it is refused if the stored pause is longer than `remainingMs`.
      const result = await this.apply('take', host, targetMs - remainingMs, MAX_PAUSE_MS - remainingMs)
      if (result === undefined || result.allowed) return
      remainingMs = result.resetMs
    }
  }

  private async apply(
    kind: 'peek' | 'take',
    host: string,
    costMs: number,
    requiredMs: number,
  ): Promise<{ allowed: boolean; resetMs: number } | undefined> {
    const key = toPlainKey(host)
    // Under 'deny', an outage leaves no pending write that would restart the pause later.
    const costSpec = createBareCostSpec(RULE, costMs * RULE.unit, requiredMs * RULE.unit, {
      unscalable: true,
      onError: 'deny',
    })
    try {
      return (await this.store.apply(kind, [{ keyspace: this.keyspace, key, costSpec, shard: key }]))
        .results[0]
    } catch {
      return undefined
    }
  }
}

/** Returns undefined for a `limiter` that only implements `wait`. */
export function createStoredPauses(limiter: Waitable): StoredPauses | undefined {
  let engine: Engine<string> | undefined
  const stopObserving = (limiter as Partial<Limiter>).observe?.((observed) => {
    engine = (observed as { [ENGINE]?: Engine<string> })[ENGINE]
    return {}
  })
  stopObserving?.()
  if (engine === undefined) return undefined
  const [limiterName] = engine.limits.all[0]!.identity.keyspace.split('/')
  return new StoredPauses(engine.store, `${limiterName}/!pause`)
}
