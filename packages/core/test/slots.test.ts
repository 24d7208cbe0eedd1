import { execFileSync } from 'node:child_process'
import { setImmediate } from 'node:timers/promises'
import { createLimiter, memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'

describe('concurrent', () => {
  it('holds a slot until the decision is released or disposed of', async () => {
    const limiter = createLimiter({ concurrent: ' 2 ' })
    const { release } = limiter.take('k')
    {
      await using slot = await limiter.wait('k')
      expect([slot.remaining, limiter.stats().slotsInUse]).toEqual([0, 2])
      expect(limiter.take('k')).toMatchObject({ allowed: false, retryAfterMs: 1000 })
    }
    release()
    release()
    expect([limiter.stats().slotsInUse, limiter.peek('k').remaining]).toEqual([0, 2])
  })

  it("takes one slot whatever the other limits' cost, or its own cost", () => {
    const limits = [
      { name: 'one', concurrent: 5 },
      { name: 'own', concurrent: 5, cost: 2 },
      { name: 'rate', rate: '9/day' },
    ]
    const decision = createLimiter({ limits, cost: 3 }).take('k')
    expect(decision.limits.map(({ remaining }) => remaining)).toEqual([4, 3, 6])
    expect(createLimiter({ concurrent: 5 }).take('k', 6).retryAfterMs).toBe(Infinity)
  })

  it('may be a function, be unlimited, and be lowered under its holders', () => {
    const limiter = createLimiter({ key: 'global', concurrent: (cap) => cap })
    const [first, second] = [limiter.take(2), limiter.take(2)]
    expect([limiter.take('unlimited').allowed, limiter.take(Infinity).allowed]).toEqual([true, true])
    first.release()
    expect(limiter.take(1).allowed).toBe(false)
    second.release()
    expect(limiter.peekKey('global', { concurrent: 1 }).allowed).toBe(true)
  })

  it('wakes a waiter on a release or an update, within a maxWait under its Retry-After', async () => {
    const limiter = createLimiter({ concurrent: 1 })
    const holder = limiter.take('k')
    const waiters = [limiter.wait('k', { maxWait: 900 }), limiter.wait('k', { maxWait: 900 })]
    holder.release()
    await setImmediate()
    expect(limiter.stats()).toMatchObject({ waiting: 1, slotsInUse: 1 })
    limiter.update({ concurrent: 2 })
    expect((await Promise.all(waiters)).map(({ allowed }) => allowed)).toEqual([true, true])
  })

  it('frees the slot of a caller that aborts as it is admitted, and all on close', async () => {
    const controller = new AbortController()
    const store = memoryStore()
    const options = { name: 'a', store, concurrent: 2 }
    const limiter = createLimiter({ ...options, key: async (key) => key })
    const aborted = limiter.wait('k', { signal: controller.signal })
    controller.abort()
    await expect(aborted).rejects.toThrow()
    expect((await limiter.take('k')).remaining).toBe(1)
    await limiter.close()
    expect(createLimiter(options).peek('k').remaining).toBe(2)
  })

  it('keeps a held slot through a flood, a reset, a refund and a settle, but not its ban', () => {
    const store = memoryStore({ maxKeys: 8 })
    const limiter = createLimiter({ concurrent: 1, store, ban: { after: 1, within: '1h', for: '1h' } })
    const holder = limiter.take('k')
    const flood = createLimiter({ store })
    for (let key = 0; key < 1000; key++) flood.take(key)
    expect(limiter.take('k').limits[0].banned).toBe(true)
    limiter.reset('k')
    limiter.refund('k')
    holder.settle(0)
    expect(limiter.peek('k').allowed).toBe(false)
    expect(() => holder.charge(1)).toThrow('slots')
    holder.release()
    expect(limiter.take('k').allowed).toBe(true)
  })

  it('shows what a banned key has used', () => {
    const ban = { after: 1, within: '1h', for: '1h' }
    const limiter = createLimiter({
      limits: [
        { name: 'a', rate: '9/day', ban },
        { name: 'b', concurrent: 1 },
      ],
    })
    limiter.take('k', 2)
    expect(limiter.take('k', 8).limits[0].banned).toBe(true)
    expect(limiter.usage('k').map(({ used }) => used)).toEqual([2, 1])
  })

  it('gives a waiter the slot that was freed while its fairBy was pending', async () => {
    const limiter = createLimiter({ concurrent: 1 })
    const holder = limiter.take('k')
    void limiter.wait('k', { fairBy: async () => holder.release() })
    await setImmediate()
    expect(limiter.stats()).toMatchObject({ waiting: 0, slotsInUse: 1 })
  })

  it('has tenants take turns at a costly rate, whichever limit held each up first', async () => {
    const tokens = { name: 'tokens', key: 'global', rate: '250000/s', capacity: 1000, cost: 500 }
    const limiter = createLimiter({ limits: [{ name: 'user', concurrent: 2 }, tokens] })
    const served = []
    const work = async (user) => {
      using _slot = await limiter.wait(user)
      served.push(user)
      await setImmediate()
    }
    await Promise.all([...'a'.repeat(30), ...'bbb'].map(work))
    expect(served.lastIndexOf('b')).toBeLessThan(12)
  })

  it('as a shadow refuses nobody', () => {
    const limiter = createLimiter({ concurrent: 1, shadow: true })
    const [first, second] = [limiter.take('k'), limiter.take('k')]
    second.release()
    expect(limiter.stats()).toMatchObject({ allowed: 2, shadowRefused: 1, slotsInUse: 1 })
    first.release()
    expect(limiter.usage('k')[0].used).toBe(0)
  })

  it('frees the slots of dropped decisions with one warning, and not one whose release is kept', () => {
    const script = `
      import { createLimiter } from '@spillway/core'
      const [limiter, codes] = [createLimiter({ concurrent: 3 }), []]
      process.on('warning', ({ code }) => codes.push(code))
      globalThis.release = limiter.take('k').release
      void [1, 2].forEach(() => limiter.take('k'))
      while (limiter.stats().slotsInUse > 1) await new Promise((resolve) => setTimeout(resolve, 100)).then(() => gc())
      await new Promise((resolve) => setTimeout(resolve, 50))
      console.log(limiter.stats().slotsInUse, codes.join())`
    const flags = ['--expose-gc', '--no-warnings', '--input-type=module', '--eval', script]
    expect(execFileSync(process.execPath, flags, { encoding: 'utf8', timeout: 20_000 })).toMatch(
      /1.* SPILLWAY_SLOT_DROPPED\n$/,
    )
  })

  it.each([
    { rate: '1/s' },
    { capacity: 2 },
    { algorithm: 'stepped' },
    { concurrent: 1.5 },
    { concurrent: -1 },
    { concurrent: null },
  ])('refuses %o', (options) =>
    expect(() => createLimiter({ concurrent: 1, ...options })).toThrow(Object.keys(options)[0]),
  )
})
