import assert from 'node:assert/strict'
import { type Check, getRemaining, SLOW } from './check.js'

export const SLOT_CHECKS: Record<string, Check> = {
  async 'gives racing limiters exactly their slots, and a freed one at once'(create) {
    const limiters = [create({ concurrent: 3 }), create({ concurrent: 3 })]
    const decisions = await Promise.all(
      Array.from({ length: 10 }, async (_, index) => limiters[index % 2]!.take('k')),
    )
    const [first, ...others] = decisions.filter(({ allowed }) => allowed)
    assert.equal(others.length, 2)
    await Promise.all([first!.release(), first!.release()])
    for (const limiter of limiters) assert.equal(await getRemaining(limiter, 'k'), 1)
    await limiters[0]!.reset('k')
    await limiters[0]!.refund('k')
    assert.equal((await limiters[1]!.usage('k'))[0]?.used, 2)
  },

  async 'takes a slot and a rate together or not at all'(create) {
    const limiter = create({
      limits: [
        { name: 'slots', concurrent: 1 },
        { name: 'rate', rate: SLOW, capacity: 2 },
      ],
    })
    for (let round = 0; round < 2; round++) {
      const holder = await limiter.take('k')
      assert.deepEqual([holder.allowed, (await limiter.take('k')).allowed], [true, false])
      await holder.release()
    }
    assert.equal((await limiter.take('k')).allowed, false)
    assert.equal((await limiter.usage('k'))[0]?.used, 0)
  },
}
