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
  runMiddleware,
} from '@spillway/core/adapter'
import type { Application, NextFunction, Request, Response } from 'express'
import { adapter, handlerStyle } from './adapter.js'
import { recordPosition } from './route.js'
import { getApp, limitUpgrade } from './upgrade.js'

export { type Decision, memoryStore, SpillwayError, underLoad } from '@spillway/core'
export { SkipRateLimit } from '@spillway/core/adapter'
export { cache, pass, queue, respond } from './steps.js'

declare global {
  // eslint-disable-next-line @typescript-eslint/no-namespace -- Express's types are extended through this namespace.
  namespace Express {
    interface Request {
      /** The decision of the last limiter that this request passed through. */
      rateLimit: Decision
    }
  }
}

export type RateLimitOptions = HttpLimiterOptions<Request>

export interface RateLimitMiddleware extends HttpControls<Request> {
  /** Generic, so that the handlers beside it keep the parameter types of their route. */
  <Params, Body, Query>(req: Request<Params, unknown, Body, Query>, res: Response, next: NextFunction): void
  /**
   * Limits a WebSocket upgrade, which never reaches middleware. Resolves false once it has refused and closed the socket.
   * `app` gives the proxy settings: by default, the server's.
   */
  upgrade(req: IncomingMessage, socket: Duplex, app?: Application): Promise<boolean>
}

/** Limits the requests that pass through it: by default, 100 a minute for each client address. */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  const httpLimiter = new HttpLimiter(adapter, options)
  let mountedOn: Application | undefined
  function spillway(req: object, res: Response, next: NextFunction): void {
    mountedOn ??= (req as Request).app
    if (httpLimiter.readsRoute) recordPosition(req as Request, next)
    runMiddleware(httpLimiter, req as Request, res, next)
  }
  const upgrade: RateLimitMiddleware['upgrade'] = (req, socket, app) =>
    limitUpgrade(httpLimiter, req, socket, app ?? getApp(req) ?? mountedOn)
  return Object.assign(spillway, createHttpControls(httpLimiter), { upgrade })
}

/** Limits a controller's handler method, or all the handlers of its class together. */
export function RateLimit(options: RateLimitOptions = {}): Decorator & HttpControls<Request> {
  return createRateLimitDecorator(handlerStyle, options)
}

export default rateLimit
