import { cache, pass } from '@spillway/core/adapter'
import { describe, expect, it } from 'vitest'
import { frameworks } from '../../support/frameworks.js'

const routes = { 'GET /': {}, 'PUT /': {} }

describe.each(frameworks)('$name', ({ serve }) => {
  it.each([
    ['degraded', () => ({ onLimit: [cache(), pass({ when: (request) => request.method === 'PUT' })] })],
    ['skipped', () => ({ onLimit: cache(), skip: (request) => request.method === 'PUT' })],
  ])('withdraws a response after a write that was %s', async (_, options) => {
    const app = await serve({ rate: '1/h', ...options() }, { routes })
    const statuses = []
    for (const method of ['GET', 'GET', 'PUT', 'GET']) statuses.push((await app.send({ method })).status)
    expect(statuses).toEqual([200, 200, 200, 429])
  })

  it('limits replays at scale 0', async () => {
    let scale = 1
    const app = await serve({ rate: '1/h', scale: () => scale, onLimit: cache() })
    await app.send()
    scale = 0
    for (let replay = 0; replay < 10; replay++) expect((await app.send()).status).toBe(200)
    expect((await app.send()).status).toBe(429)
  })
})
