import { createLimiter, memoryStore } from '@spillway/core'
import { sharedStore } from '@spillway/core/driver'
import { expect, it } from 'vitest'

const ban = { after: 1, within: '1min', for: '15min' }

it('does not let a late settle put the old rate back', () => {
  let now = 0
  let rate = '1000/s'
  const limiter = createLimiter({ rate: () => rate, capacity: 100, clock: () => now })
  const early = limiter.take('a')
  rate = '1/h'
  limiter.take('a', 99)
  early.settle(2)
  now = 1000
  expect(limiter.take('a')).toMatchObject({ allowed: false, retryAfterMs: 2 * 3_600_000 - 1000 })
})

it("reports a refund as allowed, and free of another key's ban", () => {
  const limiter = createLimiter({ rate: '2/min', ban, clock: () => 0 })
  for (const key of ['b', 'b', 'a', 'a', 'a']) limiter.take(key)
  expect(limiter.refund('b')).toMatchObject({ allowed: true, remaining: 1, retryAfterMs: 0 })
})

it('resets a limit that is unlimited for now', () => {
  const limiter = createLimiter({ rate: '1/min', ban, store: memoryStore({ clock: () => 0 }) })
  for (const key of ['a', 'a']) limiter.take(key)
  limiter.update({ rate: 'unlimited' })
  limiter.reset('a')
  limiter.update({ rate: '1/min' })
  expect(limiter.take('a').allowed).toBe(true)
})

it('leaves alone what an update gives as undefined', () => {
  const limiter = createLimiter({ rate: '0/s', shadow: true })
  limiter.update({ shadow: undefined, rate: undefined })
  expect(limiter.take('a').allowed).toBe(true)
})

it('refuses a ban on a key that all clients share', () => {
  expect(() => createLimiter({ key: 'route', ban })).toThrow(/per-client/)
})

it("keeps a reserve's share under localShare", async () => {
  const down = { name: 'down', laneOf: () => 0, run: () => Promise.reject(new Error('Down.')) }
  const store = sharedStore(down, { localShare: 0.25 })
  const limiter = createLimiter({
    name: 'n',
    store,
    key: 'global',
    rate: '100/day',
    reserve: 0.2,
    priority: Number,
  })
  limiter.on('storeError', () => {})
  const allowed = async (priority) =>
    (await Promise.all(Array.from({ length: 30 }, () => limiter.take(priority)))).filter((d) => d.allowed)
      .length
  expect([await allowed(0), await allowed(1)]).toEqual([20, 5])
  await limiter.close()
})
