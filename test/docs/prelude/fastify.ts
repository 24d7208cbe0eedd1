import type { FastifyInstance, onRequestAsyncHookHandler, RouteHandlerMethod } from 'fastify'
import type { User } from './common.js'

export { cache, pass, queue, rateLimit, respond } from 'spillway/fastify'

declare module 'fastify' {
  interface FastifyRequest {
    user: User
  }
}

export declare const app: FastifyInstance
export declare const authenticate: onRequestAsyncHookHandler
export declare const login: RouteHandlerMethod
export declare const health: RouteHandlerMethod
export declare const report: RouteHandlerMethod
