import { memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { policies, quotas } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'

const DAY = 86_400

describe.each(frameworks)('$name', ({ name, serve }) => {
  const store = () => memoryStore({ clock: () => Date.UTC(2027, 1, 10) })
  const monthly = { name: 'monthly', rate: '2/month', anchor: (request) => `2026-10-${userOf(request)}` }

  it('sends the real time to the renewal, and charges a burst limit nothing for a refusal', async () => {
    const app = await serve({
      store: store(),
      key: userOf,
      limits: [{ name: 'burst', rate: '5/s' }, monthly],
    })
    const [first, , refusal, other] = await app.sendAll(['31', '31', '31', '12'].map(asUser))
    expect(policies(first)[1]).toEqual({ name: 'monthly', q: 2, w: 28 * DAY })
    expect(quotas(first)[1]).toEqual({ name: 'monthly', a: 1, w: 18 * DAY })
    expect(refusal).toMatchObject({ status: 429, headers: { 'retry-after': String(18 * DAY) } })
    expect(quotas(refusal)[0].a).toBe(3)
    expect([policies(other)[1].w, quotas(other)[1].w]).toEqual([31 * DAY, 2 * DAY])
  })

  it("gives a request's usage, with what its route has charged", async () => {
    const handler = (request, decision) => {
      decision.charge(2)
      return { body: app.limiter.usage(request, ...(name === 'fetch' ? [{ incoming: { socket: {} } }] : [])) }
    }
    const app = await serve({ store: store(), key: userOf, ...monthly }, { routes: { 'GET /': { handler } } })
    expect((await app.send(asUser('31'))).body).toEqual([
      {
        name: 'monthly',
        key: '31',
        capacity: 2,
        used: 3,
        remaining: 0,
        resetsAt: '2027-02-28T00:00:00.000Z',
      },
    ])
  })
})
