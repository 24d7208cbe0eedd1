import { createLimiter } from '@spillway/core'
import { rateLimit } from '@spillway/express'
import { redisStore } from '@spillway/redis'
import { createClient } from 'redis'
import { describe, expect, it } from 'vitest'

/** Runs `setUp` without `owner[method]`, and restores the method before the test runner needs it. */
function runWithoutMethod(owner, method, setUp) {
  const descriptor = Object.getOwnPropertyDescriptor(owner, method)
  Reflect.deleteProperty(owner, method)
  try {
    setUp()
  } finally {
    Object.defineProperty(owner, method, descriptor)
  }
}

describe.each([
  ['createLimiter', () => createLimiter()],
  ['rateLimit', () => rateLimit()],
  ['redisStore', () => redisStore({ client: createClient() })],
])('%s', (_name, setUp) => {
  it.each([
    ['Map.prototype.getOrInsert', Map.prototype],
    ['WeakMap.prototype.getOrInsertComputed', WeakMap.prototype],
    ['Promise.try', Promise],
  ])('throws at set-up on a runtime without %s', (option, owner) => {
    expect(() => runWithoutMethod(owner, option.split('.').at(-1), setUp)).toThrow(
      expect.objectContaining({
        code: 'SPILLWAY_UNSUPPORTED_RUNTIME',
        option,
        message: expect.stringContaining('Node 26'),
      }),
    )
  })
})
