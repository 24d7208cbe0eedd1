import defaultExport, { rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { describe, expect, it, onTestFinished } from 'vitest'
import { clientOf, forwardedFor } from '../support/client.js'
import { manualClock } from '../support/clock.js'
import { limitHeaders, policies, quotas } from '../support/fields.js'
import { asUser, userOf } from '../support/options.js'

const ok = async () => 'ok'
const own = (options) => ({ config: { rateLimit: options } })

async function start(app) {
  onTestFinished(() => app.close())
  await app.listen({ host: '127.0.0.1', port: 0 })
  return clientOf(app.server)
}

/** An app whose plugin's registration is not awaited. */
function limited(options) {
  const app = Fastify()
  app.register(rateLimit, options)
  return app
}

it('exports rateLimit by name and as the default', () => {
  expect(defaultExport).toBe(rateLimit)
})

describe('the plugin', () => {
  it('needs no options', async () => {
    const client = await start(limited().get('/', ok))
    await client.send().expect(200).expect('ratelimit-policy', '"default";q=100;w=60')
  })

  it('counts HEAD once and covers 404s, without being awaited', async () => {
    const client = await start(limited({ rate: '3/day' }).get('/', ok))
    const responses = await client.sendAll(['/', { method: 'HEAD' }, '/missing', '/missing'])
    expect(responses.map(({ status }) => status)).toEqual([200, 200, 404, 429])
    expect(responses.flatMap(quotas).map(({ a }) => a)).toEqual([2, 1, 0, 0])
  })

  it('covers routes and plugins that came before it', async () => {
    const app = Fastify().get('/', ok)
    app.register(async (child) => child.get('/child', ok))
    app.register(rateLimit, { rate: '1/day' })
    expect(await (await start(app)).statuses(['/', '/child', '/'])).toEqual([200, 429, 429])
  })

  it('stays inside the plugin that registers it, and stacks on an outer one', async () => {
    const app = limited({ name: 'site', rate: '9/day' }).get('/', ok)
    app.register(async (child) => {
      child.register(rateLimit, { name: 'child', rate: '1/day' })
      child.get('/child', ok)
    })
    const responses = await (await start(app)).sendAll(['/child', '/child', '/'])
    expect(responses.map(({ status }) => status)).toEqual([200, 429, 200])
    expect(quotas(responses[2])).toMatchObject([{ name: 'site', a: 6 }])
  })

  it('limits only the routes that ask for it under global: false', async () => {
    const app = limited({ global: false, rate: '1/day' })
      .get('/', ok)
      .get('/own', own({ rate: '1/day' }), ok)
    const statuses = await (await start(app)).statuses(['/', '/', '/missing', '/own', '/own'])
    expect(statuses).toEqual([200, 200, 404, 200, 429])
  })

  it("sees what authentication found under hook: 'preHandler'", async () => {
    const app = limited({ rate: '1/day', hook: 'preHandler', key: (request) => request.user })
    app.get('/', { onRequest: async (request) => void (request.user = userOf(request)) }, ok)
    expect(await (await start(app)).statuses(['a', 'b', 'a'].map(asUser))).toEqual([200, 200, 429])
  })

  it.each(['onRequest', 'preHandler'])("covers the app's own 404 handler from %s", async (hook) => {
    const app = limited({ rate: '1/day', hook }).setNotFoundHandler((_request, reply) =>
      reply.code(404).send(),
    )
    expect(await (await start(app)).statuses(['/x', '/y'])).toEqual([404, 429])
  })

  it('charges once when a route calls the 404 handler', async () => {
    const app = limited({ rate: '1/day', hook: 'preHandler' }).get('/', (_request, reply) =>
      reply.callNotFound(),
    )
    expect(await (await start(app)).statuses(2)).toEqual([404, 429])
  })

  it('keys the whole app by route, with one bucket for all unknown URLs', async () => {
    const client = await start(limited({ rate: '1/day', key: 'route' }).get('/a', ok).get('/b', ok))
    expect(await client.statuses(['/a', '/b', '/%61', '/x', '/y'])).toEqual([200, 200, 429, 404, 429])
  })

  it('refuses without the help of a response schema or an error handler', async () => {
    const app = limited({ rate: '0/s' }).setErrorHandler((_error, _request, reply) => reply.code(500).send())
    app.get('/', { schema: { response: { 429: { type: 'object', properties: {} } } } }, ok)
    const refusal = await (await start(app)).send().expect(429)
    expect(refusal.body['violated-policies']).toEqual(['default'])
  })

  it('keeps the route from running while an onSend hook delays the refusal', async () => {
    let runs = 0
    const app = limited({ rate: '0/s', cost: async () => 1 }).get('/', async () => ++runs)
    app.addHook('onSend', () => new Promise((resolve) => setImmediate(resolve)))
    await (await start(app)).send().expect(429)
    expect(runs).toBe(0)
  })

  it.each([
    ['hook', { hook: 'onSend' }],
    ['global', { global: 'sometimes' }],
  ])('names a bad %s', async (option, options) => {
    await expect(limited(options).ready()).rejects.toMatchObject({ code: 'SPILLWAY_INVALID_OPTION', option })
  })
})

describe('config.rateLimit', () => {
  it("replaces the plugin's limit with buckets of the route's own", async () => {
    const options = own({ rate: '2/day' })
    const client = await start(
      limited({ rate: '1/day' }).get('/', ok).get('/a', options, ok).get('/b', options, ok),
    )
    expect(await client.statuses(['/a', '/a', '/a', '/b', '/', '/'])).toEqual([200, 200, 429, 200, 200, 429])
  })

  it('shares the buckets of GET with its HEAD', async () => {
    const client = await start(limited().get('/', own({ rate: '2/day' }), ok))
    expect(await client.statuses([{}, { method: 'HEAD' }, {}, { method: 'HEAD' }])).toEqual([
      200, 200, 429, 429,
    ])
  })

  it('inherits all but the sizes', async () => {
    const clock = manualClock()
    const app = limited({
      rate: '9/s',
      capacity: 50,
      initial: 0,
      key: userOf,
      status: 503,
      headers: 'draft-6',
      clock,
    })
    const client = await start(app.get('/', own({ rate: '1/min' }), ok))
    await client.send(asUser('a')).expect(200).expect('ratelimit-limit', '1')
    expect(await client.statuses(['a', 'b'].map(asUser))).toEqual([503, 200])
    clock.advance(60_000)
    await client.send(asUser('a')).expect(200)
  })

  it('replaces a list of limits', async () => {
    const app = limited({ limits: [{ name: 'site', rate: '9/s' }] }).get('/', own({ rate: '1/min' }), ok)
    expect(policies(await (await start(app)).send())).toMatchObject([{ q: 1, w: 60 }])
  })

  it('exempts the route when it is false', async () => {
    const client = await start(limited({ rate: '0/s' }).get('/', own(false), ok))
    expect(limitHeaders(await client.send().expect(200))).toEqual({})
  })

  it('is reached by peek and reset through `route`', async () => {
    const app = limited().get('/x/:id', own({ rate: '2/day' }), ok)
    const client = await start(app)
    const route = 'GET /x/:id'
    await client.sendAll(['/x/1', '/x/2'])
    expect(app.rateLimit.peek('127.0.0.1', { route }).remaining).toBe(0)
    expect(app.rateLimit.peek('127.0.0.1').remaining).toBe(100)
    app.rateLimit.reset('127.0.0.1', { route })
    await client.send('/x/1').expect(200)
  })

  it('fails at set-up when it is invalid', async () => {
    const app = Fastify()
    await app.register(rateLimit)
    const setUp = async () => app.get('/', own({ max: 5 }), ok).ready()
    await expect(setUp()).rejects.toMatchObject({ code: 'SPILLWAY_UNKNOWN_OPTION', option: 'max' })
  })

  it('keeps the route closed when it is invalid and the plugin loaded too late to see it', async () => {
    const client = await start(limited().get('/', own({ max: 5 }), ok))
    expect(await client.statuses(2)).toEqual([500, 500])
  })
})

describe('app.rateLimit(options)', () => {
  it("inherits the plugin's proxy trust, but not its key or status", async () => {
    const app = Fastify()
    await app.register(rateLimit, { key: 'global', status: 503, trustProxy: 1 })
    const client = await start(app.get('/', { onRequest: app.rateLimit({ rate: '1/day' }) }, ok))
    const requests = ['203.0.113.7', '203.0.113.8', '203.0.113.7'].map(forwardedFor)
    expect(await client.statuses(requests)).toEqual([200, 200, 429])
  })
})

describe("a key that a route's own hook sets", () => {
  const authenticate = async (request) => void (request.user = request.headers['x-user'])
  const options = { rate: '1/day', key: (request) => request.user }

  it.each([
    ['a later hook of the plugin', { ...options, hook: 'preHandler' }, () => []],
    ['a limit that is listed after it', { global: false }, (app) => [app.rateLimit(options)]],
  ])('is seen by %s', async (_, pluginOptions, hooksOf) => {
    const app = await Fastify().register(rateLimit, pluginOptions)
    app.get('/', { onRequest: [authenticate, ...hooksOf(app)] }, async () => 'ok')
    const statusOf = async (user) => (await app.inject({ url: '/', headers: { 'x-user': user } })).statusCode
    expect([await statusOf('alice'), await statusOf('bob'), await statusOf('alice')]).toEqual([200, 200, 429])
  })
})
