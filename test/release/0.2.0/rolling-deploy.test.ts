// A process of release 0.2.0 and one of this version, on one store.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterEach, beforeAll, describe, expect, it } from 'vitest'
import { durableBackends, STRICT } from '../../support/backends.js'
import { startMember } from '../../support/member.js'
import { buildRelease } from '../release.js'
import { BAN_CASES, getCapacities, KEY, QUOTAS, RULE_CASES } from './cases.js'

const HOUR_MS = 3_600_000
const POLL_OPTIONS = { timeout: 10_000, interval: 20 }
const MONTHLY_QUOTAS = QUOTAS.filter(({ name }) =>
  ['month-default', 'month-instant-anchor-east'].includes(name),
)

const sumNumbers = (numbers) => numbers.reduce((sum, number) => sum + number, 0)

let release
beforeAll(async () => {
  release = await buildRelease('0.2.0')
  return release.remove
}, 60_000)

describe.each(durableBackends)('a rolling deploy from 0.2.0 on $name', (backend) => {
  const openLimiters = []
  let members

  beforeAll(async () => {
    const server = await backend.start()
    members = await Promise.all(
      [release.url, undefined].map((library) =>
        startMember(backend, server.port, { library, store: STRICT }),
      ),
    )
    return async () => {
      await Promise.all(members.map((member) => member.stop()))
      await server.stop()
    }
  }, 60_000)

  // No write of one version may look like data loss to the other.
  afterEach(async () => {
    for (const limiter of openLimiters.splice(0)) {
      await limiter.close()
      expect(await limiter.getStoreErrors()).toEqual([])
    }
  })

  /** Returns the limiter of the release, then that of this version. */
  function createLimiters(options) {
    const name = randomUUID()
    const limiters = members.map((member) => member.limiter({ ...options, name }))
    openLimiters.push(...limiters)
    return limiters
  }

  async function expectUsed(limiters, expected) {
    for (const limiter of limiters) expect(await limiter.getUsed(KEY)).toBe(expected)
  }

  it.each(QUOTAS)('admits exactly the capacity of quota $name in a race', async (options) => {
    const limiters = createLimiters(options)
    async function takeBatches(limiter) {
      let admittedCount = 0
      for (const count of [1, 5, 1, 20, 10])
        admittedCount += await limiter.countAdmitted(Array(count).fill(KEY))
      return admittedCount
    }
    expect(sumNumbers(await Promise.all([...limiters, ...limiters].map(takeBatches)))).toBe(100)
    await expectUsed(limiters, 100)
  })

  it.each(MONTHLY_QUOTAS)('sums the settled costs of quota $name in a race', async (options) => {
    const limiters = createLimiters({ ...options, rate: '10000/month' })
    async function settleCosts(limiter) {
      for (const cost of [0, 3, 0, 70, 20, 0, 7]) await (await limiter.acquire(KEY, 20)).settle(cost)
    }
    await Promise.all([...limiters, ...limiters].map(settleCosts))
    await expectUsed(limiters, 400)
  })

  it('holds a concurrency cap in a race', async () => {
    const limiters = createLimiters({ concurrent: 10 })
    for (let round = 0; round < 3; round++) {
      const decisions = await Promise.all(
        Array.from({ length: 24 }, (_, index) => limiters[index % 2].acquire(KEY)),
      )
      expect(decisions.filter(({ allowed }) => allowed)).toHaveLength(10)
      await Promise.all(decisions.map((decision) => decision.release()))
      await expectUsed(limiters, 0)
    }
  })

  it('keeps every rule that both add and lift in a race', async () => {
    const limiters = createLimiters({ rate: '100/month' })
    async function changeRules({ admin }) {
      for (let round = 0; round < 3; round++) {
        await admin.grant(KEY, { tokens: 10 })
        expect(await admin.lift((await admin.grant(KEY, { tokens: 1000 })).id)).toBe(true)
      }
    }
    await Promise.all(limiters.map(changeRules))
    for (const limiter of limiters) {
      expect(await limiter.admin.overrides()).toHaveLength(6)
      expect(await getCapacities(limiter, [KEY])).toEqual({ [KEY]: 160 })
    }
  })

  describe.each([
    ['the release', (options) => createLimiters(options)],
    ['this version', (options) => createLimiters(options).toReversed()],
  ])('where %s goes first', (_, createOrderedLimiters) => {
    it.each(QUOTAS)('shares the period of quota $name', async (options) => {
      const [first, second] = createOrderedLimiters(options)
      await first.take(KEY, 30)
      expect(await second.take(KEY, 20)).toMatchObject({ allowed: true, remaining: 50 })
      expect(await first.take(KEY, 50)).toMatchObject({ allowed: true, remaining: 0 })
      expect((await second.take(KEY)).allowed).toBe(false)
      const [[firstUsage], [secondUsage]] = await Promise.all([first.usage(KEY), second.usage(KEY)])
      expect(secondUsage).toMatchObject({ used: 100, resetsAt: firstUsage.resetsAt })
    })

    describe.each(MONTHLY_QUOTAS)('on quota $name', (options) => {
      /** Both processes have seen 60 tokens used, which `first` took. */
      async function takeSixty() {
        const [first, second] = createOrderedLimiters(options)
        const decision = await first.acquire(KEY, 60)
        await expectUsed([first, second], 60)
        return { first, second, decision }
      }

      it.each([0, 25, 130])('shares a settle to %i', async (settledCost) => {
        const { first, second, decision } = await takeSixty()
        await decision.settle(settledCost)
        await expectUsed([second, first], settledCost)
      })

      it('shares a charge above the capacity', async () => {
        const { first, second, decision } = await takeSixty()
        await second.take(KEY, 30)
        expect(await decision.charge(25)).toMatchObject({ allowed: false })
        await expectUsed([second, first], 115)
      })

      it.each([15, 60])("refunds %i tokens of the other's charge", async (cost) => {
        const { first, second } = await takeSixty()
        await second.refund(KEY, cost)
        await expectUsed([first, second], 60 - cost)
      })

      it("resets the other's charge", async () => {
        const { first, second } = await takeSixty()
        await second.reset(KEY)
        expect(await first.take(KEY, 70)).toMatchObject({ allowed: true, remaining: 30 })
        await expectUsed([second, first], 70)
      })

      it('counts from a reset that the other has not seen', async () => {
        const { first, second } = await takeSixty()
        await second.reset(KEY)
        await second.take(KEY, 5)
        await expectUsed([first, second], 5)
      })
    })

    it('gives a released slot to the other', async () => {
      const [first, second] = createOrderedLimiters({ concurrent: 2 })
      const firstSlot = await first.acquire(KEY)
      const secondSlot = await second.acquire(KEY)
      await expectUsed([first, second], 2)
      expect((await second.peek(KEY)).allowed).toBe(false)

      await firstSlot.release()
      expect((await second.acquire(KEY)).allowed).toBe(true)
      await secondSlot.release()
      await expectUsed([first, second], 1)
    })

    it("lengthens the other's ban, and lifts it", async () => {
      const [first, second] = createOrderedLimiters(BAN_CASES.secondActive.options)
      for (let count = 0; count < 3; count++) await first.take(KEY)
      await sleep(150)
      await first.take(KEY)
      expect((await second.take(KEY)).limits).toMatchObject([{ banned: true }])
      expect((await first.peek(KEY, 0)).retryAfterMs / HOUR_MS).toBeCloseTo(2, 1)
      await first.reset(KEY)
      await expect.poll(() => second.peek(KEY), POLL_OPTIONS).toMatchObject({ allowed: true })
    })

    it.each(RULE_CASES)(
      "applies and lifts the other's $options.name",
      async ({ options, rules, liftedIndex, capacities }) => {
        const [first, second] = createOrderedLimiters(options)
        const keys = Object.keys(capacities)
        await second.admin.overrides()
        const capacitiesWithoutRules = await getCapacities(second, keys)

        const createdRules = []
        for (const [method, ...args] of rules) createdRules.push(await first.admin[method](...args))
        if (liftedIndex !== undefined) await first.admin.lift(createdRules.splice(liftedIndex, 1)[0].id)
        expect((await second.admin.overrides()).map(({ id }) => id)).toEqual(createdRules.map(({ id }) => id))
        expect(await getCapacities(second, keys)).toEqual(capacities)

        for (const { id } of createdRules) expect(await second.admin.lift(id)).toBe(true)
        expect(await first.admin.overrides()).toEqual([])
        expect(await getCapacities(first, keys)).toEqual(capacitiesWithoutRules)
      },
    )

    it("receives the other's block and lift by polling", async () => {
      const [first, second] = createOrderedLimiters({ rate: '100/month' })
      await second.admin.overrides()
      const { id } = await first.admin.block(KEY)
      await expect.poll(() => second.peek(KEY), POLL_OPTIONS).toMatchObject({ allowed: false })
      await first.admin.lift(id)
      await expect.poll(() => second.peek(KEY), POLL_OPTIONS).toMatchObject({ allowed: true })
    })
  })
})
