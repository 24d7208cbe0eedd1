import { execFileSync } from 'node:child_process'
import { createLimiter } from '@spillway/core'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { admitted, HOUR, manualLimiter, MINUTE, SECOND } from './support/fixtures.js'

const keys = (count, prefix = 'key') => Array.from({ length: count }, (_, index) => `${prefix}-${index}`)

describe('the bound', () => {
  it('holds under a flood, counts what it evicts, and keeps serving', () => {
    const { limiter, store, advance } = manualLimiter({ rate: '2/h' }, { maxKeys: 100 })
    admitted(limiter, 'drained', 2)
    for (const key of keys(1000)) {
      expect(limiter.take(key).allowed).toBe(true)
      expect(store.stats().keys).toBeLessThanOrEqual(100)
    }
    expect(store.stats()).toEqual({ keys: 100, evicted: 901 })
    expect(limiter.take('drained').allowed).toBe(false)
    advance(HOUR)
    store.sweep()
    expect(store.stats()).toEqual({ keys: 0, evicted: 901 })
  })

  it('forgets the fullest buckets first', () => {
    const { limiter } = manualLimiter({ rate: '10/h' }, { maxKeys: 200 })
    const drained = keys(150, 'drained')
    for (const key of drained) limiter.take(key, 10)
    for (const key of keys(10_000)) limiter.take(key)
    expect(drained.filter((key) => limiter.peek(key).allowed)).toEqual([])
  })

  it('still limits a newcomer to a store of drained buckets', () => {
    const { limiter } = manualLimiter({ rate: '3/h' }, { maxKeys: 10 })
    for (const key of keys(10)) limiter.take(key, 3)
    expect(admitted(limiter, 'newcomer', 10)).toBe(3)
  })

  it('covers all limits together, and keeps their buckets apart while it evicts', () => {
    const limits = [
      { name: 'user', rate: '50/h' },
      { name: 'burst', rate: '90/h' },
      { name: 'service', rate: '30/h', key: 'global' },
    ]
    const { limiter, store } = manualLimiter({ limits }, { maxKeys: 8 })
    limiter.take('first', 5)
    keys(20).forEach((key, index) => {
      expect(limiter.take(key).limits.map(({ remaining }) => remaining)).toEqual([49, 89, 24 - index])
      expect(store.stats().keys).toBeLessThanOrEqual(8)
    })
  })
})

describe('sweep', () => {
  it('drops the full buckets, and leaves the others as they were while the store shrinks', () => {
    const { limiter, store, advance } = manualLimiter({ rate: '1/s', capacity: 100 })
    const costOf = (index) => (index % 100 === 0 ? 2 + index / 100 : 1)
    keys(5000).forEach((key, index) => limiter.take(key, costOf(index)))
    advance(SECOND - 1)
    store.sweep()
    expect(store.stats().keys).toBe(5000)
    advance(1)
    store.sweep()
    expect(store.stats()).toEqual({ keys: 50, evicted: 0 })
    expect(keys(5000).map((key) => limiter.peek(key).remaining)).toEqual(
      keys(5000).map((_, index) => 101 - costOf(index)),
    )
  })
})

describe('clear', () => {
  it('empties the store, which goes on working', () => {
    const { limiter, store } = manualLimiter({ rate: '2/h' })
    for (const key of keys(3)) limiter.take(key, 2)
    store.clear()
    expect(store.stats().keys).toBe(0)
    expect(admitted(limiter, 'key-1', 5)).toBe(2)
  })
})

describe('timers', () => {
  beforeEach(() => void vi.useFakeTimers())
  afterEach(() => void vi.useRealTimers())

  it('are one for any number of keys, and free full buckets unasked', () => {
    const limiter = createLimiter({ rate: '1/s' })
    for (const key of keys(20_000)) limiter.take(key)
    expect(vi.getTimerCount()).toBe(1)
    vi.advanceTimersByTime(MINUTE)
    expect(limiter.stats().keys).toBe(0)
  })

  it('are released by close, which may be called twice', async () => {
    const limiter = createLimiter()
    limiter.take('a')
    await limiter.close()
    expect(vi.getTimerCount()).toBe(0)
    await expect(limiter.close()).resolves.toBeUndefined()
  })

  it('go on for a store that another limiter still uses', async () => {
    const { limiter, store, advance } = manualLimiter({ rate: '1/s' })
    limiter.take('a')
    await createLimiter({ store }).close()
    advance(SECOND)
    vi.advanceTimersByTime(MINUTE)
    expect(store.stats().keys).toBe(0)
  })
})

describe('a process with an unclosed limiter', () => {
  it('exits by itself', () => {
    const script = "console.log(require('@spillway/core').createLimiter({ rate: '1/day' }).take('a').allowed)"
    const options = { cwd: import.meta.dirname, encoding: 'utf8', timeout: 20 * SECOND }
    expect(execFileSync(process.execPath, ['--eval', script], options)).toMatch(/true/)
  })
})
