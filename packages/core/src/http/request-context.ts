import type { IssuedDecision } from '../limiter/decision.js'
import type { Engine } from '../limiter/engine.js'
import type { LimitStoreResult } from '../limiter/limit.js'
import type { MaybePromise } from '../options/maybe-async.js'
import type { Adapter, AdapterAction } from './adapter.js'
import type { AddressReader } from './client-address.js'

/** What a feature may use of its `HttpLimiter`. */
export interface LimiterHost<Request> {
  readonly adapter: Adapter<Request, unknown>
  readonly engine: Engine<Request>
  readonly addressOf: AddressReader<Request>
  readonly ipv6Subnet: number
  /** The limiter's clock, in microseconds. */
  readonly now: () => number
}

/** The state of one request in an `HttpLimiter`. */
export interface RequestContext<Request> {
  readonly host: LimiterHost<Request>
  readonly request: Request
  readonly response: unknown
  /** The latest: a wait or a ban replaces it. */
  storeResult: LimitStoreResult<Request>
}

/** The result of the `onLimit` steps. */
export type StepResult =
  | { readonly kind: 'admit' | 'reject' | 'degrade' | 'close' | 'leave' }
  | { readonly kind: 'respond'; readonly handler: (...args: unknown[]) => unknown }
  | { readonly kind: 'replay'; readonly replay: () => AdapterAction }

/** The last step of an `HttpLimiter`, which features wrap. It writes the headers, and converts a `StepResult` to an `AdapterAction`. */
export type RequestFinisher<Request> = (
  requestContext: RequestContext<Request>,
  stepResult: StepResult,
  decision: IssuedDecision<Request>,
) => MaybePromise<AdapterAction>
