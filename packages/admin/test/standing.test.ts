import { createAdmin, dashboard } from '@spillway/admin'
import { rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { describe, expect, it, onTestFinished } from 'vitest'
import { administered } from './support.js'

/** The ids of the rules that the dashboard lists, and so offers to lift, when the key is looked up. */
async function listed(admin, key, limit, route) {
  const question = { ask: 'standing', key, limit: JSON.stringify([limit, route]) }
  const headers = { 'x-spillway': encodeURIComponent(JSON.stringify(question)) }
  const board = dashboard(admin, { authorize: () => true })
  const response = await board.fetch(new Request('http://127.0.0.1/', { method: 'POST', headers }))
  return (await response.json()).rules.map(({ id }) => id)
}

describe('looking a client up lists', () => {
  it('a block on each limit that it reaches', async () => {
    const { admin } = administered({ limits: [{ name: 'burst' }, { name: 'daily' }] })
    const { id } = await admin.block('mallory')
    expect([await listed(admin, 'mallory', 'daily'), await listed(admin, 'alice', 'daily')]).toEqual([
      [id],
      [],
    ])
  })

  it('the block of an address that a header holds', async () => {
    const { admin } = administered({ key: { header: 'x-real-ip' } })
    const { id } = await admin.block('203.0.113.5')
    expect(await listed(admin, '203.0.113.5', 'api')).toEqual([id])
  })

  it('the ranges that hold it', async () => {
    const { admin } = administered({ key: 'ip' })
    const [four, six] = [await admin.block('203.0.113.0/24'), await admin.block('2001:db8::1')]
    const keys = ['203.0.113.5', '2001:db8::/56', '198.51.100.1']
    expect(await Promise.all(keys.map((key) => listed(admin, key, 'api')))).toEqual([[four.id], [six.id], []])
  })

  it("no override of another route's limit that has the same name", async () => {
    const app = Fastify()
    onTestFinished(() => app.close())
    await app.register(rateLimit)
    for (const path of ['/a', '/b']) app.get(path, { config: { rateLimit: { rate: '1/s' } } }, () => '')
    await app.ready()
    const admin = createAdmin(app.rateLimit)
    onTestFinished(() => admin.close())
    const { id } = await admin.overrideAll({ route: 'GET /a', rate: '9/s' })
    const on = (route) => listed(admin, '203.0.113.5', 'default', route)
    expect([await on('GET /a'), await on('GET /b'), await on(undefined)]).toEqual([[id], [], []])
  })
})
