import { type IncomingMessage, ServerResponse } from 'node:http'
import type { Http2ServerRequest, Http2ServerResponse } from 'node:http2'
import type { Duplex } from 'node:stream'
import type { Decision } from '@spillway/core'
import {
  HttpLimiter,
  type HttpControls,
  createHttpControls,
  type HttpLimiterOptions,
  checkUpgrade,
  isUpgrade,
  type Next,
  createNodeAdapter,
  rejectRouteKey,
  runMiddleware,
  sendFailure,
} from '@spillway/core/adapter'

export { type Decision, memoryStore, SpillwayError, underLoad } from '@spillway/core'
export { cache, pass, queue, respond } from './steps.js'

declare module 'node:http' {
  interface IncomingMessage {
    /** The decision of the last limiter that this request passed through. */
    rateLimit: Decision
  }
}

declare module 'node:http2' {
  interface Http2ServerRequest {
    /** The decision of the last limiter that this request passed through. */
    rateLimit: Decision
  }
}

export type RateLimitOptions = HttpLimiterOptions<IncomingMessage>

export interface RateLimitMiddleware extends HttpControls<IncomingMessage> {
  /** Calls `next` for a request that may go on. An error goes to a `next` that takes one, and is otherwise answered with 500. */
  (req: IncomingMessage | Http2ServerRequest, res: ServerResponse | Http2ServerResponse, next: Next): void
  /** Limits a WebSocket upgrade. Resolves false once it has refused and closed the socket. */
  upgrade(req: IncomingMessage, socket: Duplex): Promise<boolean>
}

const adapter = createNodeAdapter<IncomingMessage, ServerResponse>({
  rawRequest: (req) => req,
  rawResponse: (res) => res,
  route: () => undefined,
  routeHint: 'A bare server has no routes. Make a limiter for each, or give a key function.',
  expose: (req, decision) => (req.rateLimit = decision),
})

/** Limits the requests that pass through it: by default, 100 a minute for each client address. */
export function rateLimit(options: RateLimitOptions = {}): RateLimitMiddleware {
  const httpLimiter = new HttpLimiter(adapter, options)
  rejectRouteKey(httpLimiter)

  /** A `next` that takes no error would run the route in spite of one. */
  function run(req: IncomingMessage, res: ServerResponse, next: Next): void {
    runMiddleware(
      httpLimiter,
      req,
      res,
      next.length > 0 ? next : (error) => (error ? sendFailure(httpLimiter, res, error) : next()),
    )
  }
  function upgrade(req: IncomingMessage, socket: Duplex): Promise<boolean> {
    return checkUpgrade(req, socket, (res, proceed) => run(req, res, proceed))
  }
  function spillway(request: object, res: object, next: Next): void {
    const req = request as IncomingMessage
    // Socket.IO gives its middleware an upgrade with a response that sends nothing.
    if (!isUpgrade(req) || res instanceof ServerResponse) return run(req, res as ServerResponse, next)
    void upgrade(req, req.socket).then((mayGoOn) => mayGoOn && next())
  }
  return Object.assign(spillway, createHttpControls(httpLimiter), { upgrade })
}

export default rateLimit
