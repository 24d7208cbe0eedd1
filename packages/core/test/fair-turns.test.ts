import { createLimiter } from '@spillway/core'
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { advanceFakeTimers } from './support/waiting.js'

beforeEach(() => void vi.useFakeTimers())
afterEach(() => void vi.useRealTimers())

/** Tenants who share ten tokens a second, none of which is there at first. */
function service(options = {}) {
  const limits = [
    { name: 'tenant', rate: '1e6/s' },
    { name: 'service', key: 'global', rate: '10/s', capacity: 5, initial: 0 },
  ]
  const limiter = createLimiter({ limits, ...options })
  const [served, refused] = [[], []]
  const ask = (tenant, count, waitOptions) => {
    for (let index = 0; index < count; index++)
      void limiter.wait(tenant, waitOptions).then(
        ({ allowed }) => (allowed ? served : refused).push(tenant),
        () => refused.push(tenant),
      )
  }
  const servedOf = (tenant) => served.filter((each) => each === tenant).length
  return { limiter, ask, served, refused, servedOf, order: () => served.join('') }
}

describe('waiters for a common limit', () => {
  it('take turns by key', async () => {
    const { ask, order } = service()
    ask('a', 5)
    ask('b', 2)
    ask('c', 1)
    await advanceFakeTimers(1000)
    expect(order()).toBe('abcabaaa')
  })

  it('go by priority first', async () => {
    const { ask, order } = service()
    ask('a', 2)
    ask('b', 2, { priority: 1 })
    ask('c', 2, { priority: 1 })
    await advanceFakeTimers(1000)
    expect(order()).toBe('bcbcaa')
  })

  it('share cost by weight', async () => {
    const { ask, servedOf } = service()
    ask('a', 999, { weight: 3 })
    ask('b', 999)
    ask('c', 999, { cost: 4, weight: async () => '2' })
    await advanceFakeTimers(60_000)
    expect(['a', 'b', 'c'].map(servedOf)).toEqual([300, 100, 50].map((count) => expect.closeTo(count, -0.5)))
  })

  it('are grouped by fairBy, under one key too, whose maxPerKey each group has to itself', async () => {
    const { ask, order, refused } = service({
      limits: [{ name: 'all', key: 'global', rate: '10/s', initial: 0 }],
    })
    const options = { fairBy: (user) => user.toLowerCase(), maxPerKey: 3 }
    for (const user of 'aAaAbB') ask(user, 1, options)
    await advanceFakeTimers(1000)
    expect([order(), refused]).toEqual(['abABa', ['A']])
  })

  it('earn no credit while idle', async () => {
    const { ask, served } = service()
    ask('b', 1)
    ask('a', 100)
    await advanceFakeTimers(5050)
    ask('b', 20)
    served.length = 0
    await advanceFakeTimers(1000)
    expect(served.join('')).toMatch(/^(ab){5}|(ba){5}$/)
  })

  it('do not starve behind a stream of newcomers, or of tenants with one waiter each', async () => {
    const { ask, servedOf, limiter } = service()
    ask('a', 100)
    for (const tenant of 'bc')
      void (async () => {
        while ((await limiter.wait(tenant)).allowed);
      })()
    for (let step = 0; step < 30; step++) {
      ask(`new${step}`, 1)
      await advanceFakeTimers(300)
    }
    expect(servedOf('a')).toBeGreaterThanOrEqual(19)
    await limiter.close()
  })

  it("have a wait predicted without another's backlog, but with their own", async () => {
    const { ask, refused, servedOf } = service()
    ask('a', 500)
    ask('b', 9, { maxWait: '1s' })
    await advanceFakeTimers(0)
    expect(refused).toHaveLength(4)
    await advanceFakeTimers(1100)
    expect(servedOf('b')).toBe(5)
  })

  it('take the place of the largest backlog in a full room', async () => {
    const { ask, refused, limiter } = service()
    ask('a', 10, { maxTotal: 10 })
    ask('b', 7, { maxTotal: 10 })
    await advanceFakeTimers(0)
    expect([refused.toSorted().join(''), limiter.stats().waiting]).toEqual(['aaaaabb', 10])
  })

  it('keep their share when many of them give up', async () => {
    const { ask, servedOf } = service()
    ask('a', 999)
    for (let step = 0; step < 600; step++) {
      const controller = new AbortController()
      setTimeout(() => controller.abort(), 2000)
      ask('b', 1, { signal: controller.signal })
      await advanceFakeTimers(50)
    }
    expect(servedOf('b') / servedOf('a')).toBeCloseTo(1, 0.8)
  })

  it("are not put behind a backlog by another line's progress", async () => {
    const limits = [
      {
        name: 'line',
        key: ([line]) => line,
        rate: ([line]) => (line === 'x' ? '1000/s' : '10/s'),
        initial: 0,
      },
    ]
    const { ask, servedOf } = service({ limits })
    const byTenant = { fairBy: (name) => name }
    ask('x1', 900, byTenant)
    ask('y1', 100, byTenant)
    await advanceFakeTimers(1050)
    ask('y2', 1, byTenant)
    await advanceFakeTimers(200)
    expect(servedOf('y2')).toBe(1)
  })

  it.each([{ weight: 0 }, { weight: 'heavy' }, { fairBy: {} }])('refuse %o', async (options) => {
    await expect(service().limiter.wait('a', options)).rejects.toThrow(Object.keys(options)[0])
  })
})
