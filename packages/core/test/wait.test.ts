import { AsyncLocalStorage } from 'node:async_hooks'
import { getEventListeners } from 'node:events'
import { createLimiter, SpillwayError } from '@spillway/core'
import { describe, expect, it, vi } from 'vitest'
import { distantStore, advanceFakeTimers, waitingLimiter } from './support/waiting.js'

const EMPTY = { rate: '1/s', capacity: 5, initial: 0 }

describe('order', () => {
  it('serves in order of arrival, and no cheaper waiter passes', async () => {
    const { join, log, limiter, timers } = waitingLimiter(EMPTY)
    join('a', 'key', { cost: 3, maxWait: '1min' })
    join('b')
    join('c', 'key', { cost: 0.5 })
    await advanceFakeTimers(4500)
    expect(log).toEqual(['a allowed 3000', 'b allowed 4000', 'c allowed 4500'])
    expect(limiter.stats()).toMatchObject({ allowed: 3, refused: 0, waiting: 0, queued: 3 })
    expect(timers()).toBe(0)
  })

  it('lets a higher priority pass, from the option or the call', async () => {
    const { join, log } = waitingLimiter({ ...EMPTY, key: 'global', priority: (rank) => rank })
    join('low', -1)
    join('usual', 0)
    join('high', 1)
    join('highest', 0, { priority: 2 })
    await advanceFakeTimers(4000)
    expect(log).toEqual([
      'highest allowed 1000',
      'high allowed 2000',
      'usual allowed 3000',
      'low allowed 4000',
    ])
  })

  it('refuses a take behind waiters, with a wait that counts them', async () => {
    const { join, limiter } = waitingLimiter(EMPTY)
    join('a', 'key', { cost: 3 })
    await advanceFakeTimers(2000)
    expect(limiter.peek('key')).toMatchObject({ allowed: false, retryAfterMs: 2000 })
    expect(limiter.take('key')).toMatchObject({ allowed: false, retryAfterMs: 2000 })
    await advanceFakeTimers(2000)
    expect(limiter.take('key').allowed).toBe(true)
  })

  it('gives a common limit to the earliest waiter that its own limit allows', async () => {
    const { join, log } = waitingLimiter({
      limits: [
        { name: 'user', rate: '1/10s' },
        { name: 'all', key: 'global', rate: '1/s' },
      ],
    })
    for (const label of ['a1', 'a2', 'b1', 'c1']) join(label, label[0])
    await advanceFakeTimers(10_000)
    expect(log).toEqual(['a1 allowed 0', 'b1 allowed 1000', 'c1 allowed 2000', 'a2 allowed 10000'])
  })

  it('sleeps on one timer, and does not poll', async () => {
    const { join, log, memory, timers } = waitingLimiter(EMPTY)
    for (const key of 'abc') join(key, key)
    const apply = vi.spyOn(memory, 'apply')
    expect(timers()).toBe(1)
    await advanceFakeTimers(999)
    expect(apply).not.toHaveBeenCalled()
    await advanceFakeTimers(1)
    expect(log).toEqual(['a allowed 1000', 'b allowed 1000', 'c allowed 1000'])
  })

  it('resumes each waiter in its own async context', async () => {
    const limiter = createLimiter({ rate: '200/s', initial: 0 })
    const context = new AsyncLocalStorage()
    const resume = (id) => context.run(id, () => limiter.wait('key').then(() => context.getStore()))
    expect(await Promise.all([1, 2, 3].map(resume))).toEqual([1, 2, 3])
  })
})

describe('a quick line', () => {
  async function drain(options, count, waitOptions) {
    const { join, log, memory } = waitingLimiter({ rate: '1000/s', initial: 0, ...options })
    for (let index = 0; index < count; index++) join(index, 'key', waitOptions)
    const apply = vi.spyOn(memory, 'apply')
    await advanceFakeTimers(count + 10)
    const lateness = log.map((entry, index) => Number(entry.split(' ')[2]) - (index + 1))
    return { log, lateness, wakings: apply.mock.calls.length - count }
  }

  it('wakes seldom, and makes nobody later than 1% of the wait or 10 ms', async () => {
    const { lateness, wakings } = await drain({}, 3000)
    expect(lateness).toHaveLength(3000)
    expect(lateness.filter((ms, index) => ms < 0 || ms > Math.min(10, (index + 1) / 100))).toEqual([])
    expect(wakings).toBeLessThan(700)
  })

  it.each([1, 2, 5])('wastes no refill at a capacity of %i', async (capacity) => {
    const { lateness } = await drain({ capacity }, 3000)
    expect(lateness).toHaveLength(3000)
    expect(Math.max(...lateness)).toBeLessThan(capacity)
  })

  it('wastes none of a sliding window', async () => {
    const { join, log } = waitingLimiter({ rate: '20/20ms', algorithm: 'sliding-window' })
    for (let index = 0; index < 2000; index++) join(index)
    await advanceFakeTimers(2150)
    expect(log).toHaveLength(2000)
  })

  it('leaves no token lying on a shared store, where another process would take it', async () => {
    const asShared = (memory) => ({
      shared: true,
      apply: async (kind, bucketRequests) => memory.apply(kind, bucketRequests),
    })
    const { join, memory, log } = waitingLimiter({ rate: '1000/s', initial: 0 }, asShared)
    const other = createLimiter({ name: 'test', rate: '1000/s', initial: 0, store: memory })
    for (let index = 0; index < 1000; index++) join(index)
    for (let ms = 0; ms < 1000; ms++) {
      await advanceFakeTimers(1)
      other.take('key')
    }
    expect(log).toHaveLength(1000)
  })

  it('admits a waiter whose token is due at its maxWait', async () => {
    const { log } = await drain({}, 2003, { maxWait: 2003 })
    expect(log.filter((entry) => entry.includes('allowed'))).toHaveLength(2003)
  })
})

describe('bounds', () => {
  it.each([
    ['a capacity of 0', { rate: '1/s', capacity: 0 }, 1],
    ['a rate of 0', { rate: '0/s', capacity: 1, initial: 0 }, 1],
    ['a cost above the capacity', EMPTY, 6],
  ])('refuses at once with %s', async (_, options, cost) => {
    const { limiter } = waitingLimiter(options)
    expect(await limiter.wait('key', { cost })).toMatchObject({ allowed: false, retryAfterMs: Infinity })
    expect(limiter.stats().queued).toBe(0)
  })

  it.each([{ maxWait: '2s' }, { maxPerKey: 2 }, { maxTotal: 2 }])('holds two with %o', async (bounds) => {
    const { join, log } = waitingLimiter(EMPTY)
    for (const label of 'abc') join(label, 'key', bounds)
    await advanceFakeTimers(3000)
    expect(log).toEqual(['c refused 0', 'a allowed 1000', 'b allowed 2000'])
  })

  it('holds 10,000 by default, over all keys', async () => {
    const { limiter } = waitingLimiter(EMPTY)
    for (let index = 0; index < 10_000; index++) limiter.wait(`key ${index}`)
    expect((await limiter.wait('another')).allowed).toBe(false)
    expect(limiter.stats().waiting).toBe(10_000)
  })

  it('refuses an overtaken waiter at maxWait, with a current wait', async () => {
    const { join, log } = waitingLimiter(EMPTY)
    const overtaken = join('a', 'key', { maxWait: 1500 })
    join('b', 'key', { priority: 1, cost: 3 })
    await advanceFakeTimers(3000)
    expect(log).toEqual(['a refused 1500', 'b allowed 3000'])
    expect((await overtaken).retryAfterMs).toBe(2500)
  })

  it.each([
    { cost: -1 },
    { cost: NaN },
    { priority: NaN },
    { maxWait: 'soon' },
    { maxWait: '25 days' },
    { maxPerKey: -1 },
    { maxTotal: 1.5 },
    { signal: {} },
    { timeout: 5 },
  ])('rejects %o, and charges nothing', async (options) => {
    const { limiter } = waitingLimiter({ rate: '1/s' })
    await expect(limiter.wait('key', options)).rejects.toBeInstanceOf(SpillwayError)
    expect(limiter.take('key').allowed).toBe(true)
  })
})

describe('abort', () => {
  it('gives up the place at no cost, and rejects with the reason', async () => {
    const { join, log, limiter } = waitingLimiter(EMPTY)
    const controller = new AbortController()
    const aborted = join('a', 'key', { signal: controller.signal })
    join('b')
    await advanceFakeTimers(200)
    controller.abort('enough')
    await expect(aborted).rejects.toBe('enough')
    await advanceFakeTimers(800)
    expect(log).toEqual(['a rejected 200', 'b allowed 1000'])
    expect(limiter.stats()).toMatchObject({ allowed: 1, refused: 0 })
  })

  it('charges nothing for a signal that is already aborted', async () => {
    const { limiter } = waitingLimiter({ rate: '1/s' })
    await expect(limiter.wait('key', { signal: AbortSignal.abort('early') })).rejects.toBe('early')
    expect(limiter.take('key').allowed).toBe(true)
  })

  it.each([0, 1])('admits none of those who share a signal (second priority %i)', async (priority) => {
    const { join, log, limiter, timers } = waitingLimiter(EMPTY)
    const controller = new AbortController()
    const { signal } = controller
    join('a', 'key', { signal, cost: priority === 0 ? 5 : 2 })
    join('b', 'key', { signal, cost: priority === 0 ? 2 : 5, priority })
    await advanceFakeTimers(3000)
    controller.abort()
    await advanceFakeTimers(0)
    expect(log.toSorted()).toEqual(['a rejected 3000', 'b rejected 3000'])
    expect(limiter.peek('key').remaining).toBe(3)
    expect(timers()).toBe(0)
  })

  it('keeps one listener on a signal, and only while somebody waits', async () => {
    const { join } = waitingLimiter(EMPTY)
    const { signal } = new AbortController()
    for (const round of [1, 2]) {
      for (let index = 0; index < 20; index++) join(round, 'key', { signal })
      expect(getEventListeners(signal, 'abort')).toHaveLength(1)
      await advanceFakeTimers(20_000)
      expect(getEventListeners(signal, 'abort')).toHaveLength(0)
    }
  })
})

describe.each([
  ['in memory', undefined],
  ['on a shared store', (memory) => distantStore(1, memory)],
])('changes %s', (_, wrapStore) => {
  async function withWaiter() {
    const fixture = waitingLimiter({ rate: '1/h' }, wrapStore)
    fixture.limiter.take('key')
    const waiting = fixture.join('a', 'key', { maxWait: '2h' })
    await advanceFakeTimers(10)
    expect(fixture.limiter.stats().waiting).toBe(1)
    return { ...fixture, waiting }
  }

  it.each([
    ['a refund', (limiter) => limiter.refund('key'), true],
    ['a reset', (limiter) => limiter.reset('key'), true],
    ['a faster rate', (limiter) => limiter.update({ rate: '100/s', capacity: 1 }), true],
    ['a larger capacity', (limiter) => limiter.update({ capacity: 2 }), true],
    ['lifting the limit', (limiter) => limiter.update({ rate: 'unlimited' }), true],
    ['a capacity of 0', (limiter) => limiter.update({ capacity: 0 }), false],
    ['close', (limiter) => limiter.close(), false],
  ])('%s ends the wait', async (_, change, allowed) => {
    const { limiter, log, timers } = await withWaiter()
    change(limiter)
    await advanceFakeTimers(30)
    expect(log).toEqual([expect.stringContaining(allowed ? 'allowed' : 'refused')])
    expect(timers()).toBe(0)
  })

  it('lets nobody wait after close', async () => {
    const { limiter, join, log } = await withWaiter()
    await limiter.close()
    join('b')
    await advanceFakeTimers(10)
    expect(log[1]).toContain('b refused')
  })
})

describe('while a try is with a shared store', () => {
  /** Stops when the store has decided the waiter's second try, and its answer is on the way. */
  async function midTry() {
    const fixture = waitingLimiter(EMPTY, (memory) => distantStore(10, memory))
    const controller = new AbortController()
    fixture.join('a', 'key', { signal: controller.signal })
    await advanceFakeTimers(1035)
    return { ...fixture, controller }
  }
  async function remaining(limiter) {
    const peeking = limiter.peek('key')
    await advanceFakeTimers(20)
    return (await peeking).remaining
  }

  it('refunds a waiter that leaves', async () => {
    const { limiter, controller, log } = await midTry()
    controller.abort()
    await advanceFakeTimers(50)
    expect(log).toEqual(['a rejected 1035'])
    expect(await remaining(limiter)).toBe(1)
  })

  it('keeps the charge of a waiter that is admitted as the limiter closes', async () => {
    const { limiter, log } = await midTry()
    await limiter.close()
    await advanceFakeTimers(50)
    expect(log).toEqual([expect.stringContaining('a allowed')])
    expect(await remaining(limiter)).toBe(0)
  })

  it('does not miss an update', async () => {
    const { limiter, join, log } = waitingLimiter({ rate: '1/h' }, (memory) => distantStore(10, memory))
    limiter.take('key')
    join('a')
    await advanceFakeTimers(100)
    limiter.update({ rate: '2/h', capacity: 1 })
    await advanceFakeTimers(15)
    limiter.update({ rate: '100/s', capacity: 1 })
    await advanceFakeTimers(200)
    expect(log).toEqual([expect.stringContaining('a allowed')])
  })

  it('sends many tries in one round trip', async () => {
    const { join, log } = waitingLimiter({ rate: '1000/s', initial: 0 }, (memory) => distantStore(10, memory))
    for (let index = 0; index < 500; index++) join(index)
    await advanceFakeTimers(700)
    expect(log.map((entry) => parseInt(entry))).toEqual([...Array(500).keys()])
  })
})
