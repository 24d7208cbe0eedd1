import { Bucket, programOf, runProgram } from '@spillway/core/driver'
import { describe, expect, it } from 'vitest'
import { clientOn, describeRuleChanges } from './rule-changes.js'

const [SECOND, HOUR, DAY] = [1000, 3_600_000, 86_400_000]
const stored = new Map()

function run(batch, now) {
  const ids = batch.buckets.map(({ keyspace, key }) => `${keyspace}:${key}`)
  const buckets = ids.map((id) => stored.get(id) ?? new Bucket())
  runProgram(programOf(batch), buckets, now).forEach((bucket, position) => stored.set(ids[position], bucket))
  return { now, buckets: buckets.map((bucket) => ({ ...bucket })) }
}

describeRuleChanges(run, 150)

describe.each(['token-bucket', 'leaky-bucket', 'stepped', 'fixed-window', 'sliding-window'])(
  '%s',
  (algorithm) => {
    it.each([
      [6, ['1000/h', '100/min']],
      [6, ['100/min', '1000/h']],
      [30, ['100/min', '500/5min']],
      [30, ['500/5min', '100/min']],
    ])('admits all of %i requests a minute that alternate between %j', async (perMinute, rates) => {
      const client = clientOn(run, algorithm, 1234)
      let refused = 0
      for (let count = 0; count < 8640; count++, client.now += (60 * SECOND) / perMinute)
        if (!(await client.take(rates[count % 2])).allowed) refused++
      expect(refused).toBe(0)
    })

    it("goes on refilling when the server's clock steps back", async () => {
      const client = clientOn(run, algorithm)
      await client.take('10/s', 10)
      client.now -= 60 * SECOND
      const { allowed, retryAfterMs } = await client.take('10/s')
      expect([allowed, retryAfterMs <= 1100]).toEqual([false, true])
      client.now += retryAfterMs
      expect(await client.take('10/s')).toMatchObject({ allowed: true })
    })
  },
)

it('has a key back at midnight after a move to a smaller daily plan, and forgets nothing until then', async () => {
  const client = clientOn(run, 'stepped', 15 * HOUR)
  await client.take('10000/day', 9000)
  expect(await client.take('100/day')).toMatchObject({ allowed: false, retryAfterMs: 9 * HOUR })
  expect(await client.refund('100/day')).toMatchObject({ remaining: 0, resetMs: 9 * HOUR })
  expect(await client.peek('10000/day')).toMatchObject({ remaining: 1001 })
  client.now += 9 * HOUR
  expect(await client.take('100/day')).toMatchObject({ allowed: true, remaining: 99, resetMs: DAY })
})

it('does the same across the two units of a token', async () => {
  const client = clientOn(run, 'fixed-window')
  await client.take('10GB/day', 9e9)
  expect(await client.take('1MB/day')).toMatchObject({ allowed: false, retryAfterMs: DAY })
})

it('does not pay twice for a midnight that the clock goes back over', async () => {
  const client = clientOn(run, 'stepped', 10 * SECOND)
  await client.take('5/day', 5)
  for (const step of [-60 * SECOND, 60 * SECOND]) {
    client.now += step
    expect(await client.take('5/day')).toMatchObject({ allowed: false })
  }
})

it.each([1e13, 1e303, Number.MAX_VALUE])(
  'refuses a leaky bucket a cost of %d, and stores nothing',
  async (cost) => {
    const client = clientOn(run, 'leaky-bucket')
    expect(await client.take('1/s', cost)).toMatchObject({ allowed: false, retryAfterMs: Infinity })
    expect(await client.take('1/s')).toMatchObject({ allowed: true, resetMs: SECOND })
  },
)
