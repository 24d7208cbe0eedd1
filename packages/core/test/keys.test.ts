import { createLimiter, memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { errorFrom, manualLimiter } from './support/fixtures.js'

const rate = '1/h'
const limiterBy = (key) => manualLimiter({ rate, key }).limiter
const reportedKey = (limiter, subject) => limiter.take(subject).limits[0].key

function shareABucket(limiter, first, second) {
  expect(limiter.take(first).allowed).toBe(true)
  return !limiter.take(second).allowed
}

describe('text keys', () => {
  const long = 'k'.repeat(200)

  it.each([
    ['alice', 'Alice'],
    ['a', 'a '],
    ['__proto__', 'constructor'],
    [`${long}1`, `${long}2`],
    [`${long}\ud800`, `${long}\ud801`],
  ])('keep apart subjects that differ (%#)', (first, second) => {
    const limiter = limiterBy(undefined)
    expect(shareABucket(limiter, first, second)).toBe(false)
    expect(limiter.take(first).allowed).toBe(false)
  })

  it.each([
    { subject: 'k'.repeat(128), hashed: false },
    { subject: 'k'.repeat(129), hashed: true },
    { subject: 'é'.repeat(64), hashed: false },
    { subject: 'é'.repeat(65), hashed: true },
  ])('are hashed beyond 128 bytes (%#)', ({ subject, hashed }) => {
    const key = reportedKey(limiterBy(undefined), subject)
    expect(key !== subject).toBe(hashed)
    expect(Buffer.byteLength(key)).toBeLessThanOrEqual(128)
  })

  it('do not collide with the hash of a long key', () => {
    const hash = reportedKey(limiterBy(undefined), long)
    expect(shareABucket(limiterBy(undefined), long, hash)).toBe(false)
  })

  it('read a number as its text', () => {
    expect(
      shareABucket(
        limiterBy((id) => id),
        0,
        '0',
      ),
    ).toBe(true)
  })

  it.each([[undefined], [null], [''], [{}], [NaN]])('cannot be %o', (subject) => {
    for (const key of [undefined, (value) => value]) {
      expect(errorFrom(() => limiterBy(key).take(subject)).code).toBe('SPILLWAY_INVALID_KEY')
    }
  })
})

describe('combined keys', () => {
  const pair = [([first]) => first, ([, second]) => second]

  it('give one bucket to a combination', () => {
    expect(shareABucket(limiterBy(pair), ['a', 'b'], ['a', 'b'])).toBe(true)
  })

  it('never collide, whatever the parts hold', () => {
    const marks = [...':|, /\\"#%\0\x1f', '1:', '","', 'a']
    const parts = [...marks, ...marks.flatMap((mark) => [`a${mark}`, `${mark}a`, `a${mark}a`])]
    const distinct = [...new Set(parts)]
    const limiter = limiterBy(pair)
    const subjects = distinct.flatMap((first) => distinct.map((second) => [first, second]))
    expect(subjects.filter((subject) => !limiter.take(subject).allowed)).toEqual([])
  })
})

describe('address keys', () => {
  it.each([
    ['203.0.113.7', '::ffff:203.0.113.7', true],
    ['203.0.113.7', '::FFFF:cb00:7107', true],
    ['203.0.113.7', '203.0.113.8', false],
    ['2001:db8:0:1::1', '2001:DB8:0:ff::2', true],
    ['2001:db8:0:1::1', '2001:db8:0:100::1', false],
  ])('%s and %s share a bucket: %s', (first, second, shared) => {
    expect(shareABucket(limiterBy('ip'), first, second)).toBe(shared)
  })

  it('reject text that is no address', () => {
    expect(errorFrom(() => limiterBy('ip').take('alice')).code).toBe('SPILLWAY_INVALID_KEY')
  })
})

describe('header keys', () => {
  it('tell secrets apart without reporting them', () => {
    const limiter = limiterBy({ header: 'x-api-key' })
    expect(shareABucket(limiter, 'secret-1', 'secret-2')).toBe(false)
    const refusal = limiter.take('secret-1')
    expect(refusal.allowed).toBe(false)
    expect(JSON.stringify(refusal)).not.toContain('secret')
  })
})

describe('limiters on one store', () => {
  const named = (name, limit) => ({ name, limits: [{ name: limit, rate }] })

  it.each([
    [{ rate }, { rate }, false],
    [{ rate, name: 'api' }, { rate, name: 'api' }, true],
    [{ rate, name: 'api' }, { rate, name: 'login' }, false],
    [named('api', 'user'), named('api', 'user'), true],
    [named('api', 'user'), named('api', 'tenant'), false],
    [named('a:b', 'c'), named('a', 'b:c'), false],
  ])('%j and %j share buckets: %s', (first, second, shared) => {
    const store = memoryStore()
    createLimiter({ ...first, store }).take('a')
    expect(createLimiter({ ...second, store }).take('a').allowed).toBe(!shared)
  })
})
