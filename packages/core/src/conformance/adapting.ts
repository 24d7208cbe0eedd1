import assert from 'node:assert/strict'
import { type Check, countAllowed, getRemaining, SLOW } from './check.js'

export const ADAPTING_CHECKS: Record<string, Check> = {
  async 'keeps a reserve for higher priorities'(create) {
    const limit = { rate: SLOW, capacity: 10, reserve: 0.3 }
    assert.equal(await countAllowed(create({ ...limit, priority: 0 }), 'k', 20), 7)
    assert.equal(await countAllowed(create({ ...limit, priority: 1 }), 'k', 20), 3)
  },

  async 'settles once, downward or into debt'(create) {
    const limiter = create({ rate: SLOW, capacity: 10 })
    const cheaper = await limiter.take('k', 6)
    await Promise.all([cheaper.settle(2), cheaper.settle(0)].map(async (settling) => settling))
    assert.equal(await getRemaining(limiter, 'k'), 8)
    await (await limiter.take('k')).settle(12)
    assert.equal(await countAllowed(limiter, 'k', 1), 0)
    assert.equal((await limiter.refund('k', 5)).remaining, 1)
  },

  async 'bans a key for every limiter, until a reset'(create) {
    const limit = { rate: SLOW, capacity: 2, ban: { after: 3, within: '1h', for: '1h' } }
    const limiter = create(limit)
    const banned: boolean[] = []
    while (banned.length < 5) banned.push((await limiter.take('k')).limits[0]?.banned === true)
    assert.deepEqual(banned, [false, false, false, false, true])
    await limiter.refund('k', 2)
    const other = create(limit)
    assert.equal(await countAllowed(other, 'k', 1), 0)
    assert.equal(await countAllowed(other, 'innocent', 1), 1)
    await other.reset('k')
    assert.equal(await countAllowed(other, 'k', 3), 2)
  },
}
