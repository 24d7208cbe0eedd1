import * as fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { distantStore, advanceFakeTimers, waitingLimiter } from './support/waiting.js'

const USER = { perSecond: 10, capacity: 4 }
const COMMON = { perSecond: 20, capacity: 6 }
const sizesOf = ({ perSecond, capacity }) => ({ rate: `${perSecond}/s`, capacity })

const sometimes = (max) => fc.option(fc.integer({ min: 1, max }), { nil: undefined, freq: 2 })
const arrivals = fc.array(
  fc.record({
    gap: fc.oneof(fc.constant(0), fc.nat(150)),
    user: fc.constantFrom('a', 'b', 'c'),
    cost: fc.constantFrom(0.5, 1, 1, 2, 4),
    priority: fc.constantFrom(0, 0, 0, 1, 2),
    maxWait: sometimes(1500),
    leavesAfter: sometimes(800),
  }),
  { minLength: 5, maxLength: 40, size: 'max' },
)

/** Returns the calls with what became of them. `turn` numbers the ends in the order in which they came. */
async function play(plan, limits, delayMs) {
  const wrapStore = delayMs === 0 ? undefined : (memory) => distantStore(delayMs, memory)
  const { limiter, now, timers } = waitingLimiter({ limits }, wrapStore)
  const calls = []
  let turns = 0
  for (const { gap, leavesAfter, user, ...options } of plan) {
    if (gap > 0) await advanceFakeTimers(gap)
    const call = { ...options, user, index: calls.length, arrivedAt: now() }
    const controller = new AbortController()
    const departure = leavesAfter && setTimeout(() => controller.abort(), leavesAfter)
    calls.push(call)
    limiter
      .wait(user, { ...options, signal: controller.signal })
      .catch((error) => (error === controller.signal.reason ? { left: true } : Promise.reject(error)))
      .then(({ allowed, left }) => {
        clearTimeout(departure)
        Object.assign(call, { allowed, left, endedAt: now(), turn: turns++ })
      })
  }
  await advanceFakeTimers(20_000)
  expect(turns).toBe(calls.length)
  expect(limiter.stats()).toMatchObject({
    waiting: 0,
    allowed: calls.filter(({ allowed }) => allowed).length,
  })
  expect(timers()).toBe(0)
  return calls
}

function expectCeiling(calls, { perSecond, capacity }) {
  const released = calls.filter(({ allowed }) => allowed).sort((a, b) => a.turn - b.turn)
  released.forEach((first, index) => {
    let spent = 0
    for (const { cost, endedAt } of released.slice(index)) {
      spent += cost
      expect(spent * 1000).toBeLessThanOrEqual(capacity * 1000 + perSecond * (endedAt - first.endedAt))
    }
  })
}

/** A call is in line one round trip after it is made, and a release was decided on one round trip before it. */
function expectOrder(calls, roundTripMs) {
  for (const released of calls.filter(({ allowed }) => allowed)) {
    const passed = calls.filter((other) => {
      const earlier = other.index < released.index
      const outranks = other.priority === released.priority ? earlier : other.priority > released.priority
      const wasInLine = other.arrivedAt + 2 * roundTripMs < released.endedAt || (earlier && roundTripMs === 0)
      const stayed =
        other.allowed && roundTripMs === 0 ? other.turn > released.turn : other.endedAt > released.endedAt
      return outranks && wasInLine && stayed
    })
    expect(passed).toEqual([])
  }
}

describe.each([
  ['in memory', 0],
  ['on a shared store', 2],
])('random waiters %s', (_, delayMs) => {
  const roundTripMs = 2 * delayMs
  const check = (limits, expectations) =>
    fc.assert(
      fc.property(arrivals, async (plan) => {
        const calls = await play(plan, limits, delayMs)
        for (const { allowed, left, maxWait, arrivedAt, endedAt } of calls) {
          if (maxWait === undefined) expect(allowed || left).toBe(true)
          else expect(endedAt - arrivedAt).toBeLessThanOrEqual(maxWait + 2 * roundTripMs)
        }
        expectations(calls)
      }),
      { seed: 20_240_611, numRuns: 100 },
    )

  it('keep the order and the ceiling of one bucket', () =>
    check([{ name: 'common', key: 'global', ...sizesOf(COMMON) }], (calls) => {
      expectOrder(calls, roundTripMs)
      expectCeiling(calls, COMMON)
    }))

  it("keep each key's order and every ceiling under several limits", () =>
    check(
      [
        { name: 'user', ...sizesOf(USER) },
        { name: 'common', key: 'global', ...sizesOf(COMMON) },
      ],
      (calls) => {
        expectCeiling(calls, COMMON)
        for (const user of 'abc') {
          const own = calls.filter((call) => call.user === user)
          expectOrder(own, roundTripMs)
          expectCeiling(own, USER)
        }
      },
    ))
})
