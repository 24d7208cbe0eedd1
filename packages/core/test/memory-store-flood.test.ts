// A store at its bound goes on limiting.
import { createLimiter, memoryStore } from '@spillway/core'
import { expect, it } from 'vitest'

const fullStore = () => memoryStore({ maxKeys: 1000, clock: () => 0 })
const countAllowed = (times, take) =>
  Array.from({ length: times }, (_, n) => take(n)).filter((d) => d.allowed).length

it('holds tenants to their limit during a flood of users', () => {
  const limiter = createLimiter({
    store: fullStore(),
    limits: [
      { name: 'user', key: ({ user }) => user, rate: '10/h' },
      { name: 'tenant', key: ({ tenant }) => tenant, rate: ({ tenant }) => (tenant ? '100/h' : 'unlimited') },
    ],
  })
  countAllowed(1000, (n) => limiter.take({ user: `early${n}` }))
  expect(countAllowed(2000, (n) => limiter.take({ user: `late${n}`, tenant: `t${n % 2}` }))).toBe(200)
})

it("keeps another limiter's global bucket", () => {
  const store = fullStore()
  const each = createLimiter({ store, rate: '10/h' })
  const all = createLimiter({ store, key: 'global', rate: '100/h' })
  countAllowed(1000, (n) => each.take(`early${n}`))
  expect(countAllowed(2000, (n) => each.take(`late${n}`) && all.take('any'))).toBe(100)
})

it('gives new keys time to drain', () => {
  const limiter = createLimiter({ store: fullStore(), rate: '10/h' })
  countAllowed(1000, (n) => limiter.take(`early${n}`, 2))
  expect(countAllowed(2000, (n) => limiter.take(`late${n % 2}`))).toBe(20)
})

it('counts refusals toward a ban', () => {
  const limiter = createLimiter({
    store: fullStore(),
    rate: '5/15min',
    ban: { after: 20, within: '1min', for: '1h' },
  })
  countAllowed(1000, (n) => limiter.take(`early${n}`))
  countAllowed(30, (n) => limiter.take(`late${n}`) && limiter.take('guesser'))
  expect(limiter.peek('guesser').limits[0].banned).toBe(true)
})

it.each([1, 5, 100])('holds a newcomer to a store of drained buckets, among %d other new keys', (others) => {
  const limiter = createLimiter({ store: fullStore(), rate: '3/day' })
  countAllowed(1000, (n) => limiter.take(`early${n}`, 3))
  const allowed = countAllowed(200, (n) => {
    countAllowed(others, (other) => limiter.take(`late${n}-${other}`))
    return limiter.take('newcomer')
  })
  expect(allowed).toBe(3)
})

it('gives up no more than an eighth of its drained buckets to a flood of any length', () => {
  const limiter = createLimiter({ store: fullStore(), rate: '3/day' })
  countAllowed(1000, (n) => limiter.take(`early${n}`, 3))
  countAllowed(30_000, (n) => limiter.take(`late${n}`))
  expect(countAllowed(1000, (n) => limiter.peek(`early${n}`))).toBeLessThanOrEqual(126)
})
