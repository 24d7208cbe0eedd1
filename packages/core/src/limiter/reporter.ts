import { inspect } from 'node:util'
import type { Outage } from '../algorithms/bucket-request.js'
import { toError } from '../options/errors.js'
import { checkFunction, readChoice } from '../options/option-checks.js'
import type { StoreError } from '../stores/shared/loss-reporter.js'
import type { Decision } from './decision.js'
import { isThenable } from '../options/maybe-async.js'

export interface LimiterEvents<Subject> {
  /** After each request or `take` that was not skipped. */
  decision: [decision: Decision, subject: Subject]
  /** When this process bans a key. */
  ban: [ban: { limit: string; key: string; durationMs: number }, subject: Subject]
  /** When `scale` starts to fail, or `refundWhen` fails. */
  optionError: [error: Error, option: string]
  /** Once for each outage of a shared store, and when it has dropped writes or restored lost data. */
  storeError: [error: StoreError]
  /** When the store answers again. */
  storeRecovered: []
}

export type EventName = keyof LimiterEvents<unknown>
export type Listener<Subject, Name extends EventName> = (...args: LimiterEvents<Subject>[Name]) => unknown

export interface Counts {
  allowed: number
  refused: number
  /** Allowed, but a shadow limit would have refused. These count as `allowed` too. */
  shadowRefused: number
  skipped: number
  /** Refused because of a ban or a block. These count as `refused` too. */
  banned: number
  /** The number of waiters in the queue now. */
  waiting: number
  /** Held now, by this limiter's decisions. */
  slotsInUse: number
  /** The total number of requests that have been queued. */
  queued: number
  /** Answered by `cache()`. These count as `refused` too. */
  cached: number
  /** Handed to `respond()` or `pass()`. These count as `refused` too. */
  degraded: number
  cacheMisses: Record<CacheMiss, number>
}

export type CacheMiss = 'absent' | 'expired' | 'vary' | 'method' | 'replayRate'

export type WarningCode =
  | 'SPILLWAY_PROXY_TRUSTS_ALL'
  | 'SPILLWAY_PROXY_UNTRUSTED'
  | 'SPILLWAY_KEY_MISSING'
  | 'SPILLWAY_CACHE_HEADER'
  | 'SPILLWAY_LIMITER_PER_REQUEST'
  | 'SPILLWAY_SLOT_DROPPED'
  | 'SPILLWAY_RULE_IGNORED'
  | 'SPILLWAY_LISTENER_FAILED'
  | 'SPILLWAY_OPTION_FAILED'
  | 'SPILLWAY_CONNECTION_OPTION_FAILED'
  | 'SPILLWAY_STORE_UNAVAILABLE'

/** A limiter's counters, events and warnings. */
export class Reporter<Subject> {
  readonly counts: Counts = {
    allowed: 0,
    refused: 0,
    shadowRefused: 0,
    skipped: 0,
    banned: 0,
    waiting: 0,
    slotsInUse: 0,
    queued: 0,
    cached: 0,
    degraded: 0,
    cacheMisses: { absent: 0, expired: 0, vary: 0, method: 0, replayRate: 0 },
  }
  /** Lists are replaced, never changed, so a listener may subscribe or leave during an event. */
  private readonly listeners: { [Name in EventName]: readonly Listener<Subject, Name>[] } = {
    decision: [],
    ban: [],
    optionError: [],
    storeError: [],
    storeRecovered: [],
  }
  private readonly warned = new Set<WarningCode>()

  private readonly outages = new WeakSet<Outage>()

  on<Name extends EventName>(event: Name, listener: Listener<Subject, Name>): () => void {
    const name = readChoice(event, 'event', Object.keys(this.listeners)) as Name
    checkFunction(listener, 'listener')
    const listeners = this.listeners as Record<Name, readonly Listener<Subject, Name>[]>
    const entry: Listener<Subject, Name> = (...args) => listener(...args)
    listeners[name] = [...listeners[name], entry]
    return () => {
      listeners[name] = listeners[name].filter((other) => other !== entry)
    }
  }

  reportDecision(decision: Decision, subject: Subject): void {
    if (decision.allowed) this.counts.allowed++
    else this.counts.refused++
    if (this.listeners.decision.length > 0) this.emit('decision', decision, subject)
  }

  /** Reports each outage once. */
  reportOutage(outage: Outage): void {
    if (this.outages.has(outage)) return
    this.outages.add(outage)
    this.reportStoreError(outage.error)
    void outage.ended?.then(() => this.emit('storeRecovered'))
  }

  /** Emits `storeError`, or a process warning if the event has no listener. */
  reportStoreError(error: Error): void {
    if (this.listeners.storeError.length > 0) this.emit('storeError', error)
    else emitWarning('SPILLWAY_STORE_UNAVAILABLE', error.message)
  }

  /** For a function whose failure must not fail the request. */
  reportOptionError(option: string, error: unknown): void {
    if (this.listeners.optionError.length > 0) this.emit('optionError', toError(error), option)
    else this.warnOnce('SPILLWAY_OPTION_FAILED', `The ${option} function failed: ${inspect(error)}`)
  }

  /** A listener that throws or rejects harms neither the request nor the other listeners. */
  emit<Name extends EventName>(event: Name, ...args: LimiterEvents<Subject>[Name]): void {
    for (const listener of this.listeners[event]) {
      try {
        const result = listener(...args)
        if (isThenable(result)) result.then(undefined, this.reportListenerError)
      } catch (error) {
        this.reportListenerError(error)
      }
    }
  }

  hasWarned(code: WarningCode): boolean {
    return this.warned.has(code)
  }

  warnOnce(code: WarningCode, message: string): void {
    if (this.warned.has(code)) return
    this.warned.add(code)
    emitWarning(code, message)
  }

  readonly reportListenerError = (error: unknown): void => {
    this.warnOnce('SPILLWAY_LISTENER_FAILED', `An event listener failed: ${inspect(error)}`)
  }
}

export function emitWarning(code: WarningCode, message: string): void {
  process.emitWarning(message, { type: 'SpillwayWarning', code })
}
