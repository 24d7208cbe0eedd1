// What release 0.2.0 stored opens whole in every later version. Never change the fixtures to make this pass.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest'
import { countAllowed, limiterOn } from '../../stores/fixtures.js'
import { STRICT } from '../../support/backends.js'
import * as library from '../../support/full-library.js'
import {
  BAN_CASES,
  FRACTIONAL_CASE,
  FUNCTION_GRANT_CASE,
  getCapacities,
  KEY,
  QUOTA_CASES,
  RULE_CASES,
  SHADOW_CASE,
  SLOT_CASES,
} from './cases.js'
import { storages } from './storages.js'

const HOUR_MS = 3_600_000
const SLOT_EXPIRY_MS = 30_000

const parseDates = (field, value) =>
  ['capturedAt', 'resetsAt', 'start', 'end'].includes(field) ? new Date(value) : value

describe.each(storages)('what release 0.2.0 stored in $name', (storage) => {
  const fixture = JSON.parse(
    readFileSync(join(import.meta.dirname, 'fixtures', storage.file), 'utf8'),
    parseDates,
  )
  let client
  let shiftMs

  beforeAll(async () => {
    const server = await storage.start()
    client = storage.connect(server.port)
    return async () => {
      await storage.disconnect(client)
      await server.stop()
    }
  }, 60_000)

  beforeEach(async () => {
    shiftMs = storage.hasOwnClock ? vi.getRealSystemTime() - fixture.capturedAt : 0
    await storage.restore(client, fixture.stored, shiftMs)
    vi.setSystemTime(fixture.capturedAt)
    return () => vi.useRealTimers()
  })

  const openLimiter = (options) => limiterOn(storage.store(library, client, STRICT), options)

  function openAdmin(options) {
    const limiter = openLimiter(options)
    const admin = library.createAdmin(limiter)
    onTestFinished(() => admin.close())
    return { limiter, admin }
  }

  it.each(QUOTA_CASES)(
    'continues the period of quota $options.name',
    async ({ options, cost, settledCost }) => {
      const expectedUsage = fixture.usage[options.name]
      const [{ used, remaining, capacity, resetsAt }] = expectedUsage
      expect(used).toBe(settledCost ?? cost)
      const limiter = openLimiter(options)
      expect(await limiter.usage(KEY)).toMatchObject(expectedUsage)

      expect((await limiter.take(KEY, remaining + 1)).allowed).toBe(false)
      if (remaining > 0)
        expect(await limiter.take(KEY, remaining)).toMatchObject({ allowed: true, remaining: 0 })

      vi.setSystemTime(resetsAt - 1)
      expect((await openLimiter(options).usage(KEY))[0].used).toBe(Math.max(used, capacity))
      vi.setSystemTime(resetsAt)
      expect((await openLimiter(options).usage(KEY))[0].used).toBe(0)
    },
  )

  it.each(QUOTA_CASES)('resets quota $options.name', async ({ options }) => {
    const limiter = openLimiter(options)
    expect((await limiter.usage(KEY))[0].used).toBeGreaterThan(0)
    await limiter.reset(KEY)
    expect((await openLimiter(options).usage(KEY))[0].used).toBe(0)
  })

  it('keeps a fraction of a token', async () => {
    const { options, cost } = FRACTIONAL_CASE
    expect((await openLimiter(options).take(KEY, 100 - cost)).allowed).toBe(true)
    expect((await openLimiter(options).take(KEY, 0.001)).allowed).toBe(false)
  })

  it.each(SLOT_CASES)(
    'counts the held $options.name until they expire',
    async ({ options, acquiredCount, releasedCount }) => {
      const heldCount = acquiredCount - releasedCount
      const limiter = openLimiter(options)
      expect(await limiter.usage(KEY)).toMatchObject([{ used: heldCount }])
      expect(await countAllowed(limiter, Array(10).fill(KEY))).toBe(options.concurrent - heldCount)
      await limiter.close()

      vi.setSystemTime(fixture.capturedAt.getTime() + SLOT_EXPIRY_MS)
      expect(await openLimiter(options).usage(KEY)).toMatchObject([{ used: 0 }])
    },
  )

  it('holds a second ban for the rest of its duration', async () => {
    const { limits, retryAfterMs } = await openLimiter(BAN_CASES.secondActive.options).take(KEY)
    expect(limits).toMatchObject([{ banned: true }])
    expect(
      (await openLimiter(BAN_CASES.secondActive.options).peek(KEY, 0)).retryAfterMs / HOUR_MS,
    ).toBeCloseTo(2, 1)
    expect(retryAfterMs / HOUR_MS).toBeGreaterThan(1.9)
  })

  it.each([
    { ...BAN_CASES.firstEnded, expectedHours: 2 },
    { ...BAN_CASES.secondEnded, expectedHours: 24 },
  ])(
    'continues $options.name with a ban of $expectedHours h',
    async ({ options, strikeCount, expectedHours }) => {
      const limiter = openLimiter(options)
      const durations = []
      limiter.on('ban', ({ durationMs }) => void durations.push(durationMs))
      for (let count = strikeCount; count < options.ban.after; count++) {
        expect(durations).toEqual([])
        await limiter.take(KEY)
      }
      expect(durations).toEqual([expectedHours * HOUR_MS])
    },
  )

  const ruleCases = [...RULE_CASES, FUNCTION_GRANT_CASE]

  it.each([...ruleCases, SHADOW_CASE])(
    'lists the rules of $options.name',
    async ({ options, rules, liftedIndex }) => {
      const expectedRules = fixture.rules[options.name].map((rule) =>
        rule.end === undefined ? rule : { ...rule, end: new Date(rule.end.getTime() + shiftMs) },
      )
      expect(expectedRules).toHaveLength(rules.length - (liftedIndex === undefined ? 0 : 1))
      expect(await openAdmin(options).admin.overrides()).toMatchObject(expectedRules)
    },
  )

  it.each(ruleCases)(
    'applies the rules of $options.name until they are lifted',
    async ({ options, capacities }) => {
      const keys = Object.keys(capacities)
      const { limiter, admin } = openAdmin(options)
      expect(await getCapacities(limiter, keys)).toEqual(capacities)

      for (const { id } of fixture.rules[options.name]) expect(await admin.lift(id)).toBe(true)
      const capacitiesWithoutRules = await getCapacities(openLimiter(options), keys)
      expect(await getCapacities(openAdmin(options).limiter, keys)).toEqual(capacitiesWithoutRules)
    },
  )

  it('applies a shadow rule', async () => {
    const { limiter } = openAdmin(SHADOW_CASE.options)
    expect(await countAllowed(limiter, Array(15).fill(KEY))).toBe(15)
    expect(limiter.stats().shadowRefused).toBe(5)
  })
})
