import { createLimiter } from '@spillway/core'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { RefusedError, throttle } from '../src/index.js'

const limiterOf = (options) => createLimiter({ rate: '1/s', clock: () => Date.now(), ...options })

beforeEach(() => void vi.useFakeTimers({ now: 0 }))
afterEach(() => void vi.useRealTimers())

async function timesOf(calls) {
  await vi.advanceTimersByTimeAsync(10_000)
  return Promise.all(calls)
}

describe('throttle', () => {
  it('keeps this, the arguments, the result and the error', async () => {
    const add = throttle(function (a, b) {
      return this.base + a + b
    }, limiterOf())
    expect(await add.call({ base: 1 }, 2, 3)).toBe(6)
    await expect(throttle(() => JSON.parse('{'), limiterOf())()).rejects.toThrow(SyntaxError)
  })

  it.for([
    ['no option', {}, ['a', 'b', 'c'], [0, 1000, 2000]],
    ['key', { key: (name) => name }, ['a', 'a', 'b'], [0, 1000, 0]],
    ['a fixed cost', { cost: 0.5 }, [1, 2, 3], [0, 0, 500]],
    ['cost', { cost: (size) => size }, [1, 0.25, 1], [0, 250, 1250]],
    ['priority', { priority: (rank) => rank }, [0, 0, 1], [0, 2000, 1000]],
  ])('spaces calls by %s', async ([, options, args, times]) => {
    const call = throttle(() => Date.now(), limiterOf(), options)
    expect(await timesOf(args.map((arg) => call(arg)))).toEqual(times)
  })

  it.for([
    ['never fits', { cost: 2 }],
    ['would pass maxWait', { maxWait: '10ms' }],
    ['finds the line full', { maxTotal: 0 }],
    ['waits as the limiter closes', {}, (limiter) => limiter.close()],
  ])('rejects a call that %s', async ([, options, act]) => {
    const [fn, limiter] = [vi.fn(), limiterOf()]
    limiter.take('default')
    const outcome = throttle(fn, limiter, options)().catch((error) => error)
    await act?.(limiter)
    expect(await outcome).toBeInstanceOf(RefusedError)
    expect(await outcome).toMatchObject({ code: 'SPILLWAY_REFUSED', decision: { allowed: false } })
    expect(fn).not.toHaveBeenCalled()
  })

  it("gives an aborted call's place to the next", async () => {
    const controller = new AbortController()
    const call = throttle(() => Date.now(), limiterOf(), { signal: (signal) => signal })
    const calls = [call(), call(controller.signal).catch((reason) => reason), call()]
    controller.abort('enough')
    expect(await timesOf(calls)).toEqual([0, 'enough', 1000])
  })

  it('rejects when an option function throws', async () => {
    await expect(throttle(vi.fn(), limiterOf(), { key: (user) => user.id })()).rejects.toThrow(TypeError)
  })

  it.for([{ cots: 1 }, { cost: -1 }, { maxWait: 'soon' }, { priority: 'high' }, { signal: {} }])(
    'throws at set-up for %o',
    (options) => {
      expect(() => throttle(vi.fn(), limiterOf(), options)).toThrow(`cannot use ${Object.keys(options)[0]}`)
    },
  )

  it('throws without a function or a limiter', () => {
    expect(() => throttle(undefined, limiterOf())).toThrow('cannot use fn')
    expect(() => throttle(vi.fn(), { rate: '1/s' })).toThrow('cannot use limiter')
  })
})
