import { parseDuration, parseRate } from '@spillway/core'
import * as fc from 'fast-check'
import { expect } from 'vitest'
import { readBytes, toTokens } from '../../packages/core/src/options/bytes.js'
import { TEN_YEARS_MS } from '../../packages/core/src/options/duration.js'
import { toNumber } from '../../packages/core/src/options/quantity.js'
import { anything, fuzz, joined, mutated, oneOf, valueOrCode, whole } from './fuzzing.js'

interface Spelt {
  text: string
  value: number
}

const units = (sizes: Record<string, number>): fc.Arbitrary<Spelt> =>
  oneOf(
    ...Object.entries(sizes).flatMap(([names, value]) => names.split(' ').map((text) => ({ text, value }))),
  )
const textOf = (spelt: fc.Arbitrary<{ text: string }>) => spelt.map(({ text }) => text)
const gap = oneOf('', ' ', ' \t')

// Eighths, so that the expected products are exact.
const number: fc.Arbitrary<Spelt> = fc.oneof(
  whole(1, 800).map((eighths) => ({ text: String(eighths / 8), value: eighths / 8 })),
  whole(1, 7).map((eighths) => ({ text: String(eighths / 8).slice(1), value: eighths / 8 })),
  whole(10, 99).map((value) => ({ text: [...String(value)].join('_'), value })),
  whole(1, 9).map((tens) => ({ text: `${tens}e1`, value: tens * 10 })),
)
const measured = (unit: fc.Arbitrary<Spelt>): fc.Arbitrary<Spelt> =>
  fc
    .tuple(number, gap, unit)
    .map(([n, space, u]) => ({ text: n.text + space + u.text, value: n.value * u.value }))

const timeUnit = units({
  'ms msec milliseconds': 1,
  's sec Seconds': 1000,
  'm min MINUTES': 60_000,
  'h hr hour': 3_600_000,
  'd days': 86_400_000,
  'w week': 604_800_000,
})
const duration: fc.Arbitrary<Spelt> = fc
  .tuple(fc.array(measured(timeUnit), { minLength: 1, maxLength: 3 }), oneOf('', ' ', ', ', ' and '))
  .map(([parts, between]) => ({
    text: parts.map(({ text }) => text).join(between),
    value: parts.reduce((sum, { value }) => sum + value, 0),
  }))
const size = measured(
  units({ 'B bytes': 1, 'kB KB': 1e3, KiB: 1024, MB: 1e6, MiB: 2 ** 20, GB: 1e9, GiB: 2 ** 30 }),
)
const rate = fc
  .tuple(
    fc.oneof(number, size, measured(units({ 'req requests tokens': 1 }))),
    oneOf('/', ' / ', ' per ', ' every '),
    fc.oneof(timeUnit, duration),
  )
  .map(([tokens, per, period]) => ({
    text: tokens.text + per + period.text,
    value: { tokens: tokens.value, per: period.value },
  }))

fuzz('a duration is the sum of its parts', duration, ({ text, value }) =>
  expect(parseDuration(text)).toBe(value),
)

fuzz('a size is its number times its unit', size, ({ text, value }) => {
  expect(toTokens(text)).toBe(value)
  expect(valueOrCode(() => readBytes(text, 'size'))).toBe(Math.floor(value) || 'SPILLWAY_INVALID_OPTION')
})

fuzz('a rate is its tokens and its period', rate, ({ text, value }) => expect(parseRate(text)).toEqual(value))

fuzz('a number is what JavaScript reads, or NaN', mutated(textOf(number), '.000', 'e-'), (text) => {
  expect([NaN, Number(text.replaceAll('_', ''))]).toContainEqual(toNumber(text))
})

fuzz(
  'any duration is in range, or a coded error',
  fc.oneof(mutated(textOf(duration), 'M'), anything),
  (input) => {
    const ms = valueOrCode(() => parseDuration(input as string))
    if (typeof ms === 'string') expect(ms).toBe('SPILLWAY_INVALID_DURATION')
    else expect(ms >= 0 && ms <= TEN_YEARS_MS).toBe(true)
  },
)

fuzz(
  'any size is whole and positive, or a coded error',
  fc.oneof(mutated(textOf(size), 'b', 'i'), anything),
  (input) => {
    const bytes = valueOrCode(() => readBytes(input, 'size'))
    if (typeof bytes === 'string') expect(bytes).toBe('SPILLWAY_INVALID_OPTION')
    else expect(Number.isSafeInteger(bytes) && bytes >= 1).toBe(true)
  },
)

const field = (spelt: fc.Arbitrary<Spelt>) => fc.oneof(mutated(textOf(spelt)), fc.double(), anything)
const plan = fc.record(
  { tokens: field(size), per: field(duration), capacity: field(number) },
  { requiredKeys: ['tokens', 'per'] },
)

fuzz(
  'any rate is a plan that reads as itself, or a coded error',
  fc.oneof(mutated(textOf(rate), 'bps', ' per '), plan, anything),
  (input) => {
    const read = valueOrCode(() => parseRate(input as string))
    if (typeof read === 'string') return expect(['SPILLWAY_INVALID_RATE', 'unlimited']).toContain(read)
    expect(read.tokens >= 0 && read.tokens <= 1e12 && read.per > 0 && read.per <= TEN_YEARS_MS).toBe(true)
    expect(parseRate(read)).toEqual(read)
  },
)

fuzz(
  'a period that starts with a letter starts with a unit',
  joined(oneOf('e', 'E', 'x'), whole(0, 9), oneOf('', 's')),
  (per) => {
    expect(valueOrCode(() => parseRate(`5/${per}`))).toBe('SPILLWAY_INVALID_RATE')
  },
)
