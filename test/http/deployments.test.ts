import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter, memoryStore } from '@spillway/core'
import { redisStore } from '@spillway/redis'
import serverless from 'serverless-http'
import { describe, expect, it, onTestFinished } from 'vitest'
import { fileRedis, ioredis } from '../faults/fixtures.js'
import { bareApps } from '../support/middleware.js'
import { relayTo } from '../support/relay.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'

const port = fileRedis()
const EVENT = {
  httpMethod: 'GET',
  path: '/',
  headers: {},
  requestContext: { identity: { sourceIp: '192.0.2.1' } },
}

describe.each(bareApps)('$name', ({ name, build }) => {
  describe('under serverless-http', () => {
    async function invoker(options, status) {
      let limiter
      const { app } = await build(
        (rateLimit) => (limiter ??= rateLimit(options)),
        () => sleep(1, status),
      )
      onTestFinished(() => limiter.close())
      const handler = serverless(app)
      return async () => (await handler(EVENT, {})).statusCode
    }

    it.each([
      [200, [200, 200]],
      [401, [401, 429]],
    ])('refunds by a status of %i', async (status, statuses) => {
      const invoke = await invoker({ rate: '1/day', refundWhen: 'success' }, status)
      expect([await invoke(), await invoke()]).toEqual(statuses)
    })

    it('has refunded a distant store when the invocation ends', async () => {
      const relay = await relayTo(port(), { roundTripMs: 60 })
      const limit = { name, key: 'global', rate: '5/day' }
      const storeAt = async (port) => redisStore({ client: await ioredis.connect(port), timeout: '20s' })
      const peer = createLimiter({ ...limit, store: await storeAt(port()) })
      const invoke = await invoker({ ...limit, store: await storeAt(relay.port), refundWhen: 'success' }, 200)
      await invoke()
      expect((await peer.peek('')).remaining).toBe(5)
    })
  })

  describe('a limiter that is made in a handler', () => {
    async function warningsOf(around) {
      const warnings = captureWarnings()
      const client = await listen((await build(around, () => {})).server)
      await client.sendAll(['/?a', '/?a', '/?a', '/?a'])
      return warnings().map(({ code }) => code)
    }

    it('causes one warning', async () => {
      // A place of its own in the code for each framework, as a place warns once.
      const around = new Function(
        `${'\n'.repeat(bareApps.findIndex((each) => each.name === name))}return arguments[0]({})`,
      )
      expect(await warningsOf(around)).toEqual(['SPILLWAY_LIMITER_PER_REQUEST'])
    })

    it('causes none if it is kept, or finds its buckets by name', async () => {
      let kept
      const store = memoryStore()
      expect(await warningsOf((rateLimit) => (kept ??= rateLimit({ name })))).toEqual([])
      expect(await warningsOf((rateLimit) => rateLimit({ name: 'api', store }))).toEqual([])
    })
  })
})
