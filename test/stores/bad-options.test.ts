import { createLimiter } from '@spillway/core'
import { redisStore } from '@spillway/redis'
import { Redis as Upstash } from '@upstash/redis'
import { createClient } from 'redis'
import * as redis4 from 'redis4'
import { describe, expect, it } from 'vitest'

/** Never connected: options are checked without a server. */
const client = createClient()
const failure = (text) =>
  expect.objectContaining({
    code: expect.stringMatching(/^SPILLWAY_/),
    message: expect.stringContaining(text),
  })

describe('redisStore', () => {
  it.each([
    ['client', undefined],
    ['client', null],
    ['client', {}],
    ['client', Promise.resolve(client)],
    ['prefix', 5],
    ['prefix', 'a{}:'],
    ['timeout', 0],
    ['timeout', '2min'],
    ['timeout', 'soon'],
    ['onError', 'ignore'],
    ['localShare', 0],
    ['localShare', 2],
    ['localShare', NaN],
    ['keyPrefix', 'app:'],
  ])('refuses %s: %o', (option, value) => {
    expect(() => redisStore({ client, [option]: value })).toThrow(failure(option))
  })

  it.each([
    ['node-redis 4', () => redis4.createClient()],
    ['a cluster of node-redis 4', () => redis4.createCluster({ rootNodes: [] })],
    ["node-redis's legacy view", () => client.legacy()],
    ['@upstash/redis', () => new Upstash({ url: 'http://127.0.0.1', token: 'hunter2' })],
  ])('refuses %s, and names the clients that work', (_, create) => {
    const setUp = () => redisStore({ client: create() })
    expect(setUp).toThrow(failure('ioredis 5 or 6, node-redis 5 or 6, or iovalkey'))
    expect(setUp).not.toThrow(/hunter2/)
  })

  it('refuses to go without options', () => {
    expect(() => redisStore()).toThrow(failure('redisStore'))
  })

  it('says where the client goes when it is given in place of the options', () => {
    expect(() => redisStore(client)).toThrow(failure('{ client }'))
  })

  it('does not repeat a URL, which may hold a password', () => {
    const create = () => redisStore({ client: 'redis://:hunter2@127.0.0.1' })
    expect(create).toThrow(failure('client'))
    expect(create).not.toThrow(/hunter2/)
  })

  it('takes numbers as the environment holds them', () => {
    expect(redisStore({ client, timeout: '100', localShare: '0.25' }).shared).toBe(true)
  })
})

describe('a limiter on Redis', () => {
  it.each([
    ['name', {}],
    ['clock', { name: 'api', clock: Date.now }],
    ['shardBy', { name: 'api', limits: [{ name: 'user' }], shardBy: 'tenant' }],
  ])('checks its %s', (option, options) => {
    expect(() => createLimiter({ store: redisStore({ client }), ...options })).toThrow(failure(option))
  })
})
