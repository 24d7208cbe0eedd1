import type { Express, RequestHandler } from 'express'
import type { RateLimitMiddleware } from 'spillway/express'
import type { User } from './common.js'

export { cache, pass, queue, rateLimit, respond } from 'spillway/express'

declare module 'express-serve-static-core' {
  interface Request {
    user: User
  }
}

export declare const app: Express
export declare const limit: RateLimitMiddleware
export declare const authenticate: RequestHandler
export declare const login: RequestHandler
export declare const health: RequestHandler
export declare const report: RequestHandler
export declare const handler: RequestHandler
