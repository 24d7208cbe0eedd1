import type { Usage } from '@spillway/core'
import {
  checkFunction,
  HttpLimiter,
  type HttpControls,
  createHttpControls,
  type HttpLimiterOptions,
  rejectResponseWatchers,
  rejectRouteKey,
  requireForwardedAddress,
  withoutAddress,
} from '@spillway/core/adapter'
import { adapter, recordAddress } from './adapter.js'
import { preventPrerender } from './next.js'
import { check, type CheckResult, serve } from './serve.js'

export { type Decision, memoryStore, SpillwayError, underLoad } from '@spillway/core'
export type { CheckResult } from './serve.js'
export { cache, pass, queue, respond } from './steps.js'

export interface RateLimitOptions extends HttpLimiterOptions<Request> {
  /** The address that the request came from. It gets the handler's arguments. */
  address?: ((request: Request, ...rest: never[]) => string | null | undefined) | undefined
}

export interface RateLimiter extends HttpControls<Request> {
  /** Wraps a handler with the limit. */
  <Incoming extends Request, Rest extends unknown[], Answer>(
    handler: (request: Incoming, ...rest: Rest) => Answer,
  ): (request: Incoming, ...rest: Rest) => Promise<Awaited<Answer> | Response>
  /**
   * Charges a request without responding. Send `response` if it is set, and otherwise your own response with
   * `headers`.
   */
  check(request: Request, ...rest: unknown[]): Promise<CheckResult>
  /** How much of each limit the request's caller has used. `rest` is for `address`. */
  usage(request: Request, ...rest: unknown[]): Usage[] | Promise<Usage[]>
}

/** By default, 100 a minute for each client address, which `address` or `trustProxy` has to supply. */
export function rateLimit(options: RateLimitOptions = {}): RateLimiter {
  const httpLimiter = new HttpLimiter(adapter, withoutAddress(options))
  const { address } = options
  rejectRouteKey(httpLimiter)
  if (address === undefined) requireForwardedAddress(httpLimiter)
  const getAddress = (request: Request, rest: unknown[]): string | undefined =>
    address?.(request, ...(rest as never[])) ?? undefined

  function limit(handler: (request: Request, ...rest: unknown[]) => unknown): unknown {
    checkFunction(handler, 'handler')
    return (request: Request, ...rest: unknown[]) =>
      serve(
        httpLimiter,
        request,
        () => getAddress(request, rest),
        () => handler(request, ...rest),
      )
  }
  const controls = createHttpControls(httpLimiter)
  return Object.assign(limit, controls, {
    usage: (request: Request, ...rest: unknown[]) => {
      preventPrerender(request)
      recordAddress(request, getAddress(request, rest))
      return controls.usage(request)
    },
    async check(request: Request, ...rest: unknown[]) {
      rejectResponseWatchers(
        httpLimiter,
        'check() never sees your response. Wrap the handler instead: limit(handler).',
      )
      return check(httpLimiter, request, () => getAddress(request, rest))
    },
  }) as RateLimiter
}

export default rateLimit
