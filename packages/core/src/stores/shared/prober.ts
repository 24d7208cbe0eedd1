import { randomUUID } from 'node:crypto'
import { runWithoutAsyncContext } from '../../platform/async-context.js'
import type { DriverChannel } from './driver-channel.js'

const FIRST_DELAY_MS = 25
const MAX_DELAY_MS = 500
const MAX_UNSETTLED_PROBES = 16
const MAX_TIMER_DOUBLINGS = 20

/** Probes a lane that is down, with exponential backoff. Its timer does not keep the process alive. */
export class Prober {
  private timer: NodeJS.Timeout | undefined = undefined
  private delayMs = 0
  private isRunning = false
  private attempt: Promise<void> | undefined = undefined
  /** A client may drop calls without settling them, and those of earlier outages must not slow the probes. */
  private unsettledAtStart = 0

  /** `recover` runs after an answered probe. If it rejects, probing goes on. */
  constructor(
    private readonly lane: number,
    private readonly channel: DriverChannel,
    private readonly recover: () => Promise<void>,
  ) {}

  start(): void {
    this.unsettledAtStart = this.channel.unsettledCount
    this.schedule((this.delayMs = FIRST_DELAY_MS))
  }

  /** Undoes `stop`. */
  resume(): void {
    if (!this.isRunning) runWithoutAsyncContext(() => this.schedule(0))
  }

  /** A reply has come after its timeout, so the server may be back. */
  readonly probeSoon = (): void => {
    if (this.timer !== undefined) this.schedule(FIRST_DELAY_MS)
  }

  stop(): void {
    clearTimeout(this.timer)
    this.timer = undefined
    this.isRunning = false
  }

  /** Probes now, after any attempt that is under way. Never rejects. */
  async probe(): Promise<void> {
    if (this.attempt !== undefined) await this.attempt
    if (this.isRunning) await (this.attempt ??= this.runAttempt().finally(() => (this.attempt = undefined)))
  }

  private schedule(delayMs: number): void {
    clearTimeout(this.timer)
    this.isRunning = true
    this.timer = setTimeout(() => void this.probe(), delayMs).unref()
  }

  private async runAttempt(): Promise<void> {
    clearTimeout(this.timer)
    this.timer = undefined
    try {
      await this.channel.request(
        { lane: this.lane, buckets: [], steps: [], onceId: randomUUID() },
        this.probeSoon,
      )
      await this.recover()
    } catch {
      if (this.isRunning) this.schedule(this.getNextDelayMs())
    }
  }

  /** Unsettled probes double the delay, so their count grows logarithmically with the outage's duration. */
  private getNextDelayMs(): number {
    this.delayMs = Math.min(MAX_DELAY_MS, this.delayMs * 2)
    const excess = Math.max(0, this.channel.unsettledCount - this.unsettledAtStart - MAX_UNSETTLED_PROBES)
    return this.delayMs * 2 ** Math.min(MAX_TIMER_DOUBLINGS, excess)
  }
}
