import { createAdmin } from '@spillway/admin'
import { rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { describe, expect, it, onTestFinished } from 'vitest'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'

function adminOf(limiter) {
  const admin = createAdmin(limiter)
  onTestFinished(() => admin.close())
  return admin
}

describe.each(frameworks)('$name', ({ serve }) => {
  it("answers a blocked key as a ban, and blocks an address whatever the limit's key", async () => {
    const app = await serve({ key: userOf })
    const admin = adminOf(app.limiter)
    await admin.block('mallory', { for: '1h' })
    expect(await app.send(asUser('mallory'))).toMatchObject({
      status: 429,
      headers: { 'retry-after': '3600' },
      body: { type: expect.stringContaining('abnormal-usage'), detail: 'This client is blocked.' },
    })
    await admin.override('alice', { rate: '7/s' })
    await app.send(asUser('alice')).expect(200).expect('ratelimit-policy', '"default";q=7;w=1')
    await admin.block('127.0.0.0/8')
    expect((await app.send(asUser('alice')).expect(429)).headers).not.toHaveProperty('retry-after')
    expect(await admin.top({ count: 1 })).toEqual([{ key: 'alice', allowed: 1, refused: 1 }])
  })
})

it('blocks on the routes that have limits of their own, and overrides one of them', async () => {
  const app = await Fastify().register(rateLimit, { key: userOf })
  onTestFinished(() => app.close())
  const admin = adminOf(app.rateLimit)
  await admin.block('mallory')
  app.get('/', () => 'ok').get('/own', { config: { rateLimit: { rate: '5/s' } } }, () => 'ok')
  const get = (url, user) => app.inject({ url, ...asUser(user) })
  expect((await get('/own', 'mallory')).statusCode).toBe(429)
  await admin.overrideAll({ route: 'GET /own', rate: '9/s' })
  const policies = await Promise.all(
    ['/', '/own'].map(async (url) => (await get(url, 'alice')).headers['ratelimit-policy']),
  )
  expect(policies).toEqual(['"default";q=100;w=60', '"default";q=9;w=1'])
})
