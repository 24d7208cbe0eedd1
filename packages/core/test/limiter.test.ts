import { describe, expect, it } from 'vitest'
import { admitted, errorFrom, HOUR, manualLimiter, SECOND } from './support/fixtures.js'

const fiveAtTwoASecond = { rate: '2/s', capacity: 5 }
const userAndService = {
  limits: [
    { name: 'user', rate: '2/h' },
    { name: 'service', rate: '10/h', key: 'global' },
  ],
}
const remainingOf = ({ limits }) => limits.map(({ remaining }) => remaining)

describe('take', () => {
  it('returns the decision at once, with the figures of each limit', () => {
    const figures = { allowed: true, remaining: 3, retryAfterMs: 0, resetMs: SECOND }
    expect(manualLimiter(fiveAtTwoASecond).limiter.take('alice', 2)).toEqual({
      ...figures,
      limits: [{ name: 'default', key: 'alice', capacity: 5, shadow: false, ...figures }],
    })
  })

  it('returns a refusal as a value, with whole tokens and times rounded up', () => {
    const { limiter, advance } = manualLimiter({ rate: '3/s' })
    limiter.take('a', 3)
    advance(500)
    expect(limiter.take('a', 2)).toMatchObject({
      allowed: false,
      remaining: 1,
      retryAfterMs: 167,
      resetMs: 500,
    })
  })

  it('leaves earlier decisions as they were', () => {
    const { limiter } = manualLimiter(fiveAtTwoASecond)
    const first = limiter.take('a')
    limiter.take('b', 5)
    expect(first).toMatchObject({ remaining: 4, limits: [{ key: 'a', remaining: 4 }] })
  })

  it('does not let a user over their own limit drain a common one', () => {
    const { limiter } = manualLimiter(userAndService)
    expect([admitted(limiter, 'a', 20), admitted(limiter, 'b', 2)]).toEqual([2, 2])
    expect(remainingOf(limiter.peek('c'))).toEqual([2, 6])
  })

  it("prefers a limit's own cost to the top-level one", () => {
    const limits = [
      { name: 'rows', rate: '10/h' },
      { name: 'calls', rate: '10/h', cost: 1 },
    ]
    expect(remainingOf(manualLimiter({ cost: 4, limits }).limiter.take('a'))).toEqual([6, 9])
  })

  it('leaves an unlimited limit out', () => {
    const { limiter, store } = manualLimiter({ rate: 'unlimited' })
    expect(limiter.take('a', 1e9)).toMatchObject({ allowed: true, remaining: Infinity, limits: [] })
    expect(store.stats().keys).toBe(0)
  })
})

describe('peek', () => {
  it('says whether a cost would fit, and neither charges nor stores anything', () => {
    const { limiter, store } = manualLimiter(fiveAtTwoASecond)
    expect(limiter.peek('a')).toMatchObject({ allowed: true, remaining: 5, resetMs: 0 })
    expect(store.stats().keys).toBe(0)
    limiter.take('a', 4)
    expect(limiter.peek('a', 2)).toMatchObject({ allowed: false, remaining: 1, retryAfterMs: 500 })
    expect(admitted(limiter, 'a', 2)).toBe(1)
  })
})

describe('refund', () => {
  it('gives tokens back to every limit', () => {
    const { limiter } = manualLimiter(userAndService)
    limiter.take('a', 2)
    expect(remainingOf(limiter.refund('a', 1))).toEqual([1, 9])
  })

  it('never fills a bucket beyond its capacity', () => {
    const { limiter } = manualLimiter(fiveAtTwoASecond)
    limiter.take('used')
    for (const key of ['used', 'new']) {
      limiter.refund(key, 100)
      expect(admitted(limiter, key, 10)).toBe(5)
    }
  })
})

describe('reset', () => {
  it.each([
    [undefined, [2, 6]],
    [{ limit: 'user' }, [2, 6]],
    [{ limit: 'service' }, [0, 10]],
  ])('with %j leaves %j, and other subjects alone', (options, remaining) => {
    const { limiter } = manualLimiter(userAndService)
    limiter.take('a', 2)
    limiter.take('b', 2)
    limiter.reset('a', options)
    expect(remainingOf(limiter.peek('a'))).toEqual(remaining)
    expect(limiter.peek('b').limits[0].remaining).toBe(0)
  })

  it('refills a global limit that stands alone', () => {
    const { limiter } = manualLimiter({ rate: '1/h', key: 'global' })
    limiter.take('a')
    limiter.reset('b')
    expect(limiter.take('a').allowed).toBe(true)
  })

  it('rejects an unknown limit', () => {
    const { limiter } = manualLimiter(userAndService)
    expect(errorFrom(() => limiter.reset('a', { limit: 'usr' })).code).toBe('SPILLWAY_UNKNOWN_LIMIT')
  })
})

describe('update', () => {
  function drained() {
    const manual = manualLimiter(fiveAtTwoASecond)
    manual.limiter.take('a', 5)
    return manual
  }

  it('makes a larger capacity available at once, less what was spent', () => {
    const { limiter } = drained()
    limiter.update({ capacity: 8 })
    expect(admitted(limiter, 'a', 10)).toBe(3)
  })

  it('leaves debt under a smaller capacity', () => {
    const { limiter } = drained()
    limiter.update({ capacity: 2 })
    expect(limiter.take('a')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 2 * SECOND })
  })

  it('refills the time that has passed at the old rate', () => {
    const { limiter, advance } = drained()
    advance(SECOND)
    limiter.update({ rate: '100/s' })
    expect(admitted(limiter, 'a', 10)).toBe(2)
    advance(10)
    expect(admitted(limiter, 'a', 10)).toBe(1)
  })

  it('keeps what was spent when the capacity crosses 1e9, where the precision changes', () => {
    const { limiter } = drained()
    limiter.update({ capacity: 1e12 })
    expect(limiter.take('a').remaining).toBe(1e12 - 6)
    limiter.update({ capacity: 8 })
    expect(admitted(limiter, 'a', 10)).toBe(2)
  })

  it('goes on refilling when the rate changes more often than tokens arrive', () => {
    const { limiter, advance } = manualLimiter({ rate: '1/h', capacity: 1 })
    limiter.take('a')
    for (let step = 0; step < 1000; step++) {
      limiter.update({ rate: step % 2 ? '0.5/h' : '1.5/h' })
      limiter.take('a', 0)
      advance(1)
    }
    expect(limiter.take('a').retryAfterMs).toBeCloseTo(2 * (HOUR - SECOND), -1)
  })

  it('changes only the named limit, whose default capacity follows its rate', () => {
    const { limiter } = manualLimiter(userAndService)
    limiter.update({ rate: '7/h' }, 'user')
    expect(remainingOf(limiter.peek('a'))).toEqual([7, 10])
  })

  it.each([
    ['SPILLWAY_UNKNOWN_LIMIT', { rate: '7/h' }, 'usr'],
    ['SPILLWAY_UNKNOWN_LIMIT', { rate: '7/h' }, undefined],
    ['SPILLWAY_INVALID_OPTION', { rate: '7/h', capacity: -1 }, 'user'],
    ['SPILLWAY_UNKNOWN_OPTION', { rate: '7/h', max: 5 }, 'user'],
  ])('throws %s for %j on %s, and changes nothing', (code, changes, name) => {
    const { limiter } = manualLimiter(userAndService)
    expect(errorFrom(() => limiter.update(changes, name)).code).toBe(code)
    expect(remainingOf(limiter.peek('a'))).toEqual([2, 10])
  })
})

describe('shadow', () => {
  const trial = { name: 'trial', rate: '1/h', shadow: true }

  it('reports what it would refuse, and stays out of the top-level figures', () => {
    const { limiter } = manualLimiter({ limits: [{ name: 'live', rate: '5/s' }, trial] })
    limiter.take('a')
    expect(limiter.take('a')).toMatchObject({
      allowed: true,
      remaining: 3,
      retryAfterMs: 0,
      resetMs: 400,
      limits: [{ allowed: true }, { allowed: false, shadow: true, remaining: 0 }],
    })
  })

  it('counts as many refusals as the limit would make', () => {
    const { limiter } = manualLimiter(trial)
    expect(admitted(limiter, 'a', 4)).toBe(4)
    expect(limiter.stats()).toMatchObject({ allowed: 4, refused: 0, shadowRefused: 3 })
  })

  it('is not charged for a request that another limit refuses', () => {
    const { limiter } = manualLimiter({ limits: [trial, { name: 'closed', rate: '0/s' }] })
    expect(limiter.take('a')).toMatchObject({ allowed: false, limits: [{ remaining: 1 }, { remaining: 0 }] })
  })
})

describe('skip', () => {
  it('lets a subject through uncharged, and counts it', () => {
    const { limiter } = manualLimiter({ rate: '1/h', skip: (subject) => subject === 'admin' })
    expect(limiter.take('admin', 5)).toMatchObject({ allowed: true, remaining: Infinity, limits: [] })
    expect(admitted(limiter, 'a', 2)).toBe(1)
    expect(limiter.stats()).toMatchObject({ allowed: 1, refused: 1, skipped: 1, keys: 1 })
  })
})

describe('stats', () => {
  it('counts takes, but not peeks or refunds', () => {
    const { limiter } = manualLimiter({ rate: '2/h' })
    admitted(limiter, 'a', 5)
    limiter.take('b')
    limiter.peek('a')
    limiter.refund('a', 1)
    expect(limiter.stats()).toEqual({
      allowed: 3,
      refused: 3,
      shadowRefused: 0,
      skipped: 0,
      banned: 0,
      waiting: 0,
      slotsInUse: 0,
      queued: 0,
      cached: 0,
      degraded: 0,
      cacheMisses: { absent: 0, expired: 0, vary: 0, method: 0, replayRate: 0 },
      keys: 2,
      evicted: 0,
    })
  })
})
