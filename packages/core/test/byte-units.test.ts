import { createLimiter, parseRate } from '@spillway/core'
import { expect, test } from 'vitest'

test.each([
  ['64KiB/s', 65_536, 1000],
  [' 100 MB / s ', 1e8, 1000],
  ['1.001kB/s', 1001, 1000],
  ['1.5GiB per hour', 1.5 * 2 ** 30, 3_600_000],
  ['512B/100ms', 512, 100],
  ['300 bytes a second', 300, 1000],
  [{ tokens: '2KB', per: '1s' }, 2000, 1000],
])('reads the rate %j in bytes', (rate, tokens, per) => {
  expect(parseRate(rate)).toEqual({ tokens, per })
})

test.each([
  { rate: '1MB/s', capacity: '64KiB', initial: '1kB' },
  { rate: { tokens: '1MB', per: '1s', capacity: '64KiB' }, initial: '1000 B' },
])('reads the sizes of %j in bytes', (options) => {
  expect(createLimiter(options).peek('k', 0).limits).toMatchObject([{ capacity: 65_536, remaining: 1000 }])
})

test.each(['8Mb', '8 mb', '8Mbit', '8 MBit', '8Kib', '8b', '8 bits', '8Mbps'])(
  'does not take %s for bytes',
  (size) => {
    expect(() => parseRate(`${size}/s`)).toThrow(/may mean bits/)
    expect(() => parseRate({ tokens: size, per: '1s' })).toThrow(/may mean bits/)
    expect(() => createLimiter({ rate: '1/s', capacity: size })).toThrow(/capacity.*may mean bits/)
  },
)

test.each(['64KiB', '64K/s', '5iB/s', '1,000kB/s', '1.000kB/s', '1001GB/s', '-1kB/s'])(
  'refuses the rate %s',
  (rate) => {
    expect(() => parseRate(rate)).toThrow(expect.objectContaining({ code: 'SPILLWAY_INVALID_RATE' }))
  },
)
