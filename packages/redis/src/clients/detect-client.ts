import { invalidOption } from '@spillway/core/driver'
import type { Client } from './client.js'
import { fromIoRedis, type IoRedis } from './ioredis.js'
import { fromMultiDb, fromNodeRedis, type NodeRedis } from './node-redis.js'

/** A client of ioredis, node-redis or iovalkey, for one server, a cluster or Sentinel. */
export type RedisClient =
  | {
      evalsha(sha: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>
      eval(script: string, keyCount: number, ...keysAndArguments: string[]): Promise<unknown>
    }
  | {
      evalSha(sha: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>
      eval(script: string, options: { keys: string[]; arguments: string[] }): Promise<unknown>
    }

const SUPPORTED =
  'redisStore({ client }) requires a client of ioredis 5 or 6, node-redis 5 or 6, or iovalkey.'

export function detectClient(client: unknown): Client {
  const members = Object(client) as Record<string, unknown>
  const has = (...methods: string[]): boolean => methods.every((name) => typeof members[name] === 'function')
  if (has('on', 'evalSha', 'withCommandOptions'))
    return (members._self === undefined ? fromMultiDb : fromNodeRedis)(client as NodeRedis)
  if (has('on', 'evalshaBuffer')) return fromIoRedis(client as IoRedis)

  let fix = SUPPORTED
  if (has('evalSha') || has('evalsha')) fix += ' Older versions and clients that use HTTP do not work.'
  else if ('controller' in members) fix += ' Pass the client property of what createMultiDbClient() returns.'
  else if (has('then')) fix += ' Await connect() first.'
  // A URL may hold a password.
  throw invalidOption('client', typeof client === 'string' ? '(a string)' : client, fix)
}
