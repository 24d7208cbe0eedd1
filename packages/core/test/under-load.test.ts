import { createLimiter, underLoad } from '@spillway/core'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { errorFrom } from './support/fixtures.js'

beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout'] }))
afterEach(() => {
  vi.useRealTimers()
  vi.restoreAllMocks()
})

/** Reads the scale every 50 ms, and returns the last value. */
function readFor(ms, read) {
  for (let passed = 0; passed < ms; passed += 50) {
    read()
    vi.advanceTimersByTime(50)
  }
  return read()
}

/** Returns a function that moves the clock while no timer runs. */
function blockableLoop() {
  let now = 0
  vi.spyOn(process, 'hrtime').mockImplementation(() => [Math.floor(now / 1000), (now % 1000) * 1e6])
  return (ms) => (now += ms)
}

describe('underLoad', () => {
  it('cuts quickly down to its floor, recovers gradually, and then rests', () => {
    let load = 5
    const scale = underLoad({ signal: () => load, target: 5, floor: 0.2, recovery: '10s' })
    expect(readFor(1000, scale)).toBe(1)
    load = 6
    expect(readFor(500, scale)).toBe(0.2)
    load = 0
    expect(readFor(3000, scale)).toBeCloseTo(0.5)
    vi.advanceTimersByTime(6000)
    expect(vi.getTimerCount()).toBe(0)
    expect(scale()).toBe(1)
  })

  it.each([
    [30, 1],
    [31, 0.8],
    [5000, 0.8],
  ])('after one event-loop delay of %i ms is %d', (delay, expected) => {
    const block = blockableLoop()
    const scale = underLoad()
    scale()
    block(50 + delay)
    vi.advanceTimersByTime(50)
    expect(scale()).toBe(expected)
  })

  it('cuts during a backlog that keeps its timer from running', () => {
    const block = blockableLoop()
    const scale = underLoad()
    const values = Array.from({ length: 80 }, () => (block(5), scale()))
    expect([...new Set(values)]).toEqual([1, 0.5, 0.25, 0.125, 0.0625, 0.05])
  })

  it.each([
    ['throws', () => JSON.parse('{')],
    ['returns NaN', () => NaN],
    ['rejects', () => Promise.reject(new Error('down'))],
  ])('holds the scale while its signal %s, and reports once', (_, bad) => {
    let signal = () => 9
    const scale = underLoad({ signal: () => signal(), target: 1 })
    const limiter = createLimiter({ rate: '100/s', scale })
    const report = vi.fn()
    limiter.on('optionError', report)
    const capacity = () => limiter.peek('a').limits[0].capacity
    expect(readFor(50, capacity)).toBe(80)
    signal = bad
    expect(readFor(1000, capacity)).toBe(80)
    expect(report).toHaveBeenCalledExactlyOnceWith(expect.any(Error), 'scale')
    signal = () => 0
    expect(readFor(3000, capacity)).toBe(100)
  })

  it.each([
    ['target', { signal: () => 1 }],
    ['signal', { signal: 1, target: 1 }],
    ['floor', { floor: 0 }],
    ['floor', { floor: 2 }],
    ['recovery', { recovery: 'soon' }],
  ])('refuses a bad %s', (option, options) => {
    expect(errorFrom(() => underLoad(options)).option).toBe(option)
  })
})
