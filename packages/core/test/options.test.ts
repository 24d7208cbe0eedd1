import { createLimiter, memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { admitted, errorFrom, manualLimiter, MINUTE } from './support/fixtures.js'

const rate = '10/min'
const NOT_AMOUNTS = ['', ' ', '6O', '1,000', '0x10', NaN, -1, null, true, []]

describe('sizes', () => {
  it.each([
    [{}, 100],
    [{ rate: '5/15min' }, 5],
    [{ rate: '0.5/s' }, 1],
    [{ rate, capacity: 3 }, 3],
    [{ rate, capacity: ' 50 ' }, 50],
    [{ rate, capacity: () => '50' }, 50],
    [{ rate, initial: '4' }, 4],
    [{ rate, cost: '2' }, 5],
    [{ rate, capacity: undefined, cost: undefined }, 10],
    [{ rate: { tokens: 1, per: '1s', capacity: 7 } }, 7],
  ])('%o allows a burst of %d', (options, burst) => {
    expect(admitted(manualLimiter(options).limiter, 'a', 200)).toBe(burst)
  })

  it('refills the default bucket in a minute', () => {
    expect(createLimiter().take('a', 100).resetMs).toBe(MINUTE)
  })
})

describe('a bad option throws at set-up and names itself', () => {
  it.each([
    ...['capacity', 'initial', 'cost'].flatMap((option) => NOT_AMOUNTS.map((value) => [option, value])),
    ['capacity', 1e12 + 1],
    ['capacity', Infinity],
    ['name', ''],
    ['name', 5],
    ['status', 200],
    ['shadow', 'maybe'],
    ['clock', 5],
    ['store', {}],
    ['limits', []],
    ['limits', 'user'],
  ])('%s: %o', (option, value) => {
    const error = errorFrom(() => createLimiter({ ...(option !== 'limits' && { rate }), [option]: value }))
    expect(error).toMatchObject({ code: 'SPILLWAY_INVALID_OPTION', option, value })
    expect(error.message).toContain(option)
  })

  const user = { name: 'user', rate }
  it.each([
    ['rate', { rate: 100 }],
    ['rate', { rate: '' }],
    ['capacity', { capacity: 5 }],
    ['initial', { rate, initial: 11 }],
    ['key', { key: 'user' }],
    ['key', { key: [] }],
    ['key', { key: { header: '' } }],
    ['rate', { rate, limits: [user] }],
    ['capacity', { capacity: 5, limits: [user] }],
    ['initial', { initial: 5, limits: [user] }],
    ['name', { limits: [user, { rate }] }],
    ['name', { limits: [user, user] }],
    ['rate', { limits: [{ name: 'user', rate: '5/M' }] }],
    ['store', { limits: [{ ...user, store: memoryStore() }] }],
    ['clock', { store: memoryStore(), clock: Date.now }],
  ])('%s in %j', (option, options) => {
    const error = errorFrom(() => createLimiter(options))
    expect(error.option).toContain(option)
    expect(error.message).toContain(option)
  })

  it.each([0, -1, 1.5, NaN, '', '6O'])('maxKeys: %o', (maxKeys) => {
    expect(errorFrom(() => memoryStore({ maxKeys }))).toMatchObject({ option: 'maxKeys', value: maxKeys })
  })

  it('shows the value, in an ordinary Error', () => {
    const error = errorFrom(() => createLimiter({ rate: '1,000/min' }))
    expect(error).toBeInstanceOf(Error)
    expect(error).toMatchObject({ name: 'SpillwayError', code: 'SPILLWAY_INVALID_RATE', option: 'rate' })
    expect(error.message).toContain('1,000/min')
  })

  it.each([['5/s'], [100], [null], [[]]])('%j in place of the options', (options) => {
    expect(errorFrom(() => createLimiter(options)).message).toContain('options')
  })
})

describe('an unknown option is answered with the right one', () => {
  it.each([
    ['capcity', 5, 'capacity'],
    ['Rate', rate, 'rate'],
    ['windowMs', 60_000, 'rate'],
    ['max', 100, 'rate'],
    ['limit', 100, 'rate'],
    ['timeWindow', '1 minute', 'rate'],
    ['points', 5, 'rate'],
    ['duration', 60, 'rate'],
    ['keyGenerator', String, 'key'],
    ['statusCode', 503, 'status'],
  ])('%s', (option, value, translation) => {
    const error = errorFrom(() => createLimiter({ [option]: value }))
    expect(error).toMatchObject({ code: 'SPILLWAY_UNKNOWN_OPTION', option })
    expect(error.message).toContain(option)
    expect(error.message).toMatch(new RegExp(`\\b${translation}\\b`))
  })

  it('in the options of the store', () => {
    expect(errorFrom(() => memoryStore({ maxkeys: 5 })).message).toContain('maxKeys')
  })
})

describe('a bad value at run time is an error, and charges nothing', () => {
  it.each([
    ...['capacity', 'cost'].flatMap((option) => NOT_AMOUNTS.map((value) => [option, value])),
    ...['60000', '', '6O', NaN, -1, undefined].map((value) => ['rate', value]),
  ])('a %s function that returns %o', (option, value) => {
    const good = { rate, capacity: 10, cost: 1 }
    let answer = value
    const limits = [
      { name: 'fixed', rate },
      { name: 'dynamic', ...good, [option]: () => answer },
    ]
    const { limiter } = manualLimiter({ limits })
    expect(errorFrom(() => limiter.take('a')).option).toContain(option)
    answer = good[option]
    expect(limiter.take('a').limits).toMatchObject([{ remaining: 9 }, { remaining: 9 }])
  })

  it.each(['take', 'peek', 'refund'].flatMap((method) => [-1, NaN, '', '6O'].map((cost) => [method, cost])))(
    '%s with a cost of %o',
    (method, cost) => {
      const { limiter } = manualLimiter({ rate })
      limiter.take('a', 5)
      expect(errorFrom(() => limiter[method]('a', cost)).value).toBe(cost)
      expect(limiter.peek('a').remaining).toBe(5)
    },
  )
})
