import { EventEmitter, getEventListeners, on } from 'node:events'
import { PassThrough } from 'node:stream'
import { setImmediate as turn } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { pace, RefusedError } from '../src/index.js'

const DONE = { done: true, value: undefined }

function setUp(next = async () => ({ done: false, value: 'item' })) {
  const source = { next: vi.fn(next), return: vi.fn(async () => DONE), [Symbol.asyncIterator]: () => source }
  const limiter = createLimiter({ rate: '1/h' })
  const controller = new AbortController()
  const paced = pace(source, limiter, { signal: controller.signal })
  return {
    source,
    limiter,
    controller,
    paced,
    listeners: () => getEventListeners(controller.signal, 'abort'),
  }
}

describe('pace', () => {
  it('pulls only when a token is due, also for overlapping calls', async () => {
    vi.useFakeTimers({ now: 0 })
    onTestFinished(() => void vi.useRealTimers())
    function* times() {
      for (;;) yield Date.now()
    }
    const paced = pace(times(), createLimiter({ rate: '1/s', clock: () => Date.now() }))
    const pulls = [paced.next(), paced.next(), paced.next()]
    await vi.advanceTimersByTimeAsync(5000)
    expect((await Promise.all(pulls)).map(({ value }) => value)).toEqual([0, 1000, 2000])
  })

  it('gives every limit back the tokens of the pull that finds the end', async () => {
    const limits = [
      { name: 'hour', rate: '10/h' },
      { name: 'day', rate: '20/d' },
    ]
    const limiter = createLimiter({ limits })
    const items = []
    for await (const item of pace([1, 2], limiter, { key: 'jobs', cost: 2 })) items.push(item)
    expect(items).toEqual([1, 2])
    expect(limiter.peek('jobs', 0).limits.map(({ remaining }) => remaining)).toEqual([6, 16])
  })

  it.for([
    ['return', ({ paced }) => paced.return(), DONE],
    ['an abort', ({ controller }) => controller.abort('enough'), 'enough'],
    ['a closed limiter', ({ limiter }) => limiter.close(), expect.any(RefusedError)],
  ])('stops waiting and closes the source on %s', async ([, stop, expected]) => {
    const context = setUp()
    const { paced, source, limiter, listeners } = context
    await paced.next()
    const outcome = paced.next().catch((reason) => reason)
    await turn()
    expect(limiter.stats().waiting).toBe(1)
    await stop(context)
    expect(await outcome).toEqual(expected)
    expect(await paced.next()).toEqual(DONE)
    expect(source.next).toHaveBeenCalledOnce()
    expect(source.return).toHaveBeenCalledOnce()
    expect([limiter.stats().waiting, listeners()]).toEqual([0, []])
  })

  it('closes the source on an abort between pulls', async () => {
    const { paced, source, controller } = setUp()
    controller.abort('enough')
    expect(source.return).toHaveBeenCalledOnce()
    await expect(paced.next()).rejects.toBe('enough')
  })

  it('pulls nothing under a signal that is already aborted', async () => {
    await expect(pace([1], createLimiter(), { signal: AbortSignal.abort('no') }).next()).rejects.toBe('no')
  })

  it('still delivers an item that was on its way at the abort', async () => {
    const { paced, controller } = setUp(async () => {
      controller.abort('enough')
      return { done: false, value: 'item' }
    })
    expect((await paced.next()).value).toBe('item')
    await expect(paced.next()).rejects.toBe('enough')
  })

  it("passes on the source's error, and lets go of the signal", async () => {
    const { paced, listeners } = setUp(() => Promise.reject(new Error('broken')))
    await expect(paced.next()).rejects.toThrow('broken')
    expect([await paced.next(), listeners()]).toEqual([DONE, []])
  })

  it.for([
    ['stream', () => new PassThrough()],
    ['emitter', () => on(new EventEmitter(), 'message')],
  ])('ends a pull from a silent %s, at no cost', async ([, open]) => {
    const limiter = createLimiter({ rate: '1/h' })
    const paced = pace(open(), limiter)
    const pull = paced.next()
    await turn()
    await paced.return()
    expect(await pull).toEqual(DONE)
    expect(limiter.peek('default').allowed).toBe(true)
  })

  it('throws at set-up', () => {
    expect(() => pace(5, createLimiter())).toThrow('cannot use iterable')
    expect(() => pace([], {})).toThrow('cannot use limiter')
    expect(() => pace([], createLimiter(), { cost: -1 })).toThrow('cannot use cost')
    expect(() => pace([], createLimiter(), { rate: '1/s' })).toThrow('not an option of pace')
  })
})
