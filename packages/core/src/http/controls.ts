import { promisifyIfShared, type Controls } from '../setup/create-engine.js'
import type { Decision } from '../limiter/decision.js'
import {
  type KnownKey,
  peekKey,
  type PeekOptions,
  resetKey,
  type ResetOptions,
} from '../limiter/key-controls.js'
import { type Usage, getUsage } from '../limiter/usage.js'
import type { MaybePromise } from '../options/maybe-async.js'
import type { HttpLimiter } from './http-limiter.js'

export type { PeekOptions, ResetOptions }

export interface HttpControls<Request, Extra = unknown> extends Controls<Request> {
  /** A key's standing for a cost of 1, without charging it. A promise on a shared store. */
  peek(key: KnownKey, options?: PeekOptions & Extra): MaybePromise<Decision>
  /** Starts a key's buckets afresh. A global limit among others is reset only by name. */
  reset(key: KnownKey, options?: ResetOptions & Extra): MaybePromise<void>
  /** How much of each limit the request's caller has used. It charges nothing. */
  usage(request: Request, options?: Extra): MaybePromise<Usage[]>
  /** This limiter's decision on a request, where several are stacked. */
  decision(request: Request): Decision | undefined
}

export function createHttpControls<Request extends object, Response>(
  httpLimiter: HttpLimiter<Request, Response>,
): HttpControls<Request> {
  const { engine } = httpLimiter
  return {
    ...httpLimiter.controls,
    peek: promisifyIfShared(engine.store, (key, options = {}) => peekKey(engine, key, options)),
    reset: promisifyIfShared(engine.store, (key, options = {}) => resetKey(engine, key, options)),
    usage: promisifyIfShared(engine.store, (request) => getUsage(engine, request)),
    decision: (request) => httpLimiter.decision(request),
  }
}
