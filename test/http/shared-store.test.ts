import { randomUUID } from 'node:crypto'
import { queue } from '@spillway/core/adapter'
import { rateLimit } from '@spillway/fastify'
import { postgresStore } from '@spillway/postgres'
import { redisStore } from '@spillway/redis'
import Fastify from 'fastify'
import { describe, expect, it, onTestFinished } from 'vitest'
import {
  fileRedis,
  ioredis,
  nodeRedis,
  LONG_TIMEOUT,
  recovery,
  UNAVAILABLE,
  WAIT_OPTIONS,
} from '../faults/fixtures.js'
import { clientOf, times, withHeader } from '../support/client.js'
import { limitHeaders, quotas } from '../support/fields.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'
import { filePostgres, poolOn } from '../support/postgres/pools.js'
import { cached, numbered, outcomes } from './cache/apps.js'
import { waitUntil } from '../support/wait.js'

const port = fileRedis()
const postgres = filePostgres()

const onRedis = (client, options) => redisStore({ client, timeout: LONG_TIMEOUT, ...options })
const onPostgres = (pool, options) => postgresStore({ pool, timeout: LONG_TIMEOUT, ...options })

/** `connect` gives the store of the first or the second app. `offline` gives one that fails until `mend`. */
const stores = [
  {
    name: 'Redis',
    connect: async (index) => onRedis(await [ioredis, nodeRedis][index].connect(port())),
    offline(options) {
      const client = nodeRedis.unconnected(port())
      return { store: onRedis(client, options), mend: () => client.connect() }
    },
  },
  {
    name: 'PostgreSQL',
    connect: async () => onPostgres(poolOn(postgres())),
    // The server turns away a role that does not exist yet.
    offline(options) {
      const user = randomUUID()
      const mend = () => poolOn(postgres()).query(`CREATE ROLE "${user}" LOGIN IN ROLE postgres`)
      return { store: onPostgres(poolOn(postgres(), { user }), options), mend }
    },
  },
]

/** Two apps with the same limit, each on a connection of its own. */
async function twoOn({ connect }, start, limit, setup) {
  const name = randomUUID()
  const startApp = async (index) => start({ name, store: await connect(index), ...limit }, setup)
  return [await startApp(0), await startApp(1)]
}

const pairs = stores.flatMap((store) => frameworks.map(({ name, serve }) => [name, store.name, serve, store]))

describe.each(pairs)('%s on %s', (_framework, _store, serve, shared) => {
  it('holds several limits across apps, and a refusal charges none', async () => {
    const [a, b] = await twoOn(shared, serve, {
      limits: [
        { name: 'user', key: userOf, rate: '2/day' },
        { name: 'all', key: 'global', rate: '3/day', status: 503 },
      ],
    })
    await a.send(asUser('alice')).expect(200)
    const responses = await b.sendAll(['alice', 'alice', 'bob'].map(asUser))
    expect(responses.map(({ status }) => status)).toEqual([200, 429, 200])
    expect(quotas(responses[1])).toContainEqual(expect.objectContaining({ name: 'user', a: 0 }))
    await a.send(asUser('bob')).expect(503)
    expect(await a.limiter.peek('bob', { limit: 'user' })).toMatchObject({ remaining: 1 })
  })

  it('gives a larger plan at once, and forgives nothing that was spent', async () => {
    const plans = { free: '1/day', pro: '3/day', staff: 'unlimited' }
    const onPlan = withHeader('x-plan')
    const [a, b] = await twoOn(shared, serve, { rate: async (request) => plans[request.headers['x-plan']] })
    expect(await a.statuses(['free', 'free', 'pro'].map(onPlan))).toEqual([200, 429, 200])
    expect(await b.statuses(['pro', 'pro', 'free', 'staff'].map(onPlan))).toEqual([200, 429, 429, 200])
  })

  it('peeks at and resets what another app charged', async () => {
    const [a, b] = await twoOn(shared, serve, { key: userOf, rate: '2/day' })
    await a.sendAll(times(2, asUser('alice')))
    expect(await b.limiter.peek('alice')).toMatchObject({ allowed: false, remaining: 0 })
    await b.send(asUser('alice')).expect(429)
    await b.limiter.reset('alice')
    expect(await b.statuses(times(3, asUser('alice')))).toEqual([200, 200, 429])
  })

  it('serves the queues of two apps as tokens come', async () => {
    const apps = await twoOn(shared, serve, {
      rate: '40/s',
      capacity: 1,
      initial: 0,
      onLimit: queue({ maxWait: '20s' }),
    })
    await Promise.all([...apps, ...apps].map((app) => app.send().expect(200)))
    expect(apps.map(({ handled }) => handled.length)).toEqual([2, 2])
    expect(apps[0].limiter.stats().queued + apps[1].limiter.stats().queued).toBeGreaterThan(0)
  })

  it('wakes a waiter on a reset, and turns the next away on close', async () => {
    const limit = { key: userOf, rate: '1/h', onLimit: queue({ maxWait: '1 day' }) }
    const app = await serve({ name: randomUUID(), store: await shared.connect(0), ...limit })
    await app.send(asUser('alice')).expect(200)
    for (const [end, status] of [
      [() => app.limiter.reset('alice'), 200],
      [() => app.limiter.close(), 503],
    ]) {
      const response = app.send(asUser('alice')).then()
      await waitUntil(() => expect(app.limiter.stats().waiting).toBe(1), WAIT_OPTIONS)
      await end()
      expect((await response).status).toBe(status)
    }
  })

  it("replays each app's own cached response over the shared limit", async () => {
    const [a, b] = await twoOn(shared, serve, cached({}, 2), numbered())
    expect(await outcomes(a, 3)).toEqual(['answer 1', 'answer 2', 'answer 2'])
    expect(await outcomes(b, 1)).toEqual([429])
  })

  describe('in an outage', () => {
    async function serveOffline(storeOptions, limit) {
      const { store, mend } = shared.offline(storeOptions)
      return { mend, ...(await serve({ name: randomUUID(), store, rate: '4/day', ...limit })) }
    }

    it("'local' enforces its share, warns once, and hands back to the store", async () => {
      const app = await serveOffline({ localShare: 0.5 })
      const responses = await app.sendAll(3)
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 429])
      expect(responses.flatMap(quotas).map(({ a }) => a)).toEqual([1, 0, 0])
      expect(app.warningCodes()).toEqual([UNAVAILABLE.code])
      await expect(app.limiter.peek('127.0.0.1')).rejects.toMatchObject(UNAVAILABLE)
      await expect(app.limiter.reset('127.0.0.1')).rejects.toMatchObject(UNAVAILABLE)
      await app.mend()
      await recovery(app.limiter)
      expect(await app.statuses(3)).toEqual([200, 200, 429])
    })

    it("'allow' serves everybody, and claims no quota", async () => {
      const responses = await (await serveOffline({ onError: 'allow' })).sendAll(5)
      expect(responses.map((response) => [response.status, limitHeaders(response)])).toEqual(
        times(5, [200, {}]),
      )
    })

    it.each([
      ['', {}],
      [', without queueing', { onLimit: queue({ maxWait: '1 day' }) }],
    ])("'deny' answers 503%s", async (_case, limit) => {
      const app = await serveOffline({ onError: 'deny' }, limit)
      const response = await app
        .send()
        .expect(503)
        .expect('content-type', /problem\+json/)
      expect(limitHeaders(response)).toEqual({ 'retry-after': '1' })
      expect([app.handled, app.errors]).toEqual([[], []])
    })
  })
})

it.each(stores)("$name shares a Fastify route's own limit, apart from the app-wide one", async (shared) => {
  const [a, b] = await twoOn(
    shared,
    async (options) => {
      const app = await Fastify().register(rateLimit, options)
      onTestFinished(() => app.close())
      app.get('/', async () => 'ok')
      for (const path of ['/login', '/search'])
        app.get(path, { config: { rateLimit: { rate: '1/day' } } }, async () => 'ok')
      await app.listen({ host: '127.0.0.1', port: 0 })
      return { ...clientOf(app.server), limiter: app.rateLimit }
    },
    { rate: '2/day' },
  )
  expect(await a.statuses(['/login', '/'])).toEqual([200, 200])
  expect(await b.statuses(['/login', '/search', '/', '/'])).toEqual([429, 200, 200, 429])
  await b.limiter.reset('127.0.0.1', { route: 'GET /login' })
  expect(await a.limiter.peek('127.0.0.1', { route: 'GET /login' })).toMatchObject({ remaining: 1 })
  expect(await a.statuses(['/login', '/'])).toEqual([200, 429])
})
