import { AsyncLocalStorage, createHook } from 'node:async_hooks'
import { createLimiter, underLoad } from '@spillway/core'
import { Bucket, sharedStore } from '@spillway/core/driver'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { HOUR } from './support/fixtures.js'

const storeThat = (run, options = {}) => sharedStore({ name: 'server', laneOf: () => 0, run }, options)
const answers = async ({ buckets }) => ({ now: Date.now() * 1000, buckets: buckets.map(() => new Bucket()) })
const fails = () => Promise.reject(new Error('Down.'))

it.each([
  ['the sweeper', () => ({})],
  ['a load signal', () => ({ scale: underLoad() })],
  ['a waiting line', () => ({ rate: '1/10ms', initial: 0 })],
  ['a shared store with leases', () => ({ store: storeThat(answers, { lease: true }) })],
  ['an outage', () => ({ store: storeThat(fails) })],
])("no timer of %s holds a request's context", async (_, optionsOf) => {
  const requests = new AsyncLocalStorage()
  const limiter = createLimiter({ name: 'api', ...optionsOf() })
  limiter.on('storeError', () => {})
  const contexts = []
  const hook = createHook({
    init: (_, type) => type === 'Timeout' && contexts.push(requests.getStore()),
  }).enable()
  await requests.run('request', () => limiter.wait('k').then(() => limiter.take('other')))
  hook.disable()
  await limiter.close()
  expect(new Set(contexts)).toEqual(new Set([undefined]))
})

describe('after the machine was suspended from 20:00 to 06:00', () => {
  function drainedBeforeSuspension(algorithm) {
    const wallClock = vi.spyOn(Date, 'now').mockReturnValue(Date.UTC(2027, 0, 4, 20))
    onTestFinished(() => wallClock.mockRestore())
    const limiter = createLimiter({ rate: '5/day', algorithm })
    limiter.take('k', 5)
    wallClock.mockReturnValue(Date.UTC(2027, 0, 5, 6))
    return limiter
  }

  it('a daily step has come, and the next is at midnight', () => {
    const decision = drainedBeforeSuspension('stepped').take('k')
    expect(decision).toMatchObject({ remaining: 4, resetMs: expect.closeTo(18 * HOUR, -4) })
  })

  it('other algorithms ignore the wall clock', () => {
    expect(drainedBeforeSuspension('token-bucket').take('k').allowed).toBe(false)
  })
})
