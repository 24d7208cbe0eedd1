import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { createTimeoutError, TimeoutTimer } from './timeout-timer.js'

export interface Timeout {
  readonly ms: number
  /** If false, `ms` is a lower bound, and the timeout scales with the round-trip time. */
  readonly isExplicit: boolean
}

interface Watch {
  waitedMs: number
  connectingMs: number
  since: number
  readonly onTimeout: (error: Error) => void
}

const ROUND_TRIPS_PER_TIMEOUT = 4
const MAX_DEFAULT_TIMEOUT_MS = 5000
const MAX_CONNECTING_MS = 3000
const SAMPLE_WINDOW = 1_000_000
const TICKS_PER_TIMEOUT = 10
const MAX_TICK_MS = 250
/**
 * The most elapsed time that one tick counts, in ticks. Any excess is an event-loop stall. A round trip therefore gets
 * at least seven event-loop iterations: node-redis needs six to load the script and resend a late batch.
 */
const MAX_TICKS_CREDITED = 1.5

/** Applies the store's timeout to one lane's round trips, and estimates the round-trip time. */
export class Watchdog extends TimeoutTimer<Watch> {
  /**
   * Minimum round-trip time in ms over the last two 1 s windows with a sample. The minimum tracks network latency and
   * ignores stalls.
   */
  private roundTripMs = 0
  private samples = 0
  private window = { start: -Infinity, shortestMs: Infinity, previousMs: Infinity }

  constructor(
    private readonly timeout: Timeout,
    private readonly isConnecting: () => boolean,
  ) {
    super(Math.min(MAX_TICK_MS, Math.max(1, timeout.ms / TICKS_PER_TIMEOUT)), { keepsProcessAlive: true })
  }

  get timeoutMs(): number {
    const { ms, isExplicit } = this.timeout
    if (isExplicit) return ms
    return Math.min(
      MAX_DEFAULT_TIMEOUT_MS,
      Math.max(ms, Math.ceil(ROUND_TRIPS_PER_TIMEOUT * this.roundTripMs)),
    )
  }

  /**
   * The round-trip time in whole ms, capped at the sample count because an event-loop stall can inflate the first
   * samples.
   */
  get roundTripEstimateMs(): number {
    return Math.floor(Math.min(this.roundTripMs, this.samples))
  }

  recordRoundTrip(sentAt: number, receivedAt: number): void {
    if (receivedAt - this.window.start >= SAMPLE_WINDOW)
      this.window = { start: receivedAt, shortestMs: Infinity, previousMs: this.window.shortestMs }
    const { window } = this
    this.samples++
    window.shortestMs = Math.min(window.shortestMs, (receivedAt - sentAt) / 1000)
    this.roundTripMs = Math.min(window.shortestMs, window.previousMs)
  }

  startWatch(onTimeout: Watch['onTimeout']): Watch {
    const watch = { waitedMs: 0, connectingMs: 0, since: getMonotonicMicros(), onTimeout }
    this.addEntry(watch)
    return watch
  }

  protected checkEntries(): void {
    const now = getMonotonicMicros()
    const { timeoutMs } = this
    const isConnecting = this.entries.size > 0 && this.isConnecting()
    for (const watch of this.entries) {
      const ms = Math.min((now - watch.since) / 1000, this.tickMs * MAX_TICKS_CREDITED)
      watch.since = now
      // Restarts the timeout on reconnection, so that the new connection gets all of it.
      if (isConnecting && watch.connectingMs === 0) watch.waitedMs = 0
      if (isConnecting) watch.connectingMs += ms
      else watch.waitedMs += ms
      if (watch.waitedMs >= timeoutMs) this.timeOut(watch, timeoutMs)
      else if (watch.connectingMs >= MAX_CONNECTING_MS) this.timeOut(watch, MAX_CONNECTING_MS)
    }
  }

  /** Defers the timeout until after the poll phase, so that a reply that has already arrived is read first. */
  private timeOut(watch: Watch, ms: number): void {
    setImmediate(() => this.removeEntry(watch) && watch.onTimeout(createTimeoutError(ms)))
  }
}
