import { expect, it } from 'vitest'
import { readQuota, readRetryAfter } from '../src/fetch/server-fields.js'

const date = 'Sun, 06 Nov 1994 08:49:37 GMT'
const later = { date: 'Sun, 09 Sep 2001 01:46:40 GMT', 'x-ratelimit-remaining': '0' }

it.each([
  ['3', 3000],
  ['0', 0],
  ['Sun, 06 Nov 1994 08:49:47 GMT', 10_000],
  ['Sunday, 06-Nov-94 08:49:47 GMT', 10_000],
  ['Sun Nov  6 08:49:47 1994', 10_000],
  ['Sun, 06 Nov 1994 08:00:00 GMT', 0],
  ...['', '-1', '1e3', 'soon 5', '1, 2', '9'.repeat(400)].map((text) => [text, undefined]),
])('reads Retry-After: %s by the clock of the server', (text, ms) => {
  expect(readRetryAfter(new Headers({ 'retry-after': text, date }))).toBe(ms)
})

it.each([
  [
    { ratelimit: '"a";a=5;w=1, "b";a=0;w=2, "c";a=0;w=7', 'ratelimit-policy': '"a";q=9;w=1, "c";q=4;w=40' },
    { available: 0, waitMs: 7000, spacingMs: 10_000 },
  ],
  [{ ratelimit: '"a";r=4;t=2' }, { available: 4, waitMs: 2000, spacingMs: 500 }],
  [{ ratelimit: 'limit=10, remaining=2, reset=4' }, { available: 2, waitMs: 4000, spacingMs: 500 }],
  [
    { ...later, 'x-ratelimit-reset': '1000000005' },
    { available: 0, waitMs: 5000 },
  ],
  [
    { ...later, 'x-ratelimit-reset': '1000000005000' },
    { available: 0, waitMs: 5000 },
  ],
  [{ ratelimit: '"a";a=0;w=-4', 'ratelimit-policy': '"a";q=0;w=1' }, { available: 0 }],
  [
    { ratelimit: '"a";a=0;w=4', age: '0' },
    { available: 0, waitMs: 4000 },
  ],
  [{ ratelimit: '"a";a=0;w=4', age: '1' }, undefined],
  [{ 'x-ratelimit-remaining': '0', age: '30' }, undefined],
  [{ ratelimit: '"a;;=' }, undefined],
  [{ ratelimit: '"a";a=-1;w=1, "b";a="x"' }, undefined],
  [{ 'ratelimit-remaining': 'none' }, undefined],
])('reads the quota in %j', (headers, quota) => {
  expect(readQuota(new Headers(headers))).toEqual(quota)
})

it.each([
  ['3s', 3000],
  ['6m0s', 360_000],
  ['1h2m3.5s', 3_723_500],
  ['20ms', 20],
  ['7', 7000],
  ...['', '-3s', '3x', '3s later', 's', `${'9'.repeat(400)}s`].map((text) => [text, undefined]),
])('reads x-ratelimit-reset-requests: %s', (text, waitMs) => {
  const headers = new Headers({ 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': text })
  expect(readQuota(headers)).toEqual({ available: 0, waitMs })
})

it.each([
  ['0', { available: 0, waitMs: 9000 }],
  ['2', { available: 5, waitMs: 1000 }],
])('counts x-ratelimit-remaining-tokens: %s only if it is 0', (remainingTokens, expected) => {
  const headers = new Headers({
    'x-ratelimit-remaining-requests': '5',
    'x-ratelimit-reset-requests': '1s',
    'x-ratelimit-remaining-tokens': remainingTokens,
    'x-ratelimit-reset-tokens': '9s',
  })
  expect(readQuota(headers)).toEqual(expected)
})
