// What a fragment in the manual may use without declaring it.
import type { Server } from 'node:http'
import type { Writable } from 'node:stream'
import type { Redis } from 'ioredis'
import type { Pool } from 'pg'
import type { Admin } from 'spillway/admin'
import type { Limiter, SharedStore } from 'spillway/core'
import type { Driver } from 'spillway/core/driver'
import type { Color } from 'spillway/traffic'

export { createReadStream } from 'node:fs'
export { pipeline } from 'node:stream/promises'
export { Redis } from 'ioredis'
export { createClient } from 'redis'
export { createLimiter, memoryStore, underLoad } from 'spillway/core'
export { redisStore } from 'spillway/redis'
export { limitConnections, pace, threeColorMarker, throttleStream } from 'spillway/traffic'

export interface User {
  id: string
  tenant: string
  isStaff: boolean
  subscribedAt: Date
  plan: 'free' | 'pro' | 'internal'
}

interface Database {
  search(query: unknown): Promise<object[]>
}

export declare const admin: Admin
export declare const limiter: Limiter
export declare const store: SharedStore
export declare const myStore: () => SharedStore
export declare const send: Driver['run']

export declare const client: Redis
export declare const pool: Pool
export declare const server: Server
export declare const response: Writable
export declare const signal: AbortSignal
export declare const url: string
export declare const path: string
export declare const user: User
export declare const log: Record<'info' | 'warn' | 'error', (...values: unknown[]) => void> &
  ((...values: unknown[]) => void)
export declare const statsd: { increment(name: string): void }

export declare const primary: Database
export declare const replica: Database
export declare const popular: object[]
export declare const rows: object[]
export declare const query: (request: unknown) => Promise<object[]>
export declare const insertRows: (table: string, rows: object[]) => Promise<void>
export declare const subscription: AsyncIterable<string>
export declare const handle: (message: string) => Promise<void>
export declare const packet: { length: number; color: Color }
