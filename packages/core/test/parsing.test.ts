import { parseDuration, parseRate } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { DAY, errorFrom, HOUR, MINUTE, SECOND } from './support/fixtures.js'

const each = (values) => it.each(values.map((value) => [value]))

describe('parseDuration', () => {
  it.each([
    [250, 250],
    ['60000', MINUTE],
    ['250ms', 250],
    ['2s', 2 * SECOND],
    ['1.1s', 1100],
    ['30 sec', 30 * SECOND],
    ['1 second', SECOND],
    ['5m', 5 * MINUTE],
    ['15 minutes', 15 * MINUTE],
    ['  15   MIN\n', 15 * MINUTE],
    ['1h30m', 90 * MINUTE],
    ['1 hour 30 minutes', 90 * MINUTE],
    ['2 Hours', 2 * HOUR],
    ['1d', DAY],
    ['1 week', 7 * DAY],
  ])('reads %j as %d ms', (text, ms) => {
    expect(parseDuration(text)).toBe(ms)
  })

  const ambiguous = ['', '  ', '1M', '1,000ms', '1h30', '1 month']
  const malformed = ['6O', '-1s', '1.2.3s', '0x10', '5 parsecs', '5 constructor', '5s later']
  each([...ambiguous, ...malformed, -1, NaN, Infinity, null, true, {}])('rejects %o', (value) => {
    expect(errorFrom(() => parseDuration(value))).toMatchObject({ code: 'SPILLWAY_INVALID_DURATION', value })
  })
})

describe('parseRate', () => {
  it.each([
    ['5/s', 5, SECOND],
    ['2.5/s', 2.5, SECOND],
    ['0/s', 0, SECOND],
    ['10/250ms', 10, 250],
    ['100/m', 100, MINUTE],
    ['5/15min', 5, 15 * MINUTE],
    [' 5 / 15 MIN ', 5, 15 * MINUTE],
    ['100 per minute', 100, MINUTE],
    ['100 Per 2 Hours', 100, 2 * HOUR],
    ['3/1h30m', 3, 90 * MINUTE],
    ['1000/day', 1000, DAY],
    [{ tokens: 5, per: 2000 }, 5, 2 * SECOND],
    [{ tokens: '50', per: '15min' }, 50, 15 * MINUTE],
  ])('reads %j as %d per %d ms', (rate, tokens, per) => {
    expect(parseRate(rate)).toEqual({ tokens, per })
  })

  it('keeps the capacity of a plan', () => {
    expect(parseRate({ tokens: 5, per: '1s', capacity: 20 })).toEqual({
      tokens: 5,
      per: SECOND,
      capacity: 20,
    })
  })

  each(['unlimited', ' Unlimited '])('reads %j as no limit', (text) => {
    expect(parseRate(text)).toBe('unlimited')
  })

  const ambiguous = [100, '100', '', '1,000/min', '5/M']
  const malformed = [
    '/s',
    '5/',
    '5/s/s',
    '6O/min',
    '-1/s',
    'NaN/s',
    'Infinity/s',
    '5/fortnight',
    null,
    true,
    [],
  ]
  const outOfRange = ['5/0s', '1/4000days', '2000000000000/s']
  const badPlans = [
    { tokens: 5 },
    { per: '1s' },
    { tokens: NaN, per: '1s' },
    { tokens: 5, per: 0 },
    { tokens: 5, per: '1s', capacity: -1 },
    { tokens: 5, per: '1s', capcity: 10 },
  ]
  each([...ambiguous, ...malformed, ...outOfRange, ...badPlans])('rejects %j', (value) => {
    expect(errorFrom(() => parseRate(value)).message).toContain('rate')
  })
})
