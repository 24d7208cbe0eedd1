// What a change of rule promises, under every algorithm, wherever the arithmetic runs.
import { randomUUID } from 'node:crypto'
import { createLimiter } from '@spillway/core'
import * as fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { OpenBatch } from '../../../packages/core/src/stores/shared/batch.js'
import { PendingOperation } from '../../../packages/core/src/stores/shared/operation.js'

const ALGORITHMS = ['token-bucket', 'leaky-bucket', 'stepped', 'fixed-window', 'sliding-window']
const [MINUTE, HOUR, DAY] = [60_000, 3_600_000, 86_400_000]
const MIDNIGHT = Date.UTC(2027, 0, 4)

const plan = fc.record({
  tokens: fc.integer({ min: 6, max: 30 }),
  per: fc.constantFrom(7000, MINUTE, 5 * MINUTE, HOUR, DAY),
})
const plans = fc.tuple(plan, plan)
const startMs = fc.nat(DAY)
const either = fc.nat(1)
const calls = fc.array(fc.record({ plan: either, cost: fc.integer({ min: 1, max: 6 }), pause: fc.nat(8) }), {
  minLength: 10,
  maxLength: 40,
})

const msPerToken = ({ tokens, per }) => per / tokens
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)

/** `run(batch, now)` is a driver's, on the test's clock. The subject of a call is its plan. */
export function clientOn(run, algorithm, start = 0) {
  const client = { now: MIDNIGHT + start }
  async function apply(kind, bucketRequests) {
    const [batch, call] = [new OpenBatch(0), new PendingOperation(kind, bucketRequests)]
    batch.add(call)
    const { buckets, now } = await run(batch, client.now * 1000)
    batch.replay(buckets, now)
    return call.storeResult
  }
  const store = { shared: true, apply, stats: () => ({}) }
  const key = randomUUID()
  const limiter = createLimiter({ name: 'api', algorithm, store, key: () => key, rate: (rate) => rate })
  return Object.assign(client, limiter)
}

export function describeRuleChanges(run, numRuns) {
  const forAll = (...property) => fc.assert(fc.property(...property), { seed: 13_113, numRuns })

  describe.each(ALGORITHMS)('a change of rule under %s', (algorithm) => {
    const capacityOf = ({ tokens }) => (algorithm === 'leaky-bucket' ? 6 : tokens)

    it('loses no time served, so a client that keeps within both plans is never refused', async () => {
      // UTC steps count time from a key's first change, which must come before the smaller plan is spent.
      const stay = fc.integer({ min: 1, max: algorithm === 'stepped' ? 3 : 25 })
      await forAll(
        plans,
        startMs,
        fc.array(stay, { minLength: 1, maxLength: 4 }),
        async (plans, start, stays) => {
          const client = clientOn(run, algorithm, start)
          const gap = Math.ceil(2.5 * Math.max(...plans.map(msPerToken)))
          for (let turn = 0, sent = 0; sent < 50; turn++) {
            for (let count = 0; count < stays[turn % stays.length]; count++, sent++, client.now += gap)
              expect(await client.take(plans[turn % 2])).toMatchObject({ allowed: true })
          }
        },
      )
    })

    it('has a key back no later than its old plan would have refilled it', async () => {
      await forAll(plans, startMs, calls, async ([before, after], start, calls) => {
        const client = clientOn(run, algorithm, start)
        for (const { cost, pause } of calls.slice(0, 10)) {
          client.now += Math.floor((pause * msPerToken(before)) / 8)
          await client.take(before, cost)
        }
        const { resetMs } = await client.peek(before)
        const { allowed, retryAfterMs } = await client.take(after, calls[0].cost)
        expect(retryAfterMs).toBeLessThanOrEqual(resetMs)
        client.now += retryAfterMs
        if (!allowed) expect(await client.take(after, calls[0].cost)).toMatchObject({ allowed: true })
      })
    })

    it('makes no tokens in an instant', async () => {
      await forAll(plans, startMs, calls, async (plans, start, calls) => {
        const client = clientOn(run, algorithm, start)
        let admitted = 0
        for (const { plan, cost } of calls)
          if ((await client.take(plans[plan], cost)).allowed) admitted += cost
        expect(admitted).toBeLessThanOrEqual(Math.max(...plans.map(capacityOf)))
      })
    })

    it('makes no tokens over time', async () => {
      await forAll(plans, startMs, calls, async (plans, start, calls) => {
        const client = clientOn(run, algorithm, start)
        const quickest = Math.min(...plans.map(msPerToken))
        const gainedIn = (ms) => {
          if (algorithm === 'stepped')
            return sum(plans.map(({ tokens, per }) => tokens * Math.ceil(ms / per)))
          const inHand = algorithm.endsWith('window') ? Math.max(...plans.map(capacityOf)) : 0
          return inHand + ms / quickest
        }
        const admitted = []
        for (const { plan, cost, pause } of calls) {
          client.now += Math.floor((pause * quickest) / 4)
          if ((await client.take(plans[plan], cost)).allowed) admitted.push({ cost, at: client.now })
        }
        admitted.forEach((first, index) => {
          let total = 0
          for (const { cost, at } of admitted.slice(index))
            expect((total += cost)).toBeLessThanOrEqual(
              Math.max(...plans.map(capacityOf)) + gainedIn(at - first.at),
            )
        })
      })
    })
  })
}
