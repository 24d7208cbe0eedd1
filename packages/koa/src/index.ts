import type { IncomingMessage } from 'node:http'
import type { Duplex } from 'node:stream'
import type { Decision } from '@spillway/core'
import {
  type Decorator,
  HttpLimiter,
  type HttpControls,
  createHttpControls,
  type HttpLimiterOptions,
  createRateLimitDecorator,
} from '@spillway/core/adapter'
import type Koa from 'koa'
import type { Context, Next, ParameterizedContext } from 'koa'
import { adapter, handlerStyle, runLimiter } from './adapter.js'
import { limitUpgrade } from './upgrade.js'

export { type Decision, memoryStore, SpillwayError, underLoad } from '@spillway/core'
export { SkipRateLimit } from '@spillway/core/adapter'
export { cache, pass, queue, respond } from './steps.js'

declare module 'koa' {
  interface DefaultState {
    /** The decision of the last limiter that this request passed through. */
    rateLimit: Decision
  }
}

export type RateLimitOptions = HttpLimiterOptions<Context>

export interface RateLimitMiddleware extends HttpControls<Context> {
  (ctx: ParameterizedContext<unknown, unknown>, next: Next): Promise<unknown>
  /**
   * Limits a WebSocket upgrade, which never reaches middleware. Resolves false once it has refused and closed the socket.
   * `app` gives the proxy settings: by default, the one that has run this middleware.
   */
  upgrade(req: IncomingMessage, socket: Duplex, app?: Pick<Koa, 'proxy'>): Promise<boolean>
}

/** Limits the requests that pass through it: by default, 100 a minute for each client address. */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  const httpLimiter = new HttpLimiter(adapter, options)
  let mountedOn: object | undefined
  function spillway(ctx: object, next: Next): Promise<unknown> {
    mountedOn ??= (ctx as Context).app
    return runLimiter(httpLimiter, ctx as Context, next)
  }
  const upgrade: RateLimitMiddleware['upgrade'] = (req, socket, app) =>
    limitUpgrade(httpLimiter, req, socket, app ?? mountedOn)
  return Object.assign(spillway, createHttpControls(httpLimiter), { upgrade })
}

/** Limits a controller's handler method, or all the handlers of its class together. */
export function RateLimit(options: RateLimitOptions = {}): Decorator & HttpControls<Context> {
  return createRateLimitDecorator(handlerStyle, options)
}

export default rateLimit
