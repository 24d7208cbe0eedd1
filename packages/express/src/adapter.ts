import {
  type Adapter,
  type HandlerStyle,
  createNodeAdapter,
  createPermissiveTrustProbe,
  runHandler,
  runMiddleware,
} from '@spillway/core/adapter'
import type { NextFunction, Request, Response } from 'express'
import { followHandlerPromises } from './handler-promises.js'
import { getRoute } from './route.js'

export const adapter: Adapter<Request, Response> = createNodeAdapter<Request, Response>({
  rawRequest: (req) => req,
  rawResponse: (res) => res,
  url: (req) => req.originalUrl,
  address: (req) => req.ip,
  trustsEveryHop: createPermissiveTrustProbe((req) => req.app.get('trust proxy fn') as object),
  followHandler: followHandlerPromises,
  route: getRoute,
  routeHint: "Mount the limiter on the route, as in app.get('/users/:id', limiter, handler).",
  expose: (req, decision) => (req.rateLimit = decision),
})

export const handlerStyle: HandlerStyle<Request, Response> = {
  adapter,
  requestIn: ([req, res]) =>
    res !== undefined && (req as Partial<Request> | null | undefined)?.res === res
      ? (req as Request)
      : undefined,
  intercept(httpLimiter, args, proceed) {
    const [req, res, given] = args as [Request, Response, unknown]
    const next = (typeof given === 'function' ? given : req.next) as NextFunction
    runMiddleware(httpLimiter, req, res, (error?: unknown) =>
      error ? next(error) : runHandler(proceed).catch(next),
    )
  },
}
