import type { Router } from '@koa/router'
import type Koa from 'koa'
import type { RateLimitMiddleware } from 'spillway/koa'
import type { User } from './common.js'

export { cache, pass, queue, rateLimit, respond } from 'spillway/koa'

declare module 'koa' {
  interface DefaultState {
    user: User
  }
}

export declare const app: Koa
export declare const router: Router
export declare const limit: RateLimitMiddleware
export declare const authenticate: Koa.Middleware
export declare const login: Koa.Middleware
