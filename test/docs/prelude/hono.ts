import type { Hono } from 'hono'

export { rateLimit } from 'spillway/hono'

export declare const app: Hono
