import { createLimiter, type Decision, memoryStore, type WaitOptions } from '@spillway/core'
import { LRUCache } from 'lru-cache'
import { acquire } from '../acquire.js'
import type { Quota } from './server-fields.js'

const MAX_HOSTS = 10_000
/** How long the latest quota that a server reported remains valid. */
const QUOTA_LIFE_MS = 300_000
/** The smallest cost that still waits in the queue. */
const NO_SPACING = 0.000_001

interface Allowance {
  available: number
  readonly spacingMs: number
}

/** Delays requests as each host specifies, using a leaky bucket in which one token is one millisecond. */
export class HostPauses {
  private readonly limiter = createLimiter({
    algorithm: 'leaky-bucket',
    rate: '1000/s',
    store: memoryStore({ maxKeys: MAX_HOSTS }),
  })
  private readonly allowances = new LRUCache<string, Allowance>({ max: MAX_HOSTS, ttl: QUOTA_LIFE_MS })
  private readonly pausedUntil = new LRUCache<string, number>({ max: MAX_HOSTS })

  constructor(private readonly maxPauseMs: number) {}

  /**
   * Waits until a request may be sent. Requests burst while the server has tokens, and are spaced from its last token
   * on.
   */
  async turn(host: string, options: WaitOptions<string>): Promise<Turn> {
    const allowance = this.allowances.get(host)
    const spacingMs = allowance !== undefined && --allowance.available < 1 ? allowance.spacingMs : 0
    const cost = Math.max(spacingMs, NO_SPACING)
    return { host, cost, decision: await acquire(this.limiter, host, { ...options, cost }) }
  }

  isPaused(host: string): boolean {
    return (this.pausedUntil.get(host) ?? 0) > performance.now()
  }

  updateFromResponse(host: string, { available, spacingMs }: Quota): void {
    spacingMs ??= this.allowances.get(host)?.spacingMs ?? 0
    this.allowances.set(host, { available, spacingMs: Math.min(spacingMs, this.maxPauseMs) })
  }

  forget(host: string): void {
    this.allowances.delete(host)
  }

  /** Pauses requests to `host` for `ms` from now. Pauses overlap: they do not accumulate. */
  pause({ host, cost, decision }: Turn, ms: number): void {
    const cappedMs = Math.min(ms, this.maxPauseMs)
    const missingMs = cappedMs - this.limiter.peek(host, 0).resetMs
    this.pausedUntil.set(host, Math.max(this.pausedUntil.get(host) ?? 0, performance.now() + cappedMs))
    if (missingMs > 0) void decision.settle(cost + missingMs)
  }

  async close(): Promise<void> {
    await this.limiter.close()
  }
}

export interface Turn {
  readonly host: string
  readonly cost: number
  readonly decision: Decision
}
