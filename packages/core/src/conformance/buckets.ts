import assert from 'node:assert/strict'
import { randomUUID } from 'node:crypto'
import { type Check, countAllowed, getRemaining, sleepAtLeast, SLOW } from './check.js'

export const BUCKET_CHECKS: Record<string, Check> = {
  async 'admits exactly the capacity to racing limiters'(create) {
    const racers = [1, 2, 3].map(() => create({ rate: SLOW, capacity: 50 }))
    const [a = 0, b = 0, c = 0] = await Promise.all(racers.map((limiter) => countAllowed(limiter, 'k', 100)))
    assert.equal(a + b + c, 50)
  },

  async 'answers simultaneous calls in their order'(create) {
    const limiter = create({ rate: SLOW, capacity: 10 })
    const decisions = await Promise.all([8, 5, 1e6, 2, 1].map(async (cost) => limiter.take('k', cost)))
    assert.deepEqual(
      decisions.map(({ allowed }) => allowed),
      [true, false, false, true, false],
    )
    assert.deepEqual(
      decisions.map((decision) => decision.remaining),
      [2, 2, 2, 0, 0],
    )
    assert.equal(decisions[2]?.retryAfterMs, Infinity)
  },

  async 'charges several limits together or not at all'(create) {
    const user = { name: 'user', rate: SLOW, capacity: 2 }
    const limiter = create({ limits: [user, { name: 'all', key: 'global', rate: SLOW, capacity: 10 }] })
    assert.equal(await countAllowed(limiter, 'a', 20), 2)
    assert.equal(await countAllowed(limiter, 'b', 2), 2)
    assert.equal((await limiter.peek('c')).limits[1]?.remaining, 6)
  },

  async 'lets a shadow limit count without refusing'(create) {
    const trial = { name: 'trial', rate: SLOW, capacity: 1, shadow: true }
    const limiter = create({ limits: [{ name: 'real', rate: SLOW, capacity: 3 }, trial] })
    assert.equal(await countAllowed(limiter, 'k', 5), 3)
    assert.equal(limiter.stats().shadowRefused, 2)
  },

  async 'adds fractions exactly'(create) {
    assert.equal(await countAllowed(create({ rate: '0/s', capacity: 3, cost: 0.1 }), 'k', 40), 30)
  },

  async 'holds the largest and the smallest sizes'(create) {
    const limiter = create({ rate: '0/s', capacity: 1e12 })
    assert.equal((await limiter.take('k', 1e12 - 1)).remaining, 1)
    assert.equal(await countAllowed(limiter, 'k', 2), 1)
    assert.equal((await create({ rate: '0/s' }).take('other', 0)).allowed, false)
  },

  async 'peeks without charging, refunds without overflowing, and resets'(create) {
    const limiter = create({ rate: SLOW, capacity: 5 })
    assert.equal(await countAllowed(limiter, 'k', 6), 5)
    assert.equal((await limiter.refund('k', 2)).remaining, 2)
    assert.deepEqual([await getRemaining(limiter, 'k'), await getRemaining(limiter, 'k')], [2, 2])
    assert.equal((await limiter.refund('k', 100)).remaining, 5)
    assert.equal(await countAllowed(limiter, 'k', 6), 5)
    await limiter.reset('k')
    assert.equal(await countAllowed(limiter, 'k', 6), 5)
  },

  async 'keeps what was spent when the limit changes'(create) {
    const limiter = create({ rate: SLOW, capacity: 5 })
    assert.equal(await countAllowed(limiter, 'k', 6), 5)
    limiter.update({ rate: '2/day', capacity: 8 })
    assert.equal(await countAllowed(limiter, 'k', 6), 3)
    limiter.update({ capacity: 2 })
    assert.equal((await limiter.refund('k', 6)).remaining, 0)
  },

  async 'admits a client that waits the time it was told'(create) {
    const limiter = create({ rate: '1/150ms', capacity: 2, initial: 0 })
    const refused = await limiter.take('k')
    assert.deepEqual([refused.allowed, refused.retryAfterMs], [false, 150])
    await sleepAtLeast(refused.retryAfterMs)
    assert.equal((await limiter.take('k')).allowed, true)
  },

  async 'serves waiters in order'(create) {
    const limiter = create({ rate: '100/s', capacity: 2, initial: 0 })
    const served: number[] = []
    await Promise.all(
      [0, 1, 2, 3, 4, 5].map(async (index) => (await limiter.wait('k')).allowed && served.push(index)),
    )
    assert.deepEqual(served, [0, 1, 2, 3, 4, 5])
  },

  async 'keeps keys and limiters apart, whatever characters they hold'(create) {
    const keys = [
      'a',
      'A',
      'a:b',
      'a b',
      '{a}',
      '}{',
      "'; --",
      '"',
      '\0',
      '\n',
      '\\',
      '\\ud800',
      '\ud800',
      '\ud801',
    ]
    keys.push('\ufffd', 'é', 'e\u0301', '🪣', '__proto__', 'x'.repeat(5000), 'x'.repeat(5001))
    const name = randomUUID()
    for (const limiter of [name, `${name}:a`, `${name}/{a}`].map((each) =>
      create({ name: each, rate: SLOW }),
    )) {
      assert.deepEqual(
        await Promise.all(keys.map((key) => countAllowed(limiter, key, 2))),
        keys.map(() => 1),
      )
    }
  },
}
