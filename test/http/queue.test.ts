import { AsyncLocalStorage } from 'node:async_hooks'
import { once } from 'node:events'
import { Agent, get } from 'node:http'
import { connect } from 'node:net'
import { queue } from '@spillway/core/adapter'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { times } from '../support/client.js'
import { fastify, frameworks } from '../support/frameworks.js'
import { asUser, costing, costOf, userOf } from '../support/options.js'
import { waitUntil } from '../support/wait.js'

const HOUR = 3_600_000
const EMPTY = { rate: '1/h', capacity: 10, initial: 0 }

const named = (id, headers) => ({ headers: { 'x-id': id, ...headers } })
const statusesOf = async (responses) => (await Promise.all(responses)).map(({ status }) => status)
const rawGet = (id) => `GET / HTTP/1.1\r\nHost: localhost\r\nX-Id: ${id}\r\n\r\n`

/** An app whose queues advance only on `advanceClock`. `ran` lists the ids of the requests that reached the route. */
async function serveQueue(serve, limit, setup) {
  const ran = []
  const responses = []
  const route = { handler: (request) => void ran.push(request.headers['x-id']) }
  const app = await serve(
    { onLimit: queue({ maxWait: '1 day' }), ...limit },
    {
      routes: { 'GET /': route, 'POST /': route },
      before: (_, raw) => responses.push(raw.socket._httpMessage),
      ...setup,
    },
  )
  const waiting = (count) => waitUntil(() => expect(app.limiter.stats().waiting).toBe(count))

  /** Sends requests so that each is in line before the next. Returns their responses to come. */
  async function lineUp(...requests) {
    const pending = []
    for (const request of requests) {
      const count = app.limiter.stats().waiting
      pending.push(app.send(request).then())
      await waiting(count + 1)
    }
    return pending
  }

  async function lineUpRaw(text, count = 1) {
    const expected = app.limiter.stats().waiting + count
    const socket = connect(Number(new URL(app.url).port), '127.0.0.1')
    onTestFinished(() => socket.destroy())
    socket.write(text)
    await waiting(expected)
    return socket
  }

  /** Timers do not follow the manual clock, so an empty update processes the queues. */
  function advanceClock(ms) {
    app.clock.advance(ms)
    app.limiter.update({}, limit.limits?.[0].name)
  }
  return { ...app, ran, responses, waiting, lineUp, lineUpRaw, advanceClock }
}

describe.each(frameworks)('$name', ({ serve, name, writesResponses }) => {
  it('releases by its own timer, each request in its own async context', async () => {
    const context = new AsyncLocalStorage()
    const app = await serve(
      { rate: '20/s', capacity: 1, initial: 0, clock: undefined, onLimit: queue() },
      {
        before: (request) => context.enterWith(request.headers['x-id']),
        routes: { 'GET /': { handler: () => ({ body: String(context.getStore()) }) } },
      },
    )
    const responses = await Promise.all([...'abcd'].map((id) => app.send(named(id))))
    expect(responses.map(({ text }) => text)).toEqual([...'abcd'])
    expect(app.limiter.stats().queued).toBeGreaterThan(0)
  })

  it('serves by priority, then arrival, with one decision each', async () => {
    const priority = (request) => Number(request.headers['x-priority'] ?? 0)
    const app = await serveQueue(serve, { ...EMPTY, priority, cost: costOf })
    const decided = vi.fn()
    app.limiter.on('decision', decided)
    const pending = await app.lineUp(
      named('a', { 'x-cost': '3' }),
      named('b'),
      named('c', { 'x-priority': '1' }),
    )
    app.advanceClock(3 * HOUR)
    await pending[2]
    pending.push(...(await app.lineUp(named('d'))))
    app.advanceClock(3 * HOUR)
    expect(await statusesOf(pending)).toEqual([200, 200, 200, 200])
    expect(app.ran).toEqual([...'cabd'])
    expect(decided.mock.calls.map(([{ allowed }]) => allowed)).toEqual(times(4, true))
    const { headers } = await pending[3]
    expect(headers.ratelimit).toContain('a=0')
    expect(headers).not.toHaveProperty('retry-after')
  })

  it("does not let one key's line hold up another's", async () => {
    const app = await serveQueue(serve, {
      limits: [
        { name: 'user', key: userOf, rate: '1/10h' },
        { name: 'all', key: 'global', rate: '1/h', capacity: 2 },
      ],
    })
    await app.send(asUser('a'))
    const [second] = await app.lineUp(asUser('a'))
    expect((await app.send(asUser('b'))).status).toBe(200)
    const [other] = await app.lineUp(asUser('c'))
    app.advanceClock(HOUR)
    expect((await other).status).toBe(200)
    expect(app.limiter.stats().waiting).toBe(1)
    app.advanceClock(9 * HOUR)
    expect((await second).status).toBe(200)
  })

  it.each([
    [{ rate: '1/s', capacity: 0 }, [429, 429]],
    [{ rate: '0/s', capacity: 1 }, [200, 429]],
  ])('queues nothing under %o', async (limit, expected) => {
    const app = await serveQueue(serve, limit)
    const responses = await app.sendAll(2)
    expect(await statusesOf(responses)).toEqual(expected)
    expect(JSON.stringify(responses[1].headers)).not.toMatch(/NaN|Infinity|retry-after/)
  })

  it('queues no cost that cannot fit in time, or is invalid', async () => {
    const app = await serveQueue(serve, { rate: '10/h', cost: costOf, onLimit: queue() })
    expect(await app.statuses([8, 5, 1_000_000, -1, NaN, 2].map(costing))).toEqual([
      200, 429, 429, 500, 500, 200,
    ])
    expect(app.limiter.stats().queued).toBe(0)
  })

  it.each([{ maxWait: '2.5h', maxPerKey: 3 }, { maxPerKey: 2 }, { maxTotal: 2 }])(
    'holds two of ten with %o, and refuses the rest at once',
    async (bounds) => {
      const app = await serveQueue(serve, { ...EMPTY, onLimit: queue({ maxWait: '1 day', ...bounds }) })
      const pending = times(10).map(() => app.send().then())
      await waitUntil(() => expect(app.limiter.stats()).toMatchObject({ waiting: 2, refused: 8 }))
      app.advanceClock(2 * HOUR)
      expect((await statusesOf(pending)).sort()).toEqual([200, 200, ...times(8, 429)])
    },
  )

  it('bounds the total over all keys', async () => {
    const onLimit = queue({ maxWait: '1 day', maxTotal: 3 })
    const app = await serveQueue(serve, { ...EMPTY, key: userOf, onLimit })
    const pending = await app.lineUp(...[...'abc'].map(asUser))
    expect((await app.send(asUser('d'))).status).toBe(429)
    app.advanceClock(HOUR)
    expect(await statusesOf(pending)).toEqual([200, 200, 200])
  })

  it('refuses a waiter whose tokens have not come by maxWait', async () => {
    const app = await serveQueue(serve, { rate: '100/s', initial: 0, onLimit: queue({ maxWait: 30 }) })
    const { status, headers } = await app.send()
    expect([status, headers['retry-after']]).toEqual([429, '1'])
    expect(app.limiter.stats()).toMatchObject({ queued: 1, waiting: 0, refused: 1 })
  })

  it('drops a client that leaves, but not one whose body has been read', async () => {
    const app = await serveQueue(serve, EMPTY, { before: (_, raw) => raw.resume() })
    const leaver = await app.lineUpRaw(rawGet('a'))
    const pending = await app.lineUp({ ...named('b'), method: 'POST' }, named('c'))
    leaver.destroy()
    await app.waiting(2)
    app.advanceClock(2 * HOUR)
    expect(await statusesOf(pending)).toEqual([200, 200])
    expect(app.ran.toSorted()).toEqual(['b', 'c'])
    expect(app.limiter.stats()).toMatchObject({ allowed: 2, refused: 0, waiting: 0 })
    expect(app.errors).toEqual([])
  })

  // A fetch handler knows only what its server tells it.
  if (name !== 'fetch')
    it('drops all the pipelined requests of a connection that closes', async () => {
      const app = await serveQueue(serve, EMPTY)
      const socket = await app.lineUpRaw(rawGet('a').repeat(15), 15)
      socket.destroy()
      await app.waiting(0)
      app.advanceClock(HOUR)
      expect((await app.send(named('b'))).status).toBe(200)
      expect(app.ran).toEqual(['b'])
    })

  if (name !== 'fetch')
    it('leaves no listener on a connection that pipelined', async () => {
      let serverSide
      const app = await serveQueue(serve, EMPTY, { before: (_, raw) => (serverSide = raw.socket) })
      await app.lineUpRaw([...'abc'].map(rawGet).join(''), 3)
      const whileWaiting = serverSide.listenerCount('close')
      app.advanceClock(3 * HOUR)
      await waitUntil(() => expect(app.ran).toEqual([...'abc']))
      // One was the line's, and one the current response's own. Koa drops one of its own too.
      await waitUntil(() => expect(serverSide.listenerCount('close')).toBeLessThanOrEqual(whileWaiting - 2))
    })

  if (writesResponses)
    it.each([
      ['has answered', (response) => response.writeHead(504).end('late')],
      ['is answering', (response) => response.writeHead(504).write('late')],
    ])('neither runs nor charges a waiter that something else %s', async (_, answer) => {
      const app = await serveQueue(serve, EMPTY)
      const [pending] = await app.lineUp(named('a'))
      answer(app.responses[0])
      app.advanceClock(HOUR)
      expect((await app.send(named('b'))).status).toBe(200)
      app.responses[0].end()
      expect(await pending).toMatchObject({ status: 504, text: 'late' })
      expect([app.ran, app.errors]).toEqual([['b'], []])
    })

  if (writesResponses)
    it('ends a response whose headers went out before the limiter', async () => {
      const before = (_, raw) => raw.socket._httpMessage.flushHeaders()
      const app = await serveQueue(serve, EMPTY, { before })
      await app.send().timeout(5000)
      expect([app.ran, app.errors]).toEqual([[], []])
    })

  it('wakes a line on reset', async () => {
    const app = await serveQueue(serve, { rate: '1/h', key: userOf })
    await app.send(asUser('a'))
    const pending = await app.lineUp(asUser('a'))
    await app.limiter.reset('a')
    expect(await statusesOf(pending)).toEqual([200])
  })

  it('answers waiters, and later ones, with 503 on close', async () => {
    const app = await serveQueue(serve, EMPTY)
    const pending = await app.lineUp(...times(5, { headers: { connection: 'keep-alive' } }))
    await app.limiter.close()
    for (const { status, headers } of await Promise.all([...pending, app.send()])) {
      expect([status, headers.connection, headers['content-type']]).toEqual([
        503,
        name === 'fetch' ? expect.any(String) : 'close',
        'application/problem+json',
      ])
    }
    expect([app.ran, app.limiter.stats().waiting]).toEqual([[], 0])
  })
})

it('lets Fastify close with keep-alive clients in line, and a running handler finish', async () => {
  let finish
  const running = new Promise((resolve) => (finish = resolve))
  const routes = { 'GET /': { handler: () => running } }
  const app = await serveQueue(fastify.serve, { rate: '1/h' }, { routes })
  const first = app.send().then()
  await waitUntil(() => expect(app.handled).toHaveLength(1))
  const agent = new Agent({ keepAlive: true })
  onTestFinished(() => agent.destroy())
  const pending = times(5).map(
    async () => (await once(get(app.url, { agent }), 'response'))[0].resume().statusCode,
  )
  await app.waiting(5)

  const closed = app.native.close()
  expect(await Promise.all(pending)).toEqual(times(5, 503))
  finish()
  expect((await first).status).toBe(200)
  await closed
  // Fastify stops only a server that it started. This waits for every connection to end.
  await new Promise((resolve) => app.native.server.close(resolve))
})
