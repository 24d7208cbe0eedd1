import { randomUUID } from 'node:crypto'
import type { Observer } from '@spillway/core'
import type { Limit } from '@spillway/core/internal'
import type { BoardClient } from '../fleet/board-client.js'
import type { ManagedLimiter } from '../fleet/limiters.js'
import { MINUTE_MS, parseReport, type Report, REPORT_FORMAT, STEP_MS, STEPS } from './report.js'
import { TrafficCounter } from './traffic-counter.js'

/** The number of whole minutes reported before the current one. */
const MINUTES = 5
const PUBLISH_MS = 2000
/** After this long, the reports on a minute are taken to be complete. */
const SETTLED_MS = 15_000

/** Counts this process's requests, and shares them on a board for each minute. */
export class Traffic {
  private readonly process = randomUUID()
  private readonly trafficCounters = new Map<string, TrafficCounter>()
  /** The current step, counted from the epoch. */
  private step: number
  /** The offset of the store's clock by which `step` was counted. */
  private offsetMs = 0
  private hasUnpublishedCounts = false
  /** By minute, as `settled` is. Both forget a minute before `firstMinute`, and `unsent` holds only what this does. */
  private readonly own = new Map<number, Report>()
  private readonly unsent = new Set<Report>()
  /** Other processes' reports on the minutes that are complete. */
  private readonly settled = new Map<number, readonly Report[]>()
  private publishedAt = -Infinity
  private publishing: Promise<void> | undefined = undefined

  constructor(private readonly boards: BoardClient) {
    this.step = Math.floor(boards.now() / STEP_MS)
  }

  get firstMinute(): number {
    return this.minute - MINUTES
  }

  private get minute(): number {
    return Math.floor(this.step / STEPS)
  }

  getCounter({ identity }: Limit<unknown>): TrafficCounter {
    return this.trafficCounters.getOrInsertComputed(identity.keyspace, () => new TrafficCounter())
  }

  createObserver({ engine }: ManagedLimiter): Observer {
    const names = engine.limits.configuredLimits.map(({ name }) => name)
    const trafficCounters = engine.limits.configuredLimits.map((limit) => this.getCounter(limit))
    return {
      decided({ allowed, limits }) {
        for (const limit of limits)
          trafficCounters[names.length === 1 ? 0 : names.indexOf(limit.name)]!.count(limit, allowed)
      },
    }
  }

  /** Call a few times a second. An idle process sends nothing. */
  tick(): void {
    this.advanceStep()
    if (Math.abs(this.boards.now() - this.publishedAt) >= PUBLISH_MS) this.publish().catch(() => {})
  }

  getProcessReports(): Report[] {
    this.advanceStep()
    this.writeReport()
    return [...this.own.values()]
  }

  async getFleetReports(): Promise<Report[]> {
    const own = this.getProcessReports()
    const minutes = Array.from({ length: MINUTES + 1 }, (_, index) => this.firstMinute + index)
    const others = await Promise.all(minutes.map((minute) => this.read(minute)))
    return [...own, ...others.flat()]
  }

  /** Counts that fail to publish are sent by the next call. */
  publish(): Promise<void> {
    return (this.publishing ??= this.send().finally(() => (this.publishing = undefined)))
  }

  private async send(): Promise<void> {
    this.publishedAt = this.boards.now()
    this.getProcessReports()
    for (const report of [...this.unsent]) {
      const expiresAt = (report.minute + MINUTES + 2) * MINUTE_MS
      await this.boards.call(`top/${report.minute}`, {
        knownVersion: '',
        changes: [[this.process, JSON.stringify(report)]],
        expiresAt,
      })
      this.unsent.delete(report)
    }
  }

  private async read(minute: number): Promise<readonly Report[]> {
    const known = this.settled.get(minute)
    if (known !== undefined) return known
    const { now, fields = [] } = await this.boards.call(`top/${minute}`, { knownVersion: undefined })
    const reports = fields.flatMap(([process, text]) => (process === this.process ? [] : parseReport(text)))
    if (now > (minute + 1) * MINUTE_MS + SETTLED_MS) this.settled.set(minute, reports)
    return reports
  }

  private advanceStep(): void {
    const { offsetMs } = this.boards
    // The store's clock offset has just become known. No time has passed, so the counts move to the store's current
    // minute.
    if (Math.abs(offsetMs - this.offsetMs) > STEP_MS) {
      this.hasUnpublishedCounts ||= this.own.has(this.minute)
      this.unsent.delete(this.own.get(this.minute)!)
      this.own.delete(this.minute)
      this.step = Math.floor(this.boards.now() / STEP_MS)
    }
    this.offsetMs = offsetMs
    for (const trafficCounter of this.trafficCounters.values())
      this.hasUnpublishedCounts = trafficCounter.recordCount(this.step % STEPS) || this.hasUnpublishedCounts
    const step = Math.floor(this.boards.now() / STEP_MS)
    // A small backward clock adjustment must not reopen a minute whose counts were discarded.
    if (step < this.step && step > this.step - STEPS) return
    if (Math.floor(step / STEPS) !== this.minute) {
      this.writeReport()
      for (const trafficCounter of this.trafficCounters.values()) trafficCounter.startMinute()
    }
    this.step = step
    const isOutside = (minute: number): boolean => minute < this.firstMinute || minute > this.minute
    for (const minute of this.settled.keys()) if (isOutside(minute)) this.settled.delete(minute)
    for (const [minute, report] of this.own)
      if (isOutside(minute) && this.own.delete(minute)) this.unsent.delete(report)
  }

  private writeReport(): void {
    if (!this.hasUnpublishedCounts) return
    this.hasUnpublishedCounts = false
    const { process, minute } = this
    const limits = Object.fromEntries(
      this.trafficCounters.entries().map(([keyspace, trafficCounter]) => [keyspace, trafficCounter.report()]),
    )
    const report: Report = { format: REPORT_FORMAT, process, minute, at: this.boards.now(), limits }
    this.unsent.delete(this.own.get(minute)!)
    this.own.set(minute, report)
    this.unsent.add(report)
  }
}
