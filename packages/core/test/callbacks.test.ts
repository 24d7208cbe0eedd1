import { setImmediate as nextTurn } from 'node:timers/promises'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { admitted, errorFrom, manualLimiter } from './support/fixtures.js'

const failure = new Error('lookup failed')
const throws = () => {
  throw failure
}
const rejects = () => Promise.reject(failure)

const readers = {
  key: ({ id }) => id,
  rate: ({ plan }) => plan,
  capacity: ({ burst }) => burst,
  cost: ({ weight }) => weight,
}
const alice = { id: 'alice', plan: '1/s', burst: 10, weight: 3 }
const bob = { id: 'bob', plan: '2/s', burst: 20, weight: 1 }
const firstOfAlice = { remaining: 7, resetMs: 3000, limits: [{ key: 'alice', capacity: 10 }] }
const firstOfBob = { remaining: 19, resetMs: 500, limits: [{ key: 'bob', capacity: 20 }] }

describe.each(Object.entries(readers))('a %s function', (option, read) => {
  const limiterWith = (replacement) => manualLimiter({ ...readers, [option]: replacement }).limiter

  it('is called once for a take, with the subject', () => {
    const spy = vi.fn(read)
    expect(limiterWith(spy).take(alice)).toMatchObject(firstOfAlice)
    expect(spy.mock.calls).toEqual([[alice]])
  })

  it('may be asynchronous, and overlapping takes keep their own values', async () => {
    const limiter = limiterWith(async (subject) => {
      if (subject === alice) await nextTurn()
      return read(subject)
    })
    expect(await Promise.all([limiter.take(alice), limiter.take(bob)])).toMatchObject([
      firstOfAlice,
      firstOfBob,
    ])
  })

  it('lets no extra take through while it is pending', async () => {
    const limiter = limiterWith(async (subject) => read(subject))
    const decisions = await Promise.all(Array.from({ length: 50 }, () => limiter.take(alice)))
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(3)
  })

  it('may call the limiter itself', () => {
    let inner
    const limiter = limiterWith((subject) => {
      if (subject === alice) inner = limiter.take(bob)
      return read(subject)
    })
    expect([limiter.take(alice), inner]).toMatchObject([firstOfAlice, firstOfBob])
  })

  it.each([throws, rejects])('that fails (%o) passes its error on, and charges nothing', async (fail) => {
    const limiter = limiterWith(vi.fn(read).mockImplementationOnce(fail))
    await expect(async () => limiter.take(alice)).rejects.toBe(failure)
    expect(limiter.take(alice)).toMatchObject(firstOfAlice)
  })
})

describe('several failing functions', () => {
  // Vitest fails the run if either rejection goes unhandled.
  it.each([
    { rate: rejects, cost: throws },
    { rate: throws, cost: rejects },
    { rate: rejects, cost: rejects },
  ])('give one error: %o', async (options) => {
    await expect(async () => manualLimiter(options).limiter.take('a')).rejects.toBe(failure)
    await nextTurn()
  })
})

describe('a decision listener', () => {
  it('hears each take with its subject, until it unsubscribes', () => {
    const { limiter } = manualLimiter({ rate: '1/h' })
    const listener = vi.fn()
    const unsubscribe = limiter.on('decision', listener)
    const heard = [limiter.take('a'), limiter.take('a')].map((decision) => [decision, 'a'])
    limiter.peek('a')
    unsubscribe()
    limiter.take('a')
    expect(listener.mock.calls).toEqual(heard)
  })

  it('does not make the next listener miss an event by unsubscribing', () => {
    const { limiter } = manualLimiter({})
    const unsubscribe = limiter.on('decision', () => unsubscribe())
    const next = vi.fn()
    limiter.on('decision', next)
    limiter.take('a')
    expect(next).toHaveBeenCalledOnce()
  })

  it('may call the limiter itself', () => {
    const { limiter } = manualLimiter(readers)
    let inner
    limiter.on('decision', (_, subject) => {
      if (subject === alice) inner = limiter.take(bob)
    })
    expect([limiter.take(alice), inner]).toMatchObject([firstOfAlice, firstOfBob])
  })

  it.each([throws, rejects])('that fails (%o) harms nothing, and is reported once', async (fail) => {
    const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    onTestFinished(() => warn.mockRestore())
    const { limiter } = manualLimiter({ rate: '2/h' })
    const next = vi.fn()
    limiter.on('decision', fail)
    limiter.on('decision', next)
    expect(admitted(limiter, 'a', 3)).toBe(2)
    await nextTurn()
    expect(next).toHaveBeenCalledTimes(3)
    expect(warn.mock.calls).toMatchObject([[expect.anything(), { code: 'SPILLWAY_LISTENER_FAILED' }]])
  })

  it('cannot be added for an unknown event', () => {
    expect(errorFrom(() => manualLimiter({}).limiter.on('decison', () => {})).message).toContain('decision')
  })
})
