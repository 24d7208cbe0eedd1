import { createLimiter } from '@spillway/core'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { admitted, errorFrom, HOUR, manualLimiter, MINUTE, SECOND } from './support/fixtures.js'
import { distantStore, advanceFakeTimers, waitingLimiter } from './support/waiting.js'

function setTime(text) {
  vi.useFakeTimers({ now: new Date(text) })
  onTestFinished(() => vi.useRealTimers())
}

describe("at a window's edge", () => {
  it.each([
    ['fixed-window', 99, 100],
    ['token-bucket', 100, 1],
    ['sliding-window', 99, 1],
  ])('%s at 100/min admits %i, and %i more a second later', (algorithm, before, after) => {
    const { limiter, advance } = manualLimiter({ algorithm, rate: '100/min' })
    limiter.take('k')
    advance(MINUTE - 100)
    expect(admitted(limiter, 'k', 200)).toBe(before)
    advance(SECOND)
    expect(admitted(limiter, 'k', 200)).toBe(after)
  })
})

describe.each(['stepped', 'fixed-window', 'sliding-window'])('settling under %s', (algorithm) => {
  function remainingAfterSettling(pause, actualCost) {
    const { limiter, advance } = manualLimiter({ algorithm, rate: '10/min' })
    const decision = limiter.take('k', 4)
    advance(pause)
    const before = limiter.take('k', 5).remaining
    decision.settle(actualCost)
    return limiter.peek('k').remaining - before
  }

  it('credits the period that was charged', () => expect(remainingAfterSettling(MINUTE - 1, 1)).toBe(3))

  it.each([1, 1.5, 2, 5])('credits nothing %d periods later', (periods) => {
    expect(remainingAfterSettling(periods * MINUTE, 1)).toBe(0)
  })

  it('charges a late excess to the current period', () => {
    expect(remainingAfterSettling(1.5 * MINUTE, 6)).toBe(-2)
  })
})

describe('stepped, on the default clock', () => {
  it.each([
    ['5/day', 2.5 * HOUR],
    ['5/h', 30 * MINUTE],
  ])('refills %s on the UTC boundary, whenever a client began', (rate, wait) => {
    setTime('2031-03-09T21:10:00Z')
    const limiter = createLimiter({ algorithm: 'stepped', rate })
    expect(admitted(limiter, 'early', 6)).toBe(5)
    vi.advanceTimersByTime(20 * MINUTE)
    expect(admitted(limiter, 'late', 6)).toBe(5)
    expect(['early', 'late'].map((key) => limiter.take(key).retryAfterMs)).toEqual([wait, wait])
    vi.advanceTimersByTime(wait - 1)
    expect(admitted(limiter, 'early', 1)).toBe(0)
    vi.advanceTimersByTime(1)
    expect(['early', 'late'].map((key) => admitted(limiter, key, 6))).toEqual([5, 5])
  })

  it('saves unused steps up to the capacity', () => {
    setTime('2031-03-09T21:59:00Z')
    const limiter = createLimiter({ algorithm: 'stepped', rate: '2/h', capacity: 5, initial: 1 })
    const counts = [0, MINUTE, 2 * HOUR, 9 * HOUR].map((pause) => {
      vi.advanceTimersByTime(pause)
      return admitted(limiter, 'k', 9)
    })
    expect(counts).toEqual([1, 2, 4, 5])
  })
})

describe.each([
  ['leaky-bucket', {}, [0, 500, 1000, 1500, 2000]],
  ['stepped', {}, [0, 0, 700, 700, 1700]],
  ['stepped', { capacity: 3 }, [0, 0, 0, 700, 700, 1700]],
  ['stepped', { capacity: 1 }, [0, 700, 1700, 2700, 3700]],
  ['fixed-window', {}, [0, 0, 1000, 1000, 2000]],
  ['sliding-window', {}, [0, 0, 1500, 2000, 3000]],
])('waiters at 2/s under %s %o', (algorithm, sizes, releases) => {
  function lineUp(count, wrapStore) {
    setTime('2031-03-09T00:00:00.300Z')
    const line = waitingLimiter({ algorithm, rate: '2/s', ...sizes }, wrapStore)
    for (let index = 0; index < count; index++) line.join(index)
    return line
  }

  it('leave in order, each as soon as it fits', async () => {
    const { log, timers } = lineUp(releases.length)
    await advanceFakeTimers(MINUTE)
    expect(log).toEqual(releases.map((at, index) => `${index} allowed ${at}`))
    expect(timers()).toBe(0)
  })

  it('leave in order on a shared store, and no sooner', async () => {
    const { log } = lineUp(releases.length, (memory) => distantStore(2, memory))
    await advanceFakeTimers(MINUTE)
    expect(log).toEqual(releases.map((_, index) => expect.stringMatching(`^${index} allowed`)))
    log.forEach((line, index) => expect(Number(line.split(' ')[2])).toBeGreaterThanOrEqual(releases[index]))
  })

  it('are turned away at once only if their turn comes after maxWait', async () => {
    const turn = releases.at(-1)
    const { log, join } = lineUp(releases.length - 1)
    join('hasty', 'key', { maxWait: turn - 600 })
    join('patient', 'key', { maxWait: turn })
    await advanceFakeTimers(MINUTE)
    expect(log).toEqual(expect.arrayContaining(['hasty refused 0', `patient allowed ${turn}`]))
  })
})

describe('options', () => {
  const conflict = (option) => ({ code: 'SPILLWAY_CONFLICTING_OPTIONS', option })

  describe.each(['leaky-bucket', 'fixed-window', 'sliding-window'])('of %s', (algorithm) => {
    it.each([
      ['capacity', { rate: '5/s', capacity: 5 }],
      ['capacity', { rate: '5/s', capacity: () => 5 }],
      ['initial', { rate: '5/s', initial: 0 }],
      ['rate.capacity', { rate: { tokens: 5, per: '1s', capacity: 9 } }],
      ['limits[0].capacity', { limits: [{ name: 'a', rate: '5/s', capacity: 9 }] }],
    ])('leave no room for %s', (option, options) => {
      expect(errorFrom(() => createLimiter({ algorithm, ...options }))).toMatchObject(conflict(option))
    })

    it('refuse a capacity that comes later', () => {
      const fixed = createLimiter({ algorithm, rate: '5/s' })
      expect(errorFrom(() => fixed.update({ capacity: 9 }))).toMatchObject(conflict('capacity'))
      const planned = createLimiter({ algorithm, rate: () => ({ tokens: 5, per: '1s', capacity: 9 }) })
      expect(errorFrom(() => planned.take('k'))).toMatchObject(conflict('rate.capacity'))
    })
  })

  it('refuse a reserve in a leaky bucket', () => {
    const options = { algorithm: 'leaky-bucket', reserve: 0.2, priority: 0 }
    expect(errorFrom(() => createLimiter(options))).toMatchObject(conflict('reserve'))
  })

  it.each(['gcra', '', 3])('refuse the algorithm %o', (algorithm) => {
    expect(errorFrom(() => createLimiter({ algorithm })).message).toContain('sliding-window')
  })

  it("let a limit's own algorithm override the limiter's", () => {
    const limits = [
      { name: 'inherits', rate: '4/min' },
      { name: 'own', rate: '4/min', algorithm: 'token-bucket' },
    ]
    const decision = manualLimiter({ algorithm: 'fixed-window', limits }).limiter.take('k')
    expect(decision.limits.map(({ resetMs }) => resetMs)).toEqual([MINUTE, MINUTE / 4])
  })
})
