import type { SharedStore } from '@spillway/core'
import {
  checkOptionNames,
  checkRuntime,
  SHARED_STORE_OPTIONS,
  sharedStore,
  type SharedStoreOptions,
} from '@spillway/core/driver'
import { detectClient, type RedisClient } from './clients/detect-client.js'
import { RedisDriver } from './driver.js'

export type { RedisClient }

export interface RedisStoreOptions extends SharedStoreOptions {
  /** The application connects and closes this client. */
  client: RedisClient
  /** The prefix of every key. Default `'spillway:'`. */
  prefix?: string | undefined
}

/** Enforces one limit across all the processes that use the same Redis, prefix and limiter name. */
export function redisStore(options: RedisStoreOptions): SharedStore {
  checkRuntime()
  checkOptionNames(options, [...SHARED_STORE_OPTIONS, 'client', 'prefix'], 'redisStore')
  const { client, prefix = 'spillway:' } = options
  return sharedStore(new RedisDriver(detectClient(client), prefix), options)
}
