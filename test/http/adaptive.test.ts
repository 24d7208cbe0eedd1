import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { connect } from 'node:net'
import { pass, queue } from '@spillway/core/adapter'
import { redisStore } from '@spillway/redis'
import { describe, expect, it } from 'vitest'
import { fileRedis, ioredis, nodeRedis, LONG_TIMEOUT, remaining, WAIT_OPTIONS } from '../faults/fixtures.js'
import { times, withHeader } from '../support/client.js'
import { policies, quotas } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { waitUntil } from '../support/wait.js'

const port = fileRedis()
const CLIENT = '127.0.0.1'
const ban = { after: 2, within: '1h', for: '7 days' }
const route = (handler) => ({ routes: { 'GET /': { handler } } })
const wanting = withHeader('x-status')
const echoStatus = route(({ headers }) => ({ status: Number(headers['x-status'] ?? 200) }))
const onRedis = (client, options) => ({
  name: randomUUID(),
  store: redisStore({ client, timeout: LONG_TIMEOUT, ...options }),
})
const leaves = (app, tokens) =>
  waitUntil(async () => expect(await remaining(app.limiter, CLIENT)).toBe(tokens), WAIT_OPTIONS)

function gate() {
  let open
  return { opened: new Promise((resolve) => (open = resolve)), open }
}

describe.each(frameworks)('$name', ({ serve }) => {
  describe.each([
    ['memory', () => ({})],
    ['Redis', async () => onRedis(await ioredis.connect(port()))],
  ])('on %s', (_, storeOptions) => {
    const start = async (limit, setup) => serve({ rate: '4/day', ...(await storeOptions()), ...limit }, setup)

    it('shows the scaled limit in headers, and outlives a failing scale', async () => {
      const scales = [0.5]
      const app = await start({ scale: () => scales.pop() })
      const responses = await app.sendAll(3)
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 429])
      expect(responses.flatMap(quotas).map(({ a }) => a)).toEqual([1, 0, 0])
      expect(policies(responses[0])).toMatchObject([{ q: 2, w: 86_400 }])
      expect(Number(responses[2].headers['retry-after'])).toBeCloseTo(43_200, -2)
      expect([app.errors, app.warningCodes()]).toEqual([[], ['SPILLWAY_OPTION_FAILED']])
    })

    it('keeps the reserve for a high priority', async () => {
      const app = await start({ reserve: 0.5, priority: ({ headers }) => Number(headers['x-priority']) })
      const responses = await app.sendAll([...'000111'].map(withHeader('x-priority')))
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 429, 200, 200, 429])
      expect(responses.flatMap(quotas).map(({ a }) => a)).toEqual([1, 0, 0, 1, 0, 0])
    })

    it.each([
      ['success', 204, 302],
      ['failure', 400, 302],
      [async (status) => status === 404, 404, 500],
    ])('refunds on %s', async (refundWhen, refunded, charged) => {
      const app = await start({ refundWhen }, echoStatus)
      await app.sendAll([charged, refunded, refunded, charged].map(String).map(wanting))
      await leaves(app, 2)
    })

    it('does not refund what the route has settled', async () => {
      const settle = route((_request, decision) => decision.settle(3))
      const app = await start({ refundWhen: 'success' }, settle)
      await app.send().expect(200)
      await leaves(app, 1)
    })

    it.each([
      ['refunds nothing', undefined, 3],
      ['still settles', 3, 1],
    ])('%s after a hang-up', async (_case, actualCost, left) => {
      const closed = gate()
      const app = await start(
        { refundWhen: () => true },
        {
          before: (_request, raw) => raw.socket.once('close', closed.open),
          ...route(async (_request, decision) => {
            await closed.opened
            if (actualCost) await decision.settle(actualCost)
          }),
        },
      )
      const socket = connect(new URL(app.url).port, CLIENT)
      socket.write('GET / HTTP/1.1\r\nHost: localhost\r\n\r\n')
      await waitUntil(() => expect(app.handled).toHaveLength(1), WAIT_OPTIONS)
      await once(socket.destroy(), 'close')
      await closed.opened
      await new Promise(setImmediate)
      await leaves(app, left)
      expect(app.errors).toEqual([])
    })

    it('bans with 429 whatever the status, skips the steps, and unbans', async () => {
      const app = await start({ rate: '1/day', status: 503, ban, onLimit: queue({ maxWait: 1 }) })
      const [, refused, ...banned] = await app.sendAll(4)
      expect(refused.status).toBe(503)
      for (const { status, body, headers } of banned) {
        expect([status, body.type]).toEqual([429, expect.stringMatching(/#abnormal-usage-detected$/)])
        expect(Number(headers['retry-after'])).toBeCloseTo(7 * 86_400, -2)
      }
      expect(app.limiter.stats()).toMatchObject({ refused: 3, banned: 1, queued: 0 })
      await app.limiter.reset(CLIENT)
      expect(await app.statuses(2)).toEqual([200, 503])
    })

    it('gives no later step to a waiter whose key was banned meanwhile', async () => {
      const onLimit = [
        queue({ maxWait: '2 days', maxPerKey: 1 }),
        pass({ when: ({ headers }) => 'x-status' in headers }),
      ]
      const app = await start({ rate: '1/day', ban, onLimit })
      await app.send().expect(200)
      const waiter = app.send(wanting('200')).then()
      await waitUntil(() => expect(app.limiter.stats().waiting).toBe(1), WAIT_OPTIONS)
      expect(await app.statuses(2)).toEqual([429, 429])
      await app.handled[0].settle(0)
      expect((await waiter).status).toBe(429)
    })
  })

  it('gives no extra allowance for failures that come late', async () => {
    const slow = gate()
    const fail = route(({ headers }) => headers['x-status'] && slow.opened.then(() => ({ status: 500 })))
    const app = await serve({ rate: '2/s', refundWhen: 'failure' }, fail)
    const failing = times(2, wanting('500')).map((request) => app.send(request).then())
    await waitUntil(() => expect(app.handled).toHaveLength(2), WAIT_OPTIONS)
    app.clock.advance(3000)
    slow.open()
    await Promise.all(failing)
    expect(await app.statuses(5)).toEqual([200, 200, 429, 429, 429])
  })

  it('charges the whole cost that is settled after a refund', async () => {
    const app = await serve({ rate: '4/day', refundWhen: 'success' })
    await app.send()
    await leaves(app, 4)
    app.handled[0].settle(3)
    await leaves(app, 1)
  })

  it('keeps the charge and warns when refundWhen throws', async () => {
    const app = await serve({ rate: '1/day', refundWhen: () => JSON.parse('{') })
    expect(await app.statuses(2)).toEqual([200, 429])
    expect([app.errors, app.warningCodes()]).toEqual([[], ['SPILLWAY_OPTION_FAILED']])
  })

  it('lets a waiter in when the scale rises', async () => {
    let scale = 0.25
    const app = await serve({ rate: '4/s', scale: () => scale, onLimit: queue({ maxWait: '1min' }) })
    await app.send().expect(200)
    app.clock.advance(950)
    const waiter = app.send().then()
    await waitUntil(() => expect(app.limiter.stats().waiting).toBe(1), WAIT_OPTIONS)
    scale = 1
    expect(quotas(await waiter)).toMatchObject([{ a: 2 }])
  })

  it.each([
    ['local', [200, 200, 429]],
    ['allow', [200, 200, 200]],
    ['deny', [503, 503, 503]],
  ])("settles without an error in an outage under '%s'", async (onError, statuses) => {
    const offline = onRedis(nodeRedis.unconnected(port()), { onError })
    const settle = route((_request, decision) => decision.settle(2))
    const app = await serve({ ...offline, rate: '4/day', refundWhen: 'success', ban }, settle)
    expect([await app.statuses(3), app.errors]).toEqual([statuses, []])
  })

  it.each([
    ['reserve', { reserve: 0.2 }],
    ['refundWhen', { refundWhen: 'never' }],
  ])('refuses a senseless %s at set-up', async (option, limit) => {
    await expect(serve(limit)).rejects.toMatchObject({ option })
  })
})
