// What metrics need of a limiter. Unlike a listener, an observer never sees the subject.
import type { StoreObserver, StoreStats } from '../stores/store.js'
import type { Decision, LimitDecision } from './decision.js'

/** What became of a request. `queued` was admitted after a wait. */
export type RequestOutcome =
  'allowed' | 'queued' | 'shadow-refused' | 'cached' | 'degraded' | 'rejected' | 'banned'

export interface Observer extends StoreObserver {
  /** Whenever the `decision` event fires. */
  decided?(decision: Decision, outcome: RequestOutcome): void
  /** When a waiter leaves the queue, whether it is admitted, refused or cancelled. */
  waited?(ms: number): void
}

export interface ObservedLimit {
  readonly name: string
  readonly isGlobal: boolean
  scale(): number
  /** Those that this process holds. Undefined for a rate. */
  slotsInUse(): number | undefined
  /** A global limit's current status. Undefined for other limits, for rates that vary by subject, and in an outage. */
  peek(): Promise<LimitDecision | undefined>
}

/** A limiter, or one route's own limits within it. */
export interface Observed {
  readonly name: string
  /** As declared, such as `'GET /users/:id'`. */
  readonly route: string | undefined
  readonly limits: readonly ObservedLimit[]
  waiting(): number
  /** Undefined for a route that uses its limiter's store, whose observer does not hear of the store either. */
  storeStats(): StoreStats | undefined
}

export type ObserverFactory = (observed: Observed) => Observer

/** An observer that throws affects neither the request nor the other observers. */
export class ObserverList {
  /** Replaced, never changed, so an observer may stop during a call. */
  list: readonly Observer[] = []

  constructor(private readonly onFailure: (error: unknown) => void) {}

  /** Returns a function that removes it. */
  add(observer: Observer): () => void {
    this.list = [...this.list, observer]
    return () => void (this.list = this.list.filter((other) => other !== observer))
  }

  decided(decision: Decision, outcome: RequestOutcome): void {
    for (const observer of this.list) {
      try {
        observer.decided?.(decision, outcome)
      } catch (error) {
        this.onFailure(error)
      }
    }
  }

  waited(ms: number): void {
    for (const observer of this.list) this.callSafely(() => observer.waited?.(ms))
  }

  callSafely(call: () => void): void {
    try {
      call()
    } catch (error) {
      this.onFailure(error)
    }
  }
}
