// The memory store's hash table, held to a Map.
import * as fc from 'fast-check'
import { expect, it } from 'vitest'
import { Bucket } from '../src/algorithms/bucket.js'
import { createBucketConfig } from '../src/algorithms/bucket-config.js'
import { packKey } from '../src/stores/memory/packed-key.js'
import { bucketTable } from '../src/stores/memory/memory-store.js'

const rules = [1, 2].map((tokens) => createBucketConfig({ tokens, per: 86_400_000 }, 1e6))
const bucketOf = (number, anchor) =>
  Object.assign(new Bucket(), { rule: rules[number % 2], spent: 1e6 + number, fading: number, anchor })

it('holds what a Map would, for keys of any characters', () => {
  const unit = fc.constantFrom('a', '\0', '\x7f', '\x80', '\xff', '\u0140', '\uffff', '\ud800', '😀')
  const key = fc.oneof(fc.string({ unit, maxLength: 2 }), fc.string({ unit, maxLength: 60, size: 'max' }))
  const step = fc.tuple(fc.constantFrom('a', 'b'), key, fc.constantFrom('read', 'write', 'remove'), fc.nat())
  const property = fc.property(fc.array(step, { maxLength: 400, size: 'max' }), (steps) => {
    const table = bucketTable(1000)
    const model = new Map()
    const now = table.now()
    for (const [keyspace, key, action, number] of steps) {
      const bucket = action === 'write' ? bucketOf(number, now) : new Bucket()
      if (action === 'read') table.read(keyspace, key)
      else table.write(keyspace, key, model.set(keyspace + key, bucket).get(keyspace + key), now)
    }
    expect(steps.map(([keyspace, key]) => table.read(keyspace, key))).toEqual(
      steps.map(([keyspace, key]) => model.get(keyspace + key) ?? new Bucket()),
    )
    expect(table.stats().keys).toBe([...model.values()].filter(({ rule }) => rule).length)
    table.clear()
  })
  return fc.assert(property, { seed: 15, numRuns: 60 })
})

it('keeps every bucket while it spreads over shards, and while it shrinks', () => {
  const table = bucketTable(1e6)
  const now = table.now()
  const numbers = Array.from({ length: 40_000 }, (_, number) => number)
  const wrong = (isKept) =>
    numbers.filter((n) => table.read('limit', `ключ${n}`).spent !== (isKept(n) ? 1e6 + n : 0))
  for (const n of numbers) {
    table.write('limit', `ключ${n}`, bucketOf(n, now), now)
    table.read('limit', `ключ${n >> 1}`)
  }
  expect(wrong(() => true)).toEqual([])
  for (const n of numbers) if (n % 50 !== 0) table.write('limit', `ключ${n}`, new Bucket(), now)
  table.sweep()
  expect(wrong((n) => n % 50 === 0)).toEqual([])
  table.clear()
})

it.each([
  ['addresses of one domain', (n) => `customer.${String(n).padStart(7, '0')}@mail.example.com`],
  ['IPv4 addresses', (n) => `10.0.${n >> 8}.${n & 255}`],
  ['keys of two letters', (n) => n.toString(2).padStart(16, '0')],
])('spreads %s evenly', (_, keyAt) => {
  const low = new Array(128).fill(0)
  const high = new Array(128).fill(0)
  for (let n = 0; n < 64_000; n++) {
    const hash = packKey(keyAt(n))
    low[hash & 127]++
    high[hash >>> 25]++
  }
  // The mean is 500, and chance moves a count by about 22.
  expect(Math.max(...low, ...high)).toBeLessThan(750)
})
