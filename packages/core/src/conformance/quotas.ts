import assert from 'node:assert/strict'
import { DAY_MS } from '../options/duration.js'
import { type Check, countAllowed, sleepAtLeast, SLOW } from './check.js'

export const QUOTA_CHECKS: Record<string, Check> = {
  async 'counts a calendar quota through a change of plan, all or nothing'(create) {
    const monthly = { name: 'monthly', rate: '5/month', anchor: Date.now() - DAY_MS }
    const limiter = create({ limits: [{ name: 'burst', rate: SLOW, capacity: 9 }, monthly] })
    assert.equal(await countAllowed(limiter, 'k', 7), 5)
    limiter.update({ rate: '2e9/month' }, 'monthly')
    assert.equal(await countAllowed(limiter, 'k', 7), 4)
    limiter.update({ rate: '3/month' }, 'monthly')
    const [, { used, remaining } = assert.fail()] = await limiter.usage('k')
    assert.deepEqual({ used, remaining }, { used: 9, remaining: 0 })
  },

  async 'starts a calendar period afresh, whatever the last one owed or is given back'(create) {
    const renewal = Date.now() + 1000
    const limiter = create({ algorithm: 'calendar', rate: '3/week', anchor: renewal })
    const [owing, refunded] = [await limiter.take('a'), await limiter.take('b', 3)]
    assert.deepEqual(await owing.charge(9), { allowed: false, remaining: 0 })
    await sleepAtLeast(renewal - Date.now())
    assert.equal(await countAllowed(limiter, 'a', 4), 3)
    assert.equal(await countAllowed(limiter, 'b', 3), 3)
    await refunded.settle(0)
    assert.equal(await countAllowed(limiter, 'b', 1), 0)
  },
}
