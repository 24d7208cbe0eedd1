// structured-headers and Date write the fields.
import * as fc from 'fast-check'
import { serializeDictionary, serializeList } from 'structured-headers'
import { expect, test } from 'vitest'
import { readQuota, readRetryAfter } from '../../packages/traffic/src/fetch/server-fields.js'
import { fuzz, joined, mutated, oneOf, whole } from './fuzzing.js'

const isAmount = (value: number | undefined) => value === undefined || (value >= 0 && value < Infinity)
const parameters = (values: Record<string, number>) => new Map(Object.entries(values))
/** Less what no HTTP client would pass on. */
const sendable = (text: fc.Arbitrary<string>) => text.map((each) => each.replace(/[^\t -~\x80-\xff]/g, ''))

const limit = fc.record({
  name: fc.string(),
  a: fc.nat(50),
  w: fc.nat(1e6),
  q: whole(1, 1e9),
  period: fc.nat(1e6),
})
const named = fc
  .tuple(fc.uniqueArray(limit, { minLength: 1, maxLength: 4, selector: ({ name }) => name }), fc.boolean())
  .map(([limits, isDraft8]) => ({
    limits,
    ratelimit: serializeList(
      limits.map(({ name, a, w }) => [name, parameters(isDraft8 ? { r: a, t: w } : { a, w })]),
    ),
    policy: serializeList(
      limits.toReversed().map(({ name, q, period }) => [name, parameters({ q, w: period })]),
    ),
  }))
const draft7 = limit.map(({ a, w, q }) => ({
  a,
  w,
  text: serializeDictionary({ limit: q, remaining: a, reset: w }),
}))

fuzz('named limits give the tightest, with its own policy', named, ({ limits, ratelimit, policy }) => {
  const { a, w, q, period } = limits.reduce((best, each) =>
    each.a < best.a || (each.a === best.a && each.w > best.w) ? each : best,
  )
  expect(readQuota(new Headers({ ratelimit, 'ratelimit-policy': policy }))).toEqual({
    available: a,
    waitMs: w * 1000,
    spacingMs: (period * 1000) / q,
  })
})

fuzz('a dictionary gives what is left, and the reset', draft7, ({ a, w, text }) => {
  expect(readQuota(new Headers({ ratelimit: text }))).toMatchObject({ available: a, waitMs: w * 1000 })
})

/** The three forms of RFC 9110. */
function httpDates(seconds: number): string[] {
  const date = new Date(seconds * 1000)
  const [weekday, day, month, year, clock] = date.toUTCString().replace(',', '').split(' ') as string[]
  const longDay = ['Sun', 'Mon', 'Tues', 'Wednes', 'Thurs', 'Fri', 'Satur'][date.getUTCDay()]
  return [
    date.toUTCString(),
    `${longDay}day, ${day}-${month}-${year!.slice(2)} ${clock} GMT`,
    `${weekday} ${month} ${day!.replace(/^0/, ' ')} ${clock} ${year}`,
  ]
}
// In the past, so that the server's clock always differs from ours.
const past = whole(0, 1.6e9)
const date = fc.tuple(past, fc.nat(2)).map(([seconds, form]) => httpDates(seconds)[form]!)

fuzz("a date counts from the server's own", fc.tuple(past, fc.nat(1e7)), ([now, wait]) => {
  for (const text of httpDates(now + wait))
    expect(readRetryAfter(new Headers({ date: httpDates(now)[0]!, 'retry-after': text }))).toBe(wait * 1000)
})

test.each([
  'soon, maybe 5 10:00:00 GMT',
  'Sun, 1 10:00:00 GMT',
  'Sun, 06 Nov (x) 1994 08:49:37 GMT',
  '9'.repeat(308),
])('text that only resembles a time is absent: %#', (text) =>
  expect(readRetryAfter(new Headers({ 'retry-after': text }))).toBeUndefined(),
)

const number = sendable(mutated(joined(oneOf(0, 1, 60, 1e9, 2e12), oneOf('', '.5', `.${'0'.repeat(310)}1`))))
const fields = fc.record(
  {
    ratelimit: sendable(
      mutated(
        fc.oneof(
          named.map((each) => each.ratelimit),
          draft7.map(({ text }) => text),
        ),
        ';a=-1',
        '?1',
        '@1',
      ),
    ),
    'ratelimit-policy': sendable(
      mutated(
        fc.oneof(
          named.map(({ policy }) => policy),
          joined(oneOf(0, 1, 60), ';w=60'),
        ),
        ';q=0',
      ),
    ),
    'retry-after': fc.oneof(number, sendable(mutated(date))),
    date: sendable(mutated(date)),
    ...Object.fromEntries(
      ['ratelimit', 'x-ratelimit'].flatMap((prefix) =>
        ['limit', 'remaining', 'reset'].map((name) => [`${prefix}-${name}`, number]),
      ),
    ),
  },
  { requiredKeys: [] },
)

fuzz('any fields give finite amounts, or nothing', fields, (sent) => {
  const headers = new Headers({ ...sent } as Record<string, string>)
  const amounts = [readRetryAfter(headers), ...Object.values(readQuota(headers) ?? {})]
  expect(amounts.filter((amount) => !isAmount(amount))).toEqual([])
})
