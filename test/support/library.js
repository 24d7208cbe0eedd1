// The part of Spillway that a process with a shared store uses.
export { createLimiter } from '@spillway/core'
export { postgresStore } from '@spillway/postgres'
export { redisStore } from '@spillway/redis'
