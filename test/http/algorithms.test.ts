import { queue } from '@spillway/core/adapter'
import { describe, expect, it, vi } from 'vitest'
import { limitHeaders } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { costing, costOf } from '../support/options.js'

const SECOND = 1000

/** At 3/min, from 10 s after a whole minute: the policy, the quota after each allowed request, and the wait. */
const CASES = [
  ['leaky-bucket', 'q=1;w=20', ['a=0;w=20'], 20],
  ['stepped', 'q=3;w=60', ['a=2;w=50', 'a=1;w=50', 'a=0;w=50'], 50],
  ['fixed-window', 'q=3;w=60', ['a=2;w=60', 'a=1;w=60', 'a=0;w=60'], 60],
  ['sliding-window', 'q=3;w=60', ['a=2;w=40', 'a=1;w=20', 'a=0;w=80'], 80],
]

describe.each(frameworks)('$name', ({ serve }) => {
  describe.each(CASES)('%s', (algorithm, policy, quotas, wait) => {
    const fields = (quota) => ({ 'ratelimit-policy': `"default";${policy}`, ratelimit: `"default";${quota}` })

    it('sends its quota, and a Retry-After that is neither short nor long', async () => {
      const app = await serve({ algorithm, rate: '3/min' })
      app.clock.advance(10 * SECOND)
      expect((await app.sendAll(quotas.length)).map(limitHeaders)).toEqual(quotas.map(fields))
      const refusal = await app.send().expect(429)
      expect(limitHeaders(refusal)).toEqual({ ...fields(`a=0;w=${wait}`), 'retry-after': String(wait) })
      app.clock.advance(wait * SECOND - 1)
      await app.send().expect(429).expect('retry-after', '1')
      app.clock.advance(1)
      await app.send().expect(200)
    })

    it('queues what does not fit, and releases it with fresh headers', async () => {
      const app = await serve({ algorithm, rate: '1/10ms', onLimit: queue({ maxWait: '20s' }) })
      await app.send().expect(200)
      const queued = app.send().then()
      await vi.waitFor(() => expect(app.limiter.stats().waiting).toBe(1), { interval: 2, timeout: 10_000 })
      app.clock.advance(20)
      expect(await queued).toMatchObject({ status: 200, headers: { ratelimit: '"default";a=0;w=1' } })
    })

    it('promises no time at rate 0', async () => {
      const response = await (await serve({ algorithm, rate: '0/min' })).send().expect(429)
      expect(limitHeaders(response)).toEqual({
        'ratelimit-policy': '"default";q=0',
        ratelimit: '"default";a=0',
      })
    })
  })

  it('names no next step where steps add nothing', async () => {
    const app = await serve({ algorithm: 'stepped', rate: '0/min', capacity: 3 })
    await app.send().expect('ratelimit', '"default";a=2')
  })

  it("counts down to a fixed window's end", async () => {
    const app = await serve({
      algorithm: 'fixed-window',
      rate: '3/min',
      headers: ['draft-12', 'legacy-delta'],
    })
    await app.send()
    app.clock.advance(45 * SECOND)
    await app.send().expect('ratelimit', '"default";a=1;w=15').expect('x-ratelimit-reset', '15')
  })

  it('lets any cost through a leaky bucket, and delays the next request by it', async () => {
    const app = await serve({ algorithm: 'leaky-bucket', rate: '2/s', cost: costOf })
    await app.send(costing(50)).expect(200).expect('ratelimit', '"default";a=0;w=25')
    await app.send().expect(429).expect('retry-after', '25')
  })
})
