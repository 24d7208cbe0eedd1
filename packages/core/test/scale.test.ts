import { createLimiter } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { captureWarnings } from '../../../test/support/warnings.js'
import { admitted, errorFrom, manualLimiter, SECOND } from './support/fixtures.js'
import { advanceFakeTimers, waitingLimiter } from './support/waiting.js'

describe('scale', () => {
  it.each([0.1, 0.29, 0.7, 1, 3])('of %s multiplies capacity and rate', (scale) => {
    const { limiter, advance } = manualLimiter({ rate: '100/s', scale: () => scale })
    const capacity = Math.round(100 * scale)
    expect(limiter.peek('a').limits[0]).toMatchObject({ capacity, remaining: capacity })
    expect(admitted(limiter, 'a', 400)).toBe(capacity)
    advance(SECOND / 2)
    expect(admitted(limiter, 'a', 400)).toBe(Math.floor(capacity / 2))
  })

  it('lets what fitted fit a full bucket, and leaves the debt', () => {
    const { limiter, advance } = manualLimiter({ rate: '10/s', scale: () => 0.1 })
    expect(limiter.take('a', 11).retryAfterMs).toBe(Infinity)
    expect(limiter.take('a', 5).allowed).toBe(true)
    expect(limiter.take('a', 5).retryAfterMs).toBe(5 * SECOND)
    advance(5 * SECOND)
    expect(limiter.take('a', 5).allowed).toBe(true)
  })

  it('of 0 refuses all, and charges nothing', () => {
    let scale = 0
    const { limiter } = manualLimiter({ rate: '10/s', scale: () => scale })
    expect(limiter.take('a')).toMatchObject({ allowed: false, remaining: 0, retryAfterMs: Infinity })
    scale = 1
    expect(admitted(limiter, 'a', 20)).toBe(10)
  })

  it.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', () => Promise.reject(new Error('down'))],
    ...[NaN, -1, Infinity, '2', undefined].map((value) => [`returns ${value}`, () => value]),
  ])('keeps the last good value when it %s, and reports each spell once', (_, bad) => {
    const good = () => 0.5
    let read
    const { limiter } = manualLimiter({ rate: '10/s', scale: () => read() })
    const reports = []
    limiter.on('optionError', (error, option) => reports.push([error instanceof Error, option]))
    for (read of [good, bad, bad, good, bad]) expect(limiter.take('a').limits[0].capacity).toBe(5)
    expect(reports).toEqual(Array(2).fill([true, 'scale']))
  })

  it('is 1 if it never worked, and warns where nobody listens', () => {
    const warnings = captureWarnings()
    expect(admitted(manualLimiter({ rate: '10/s', scale: () => NaN }).limiter, 'a', 20)).toBe(10)
    expect(warnings()).toMatchObject([{ code: 'SPILLWAY_OPTION_FAILED' }])
  })

  it('paces a line, which notices within a second that it has risen', async () => {
    let scale = 0.1
    const { join, log } = waitingLimiter({ rate: '1/s', capacity: 10, initial: 0, scale: () => scale })
    for (const label of 'ab') join(label)
    await advanceFakeTimers(10_500)
    scale = 1
    await advanceFakeTimers(SECOND)
    expect(log).toEqual(['a allowed 10000', 'b allowed 11000'])
  })

  it('must be a function', () => {
    expect(errorFrom(() => createLimiter({ scale: 0.5 })).option).toBe('scale')
  })
})
