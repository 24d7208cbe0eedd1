// How a quota's period is identified, reported and reset, on every store. `Date` is fake, and a server's clock is not.
import { randomUUID } from 'node:crypto'
import { createAdmin } from '@spillway/admin'
import { afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest'
import { memoryStore } from '@spillway/core'
import { postgres, redis, sqlite, STRICT } from '../support/backends.js'
import * as library from '../support/full-library.js'
import { limiterOn } from './fixtures.js'

const HOUR_MS = 3_600_000
const DAY_MS = 24 * HOUR_MS
const ZONES = ['UTC', 'Asia/Tokyo', 'America/Lima']

const memory = {
  name: 'the memory store',
  start: () => ({ stop() {} }),
  connect: () => memoryStore(),
  disconnect: (store) => store.clear(),
  store: (_library, store) => store,
}

/** An instant at `utcHour`, three days ago. At 20:00 Tokyo has the next date, and at 02:00 Lima has the previous one. */
const getAnchor = (utcHour) => (Math.floor(Date.now() / DAY_MS) - 3) * DAY_MS + utcHour * HOUR_MS

afterEach(() => vi.useRealTimers())

describe.each([memory, redis, postgres, sqlite])('a quota on $name', (backend) => {
  let client
  beforeAll(async () => {
    const server = await backend.start()
    client = backend.connect(server.port)
    return async () => {
      await backend.disconnect(client)
      await server.stop()
    }
  }, 60_000)

  /** A subject is `{ anchor, timeZone, rate }`, and all have the key `'k'`. */
  const createQuota = (options) =>
    limiterOn(backend.store(library, client, STRICT), {
      algorithm: 'calendar',
      key: () => 'k',
      rate: '100/month',
      anchor: ({ anchor }) => anchor,
      timeZone: ({ timeZone }) => timeZone,
      ...options,
    })
  const getUsed = async (limiter, subject) => (await limiter.usage(subject))[0].used
  const setDate = (now) => vi.useFakeTimers({ toFake: ['Date'], now })

  function createClosingAdmin(limiter) {
    const admin = createAdmin(limiter)
    onTestFinished(() => admin.close())
    return admin
  }

  describe.each([20, 2])('anchored at %i:00 UTC', (utcHour) => {
    it.each(['day', 'week', 'month', 'year'])('keeps the count of a %s in every zone', async (unit) => {
      const limiter = createQuota({ rate: `60/${unit}` })
      const anchor = getAnchor(utcHour)
      setDate(anchor + HOUR_MS)
      const remaining = []
      for (const timeZone of [...ZONES, ...ZONES.toReversed()])
        remaining.push((await limiter.take({ anchor, timeZone }, 10)).remaining)
      expect(remaining).toEqual([50, 40, 30, 20, 10, 0])
      for (const timeZone of ZONES) expect((await limiter.take({ anchor, timeZone })).allowed).toBe(false)
    })

    it('applies corrections and resets in every zone', async () => {
      const limiter = createQuota({})
      const subjects = ZONES.map((timeZone) => ({ anchor: getAnchor(utcHour), timeZone }))
      async function expectUsed(expected) {
        for (const subject of subjects) expect(await getUsed(limiter, subject)).toBe(expected)
      }
      for (const [index, subject] of subjects.entries()) {
        const otherSubject = subjects.at(index - 1)
        const decision = await limiter.take(subject, 100)
        expect(await decision.charge(5)).toEqual({ allowed: false, remaining: 0 })
        await expectUsed(105)
        await decision.settle(30.5)
        expect(await limiter.take(otherSubject, 60)).toMatchObject({ allowed: true, remaining: 9 })
        await limiter.refund(subject, 20)
        await expectUsed(70.5)
        await limiter.reset(otherSubject)
        await expectUsed(0)
      }
    })
  })

  it.each([
    ['UTC', 'Asia/Tokyo'],
    ['Asia/Tokyo', 'UTC'],
    ['Asia/Tokyo', 'America/Lima'],
  ])('gives each day its own count after a change from %s to %s', async (firstZone, secondZone) => {
    // In the future, so that on the server's clock too a day's charges precede the next day's start.
    const anchor = getAnchor(20) + 5 * DAY_MS
    const options = { name: randomUUID(), rate: '100/day' }
    setDate(anchor - HOUR_MS)
    await createQuota(options).take({ anchor, timeZone: firstZone }, 100)
    setDate(anchor + HOUR_MS)
    // A new store for each date, because SQLite's clock is `Date`, and a step would pass a batch's deadline.
    const limiter = createQuota(options)
    await limiter.take({ anchor, timeZone: firstZone }, 30)
    const subject = { anchor, timeZone: secondZone }
    expect(await limiter.peek(subject, 70)).toMatchObject({ allowed: true, remaining: 70 })
    expect(await limiter.take(subject, 70)).toMatchObject({ allowed: true, remaining: 0 })
    expect((await limiter.take(subject)).allowed).toBe(false)
    setDate(anchor + DAY_MS + HOUR_MS)
    expect(await createQuota(options).take(subject, 100)).toMatchObject({ allowed: true, remaining: 0 })
  })

  it('admits exactly the rest of the capacity in a race that follows a change of zone', async () => {
    const name = randomUUID()
    const limiters = [createQuota({ name }), createQuota({ name }), createQuota({ name })]
    const anchor = getAnchor(20)
    await limiters[0].take({ anchor, timeZone: 'UTC' }, 40)
    const decisions = await Promise.all(
      Array.from({ length: 90 }, (_, index) => limiters[index % 3].take({ anchor, timeZone: 'Asia/Tokyo' })),
    )
    expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(60)
    for (const timeZone of ZONES) expect(await getUsed(limiters[0], { anchor, timeZone })).toBe(100)
  })

  it('keeps grants, slots, bans and waiters through a change of zone', async () => {
    const limits = [
      { name: 'slots', concurrent: 5 },
      { name: 'quota', rate: '10/month', ban: { after: 1, within: '1h', for: '1h' } },
    ]
    const limiter = createQuota({ rate: undefined, algorithm: undefined, limits })
    const [utc, tokyo] = ZONES.map((timeZone) => ({ anchor: getAnchor(20), timeZone }))
    await createClosingAdmin(limiter).grant('k', { tokens: 5 })
    const decision = await limiter.take(utc, 15)
    const waiter = limiter.wait(tokyo, { cost: 5 })
    await expect.poll(() => limiter.stats().waiting).toBe(1)
    await decision.settle(10, 'quota')
    expect((await waiter).limits).toMatchObject([{ remaining: 3 }, { capacity: 15, remaining: 0 }])
    expect((await limiter.take(tokyo)).limits[1].banned).toBe(true)
    await limiter.resetKey('k')
    expect((await limiter.take(tokyo)).limits[1]).toMatchObject({ allowed: true, remaining: 14 })
  })

  it.each([
    ['10/month', 0.0149, 9.9851],
    ['1/month', 0.125, 0.875],
    ['0.3/month', 0.1, 0.2],
    ['1e9/month', 0.000001, 999_999_999.999999],
  ])('reports the usage of %s after a cost of %d to a millionth', async (rate, used, remaining) => {
    const limiter = createQuota({ rate })
    const subject = { anchor: getAnchor(20), timeZone: 'Asia/Tokyo' }
    await limiter.take(subject, used)
    expect(await limiter.usage(subject)).toMatchObject([{ used, remaining }])
  })

  describe.each([
    ['a fixed rate', '100/month'],
    ['a rate function', async () => '100/month'],
  ])('with %s', (_, rate) => {
    it.each([
      ['override', '5000/day'],
      ['override', '5000/year'],
      ['override', '5000/month'],
      ['override', 'unlimited'],
      ['overrideAll', '5000/day'],
      ['overrideAll', 'unlimited'],
    ])('counts in the month what %s to %s admits', async (method, overrideRate) => {
      const limiter = createQuota({ rate })
      const admin = createClosingAdmin(limiter)
      const subject = { anchor: getAnchor(20), timeZone: 'Asia/Tokyo' }
      await limiter.take(subject, 7)
      const { id } = await admin[method](...(method === 'override' ? ['k'] : []), { rate: overrideRate })
      const decisions = []
      for (const cost of [1, 200, 1]) decisions.push(await limiter.take(subject, cost))
      expect(decisions.map(({ allowed }) => allowed)).toEqual([true, true, true])
      expect(limiter.stats().shadowRefused).toBe(0)
      await admin.lift(id)
      expect(await getUsed(limiter, subject)).toBe(209)
      await decisions[1].settle(1)
      expect(await getUsed(limiter, subject)).toBe(10)
    })

    it('enforces an override in its own unit, and resets both units', async () => {
      const limiter = createQuota({ rate })
      const admin = createClosingAdmin(limiter)
      const { id } = await admin.override('k', { rate: '2/day' })
      expect((await limiter.take({}, 2)).limits).toMatchObject([{ capacity: 2, remaining: 0 }])
      expect((await limiter.take({})).allowed).toBe(false)
      await limiter.resetKey('k')
      expect((await limiter.take({})).remaining).toBe(1)
      await admin.lift(id)
      expect(await getUsed(limiter, {})).toBe(1)
    })
  })

  it('applies an override while the rate function fails', async () => {
    const limiter = createQuota({ rate: () => Promise.reject(new Error('The plan lookup failed.')) })
    await createClosingAdmin(limiter).overrideAll({ rate: '5/day' })
    expect(await limiter.take({})).toMatchObject({ allowed: true, remaining: 4 })
  })

  it('keeps a count for each unit through update(), and resets them all', async () => {
    const limiter = createQuota({})
    await limiter.take({}, 7)
    limiter.update({ rate: '10/day' })
    expect((await limiter.take({})).remaining).toBe(9)
    limiter.update({ rate: '100/month' })
    expect(await getUsed(limiter, {})).toBe(7)
    await limiter.reset({})
    limiter.update({ rate: '10/day' })
    expect(await getUsed(limiter, {})).toBe(0)
  })

  describe.each([
    ['the key alone', (limiter) => limiter.resetKey('k')],
    ['a wrong anchor', (limiter) => limiter.resetKey('k', { anchor: '2020-06-15', timeZone: 'UTC' })],
    ['a subject with a wrong anchor', (limiter) => limiter.reset({ anchor: '2020-06-15T11:00Z' })],
  ])('reset by %s', (_, reset) => {
    it.each(['day', 'week', 'month', 'year'])(
      'clears the current %s in its last and its first millisecond',
      async (unit) => {
        for (const [timeZone, utcHour] of [
          ['Pacific/Kiritimati', 20],
          ['Pacific/Pago_Pago', 2],
        ]) {
          const limiter = createQuota({ rate: () => `100/${unit}` })
          const boundary = getAnchor(utcHour)
          const subject = { anchor: boundary, timeZone }
          for (const now of [boundary - 1, boundary]) {
            setDate(now)
            await limiter.take(subject, 100)
            await reset(limiter)
            expect(await limiter.take(subject, 3)).toMatchObject({ allowed: true, remaining: 97 })
            await limiter.refund(subject, 3)
          }
        }
      },
    )

    it('keeps the previous period', async () => {
      const limiter = createQuota({})
      const subject = { anchor: Date.now() - HOUR_MS, timeZone: 'Asia/Tokyo' }
      setDate(subject.anchor - 1)
      await limiter.take(subject, 40)
      setDate(subject.anchor)
      await limiter.take(subject, 50)
      await reset(limiter)
      expect(await getUsed(limiter, subject)).toBe(0)
      setDate(subject.anchor - 1)
      expect(await getUsed(limiter, subject)).toBe(40)
    })

    it('succeeds for an unused key, and lifts its ban', async () => {
      const limiter = createQuota({ ban: { after: 1, within: '1h', for: '1h' } })
      expect((await limiter.take({}, 101)).limits[0].banned).toBe(true)
      await reset(limiter)
      expect((await limiter.take({})).allowed).toBe(true)
    })
  })
})

it('counts once, in every zone, what an outage admits after a change of zone', async () => {
  const server = await sqlite.start()
  const database = sqlite.connect(server.port)
  onTestFinished(() => (sqlite.disconnect(database), server.stop()))
  const limiter = limiterOn(sqlite.store(library, database, { timeout: '200ms' }), {
    rate: '100/month',
    key: () => 'k',
    anchor: getAnchor(20),
    timeZone: (timeZone) => timeZone,
  })
  limiter.on('storeError', () => {})
  await limiter.take('UTC', 40)
  server.lock()
  expect(await limiter.take('Asia/Tokyo', 10)).toMatchObject({ allowed: true, remaining: 50 })
  expect(await limiter.take('Asia/Tokyo', 51)).toMatchObject({ allowed: false, remaining: 50 })
  server.unlock()
  await expect.poll(() => limiter.stats().storeDown, { timeout: 10_000 }).toBe(false)
  for (const timeZone of ZONES) expect(await limiter.usage(timeZone)).toMatchObject([{ used: 50 }])
})
