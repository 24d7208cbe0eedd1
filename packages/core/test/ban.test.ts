import { createLimiter } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { admitted, errorFrom, manualLimiter, MINUTE } from './support/fixtures.js'
import { advanceFakeTimers, waitingLimiter } from './support/waiting.js'

const ban = { after: 2, within: '1min', for: '15min' }

describe('bans that grow', () => {
  const HOUR = 60 * MINUTE
  function offender() {
    const growing = { after: 1, within: '1s', for: ['1min', '15min', '2h'], forgetAfter: '10h' }
    const { limiter, advance } = manualLimiter({ rate: '1/s', ban: growing })
    /** Gets banned, checks that the ban lasts exactly as long as it said, and returns that. */
    function offend() {
      limiter.take('a')
      const { retryAfterMs } = limiter.take('a')
      advance(retryAfterMs - 1)
      expect(limiter.take('a')).toMatchObject({ allowed: false, retryAfterMs: 1 })
      advance(1)
      expect(limiter.peek('a').allowed).toBe(true)
      return retryAfterMs
    }
    return { limiter, advance, offend }
  }

  it('take each length in turn, repeat the last, and are forgotten from the end of the latest', () => {
    const { advance, offend } = offender()
    expect([offend(), offend(), offend()]).toEqual([MINUTE, 15 * MINUTE, 2 * HOUR])
    for (let round = 0; round < 3; round++) {
      advance(10 * HOUR - 1)
      expect(offend()).toBe(2 * HOUR)
    }
    advance(10 * HOUR)
    expect([offend(), offend()]).toEqual([MINUTE, 15 * MINUTE])
  })

  it('start again after a reset', () => {
    const { limiter, offend } = offender()
    offend()
    limiter.reset('a')
    expect(offend()).toBe(MINUTE)
  })

  it.each([{ for: [] }, { for: ['1h', '1min'] }, { for: ['1min', 'soon'] }, { forgetAfter: '1h' }])(
    'refuse %o',
    (options) =>
      expect(errorFrom(() => createLimiter({ ban: { ...ban, ...options } })).option).toBe(
        `ban.${Object.keys(options)[0]}`,
      ),
  )
})

describe('ban', () => {
  it('lasts its time from when it began, however often the key tries', () => {
    const { limiter, advance } = manualLimiter({ rate: '1/s', ban })
    advance(12_345)
    admitted(limiter, 'a', 3)
    advance(15 * MINUTE - 1)
    expect(admitted(limiter, 'a', 10)).toBe(0)
    expect(limiter.peek('a')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: 1 })
    advance(1)
    expect(limiter.take('a').allowed).toBe(true)
    expect(limiter.take('a').limits[0].banned).toBeUndefined()
  })

  it.each([
    [MINUTE - 1, true],
    [MINUTE, undefined],
  ])('for a second refusal %i ms after the first is %s', (ms, banned) => {
    const { limiter, advance } = manualLimiter({ rate: '1/day', ban })
    advance(12_345)
    admitted(limiter, 'a', 2)
    advance(ms)
    expect(limiter.take('a').limits[0].banned).toBe(banned)
  })

  it("counts neither peeks nor another limit's refusals", () => {
    const limits = [
      { name: 'user', rate: '5/s', ban },
      { name: 'all', key: 'global', rate: '5/h' },
    ]
    const { limiter, advance } = manualLimiter({ limits })
    limiter.take('a', 5)
    for (let count = 0; count < 5; count++) limiter.peek('a')
    advance(1000)
    admitted(limiter, 'a', 5)
    expect(limiter.peek('a').limits[0]).toMatchObject({ allowed: true, remaining: 5 })
  })

  it('does not count a wait that succeeds, and turns away a waiter whose key is banned', async () => {
    const { limiter, join, log } = waitingLimiter({ rate: '1/s', ban })
    for (const label of 'abcd') join(label)
    await advanceFakeTimers(2000)
    admitted(limiter, 'key', 2)
    join('e')
    await advanceFakeTimers(1000)
    expect(log).toEqual([
      'a allowed 0',
      'b allowed 1000',
      'c allowed 2000',
      'e refused 2000',
      'd refused 3000',
    ])
  })

  it.each([
    ['ban', { ban, shadow: true }],
    ['ban', { ban, key: 'global' }],
    ['ban', { ban: true }],
    ['ban.after', { ban: { ...ban, after: 0 } }],
    ['ban.within', { ban: { ...ban, within: 0 } }],
    ['ban.for', { ban: { ...ban, for: undefined } }],
  ])('refuses a bad %s', (option, options) => {
    expect(errorFrom(() => createLimiter(options)).option).toBe(option)
  })
})
