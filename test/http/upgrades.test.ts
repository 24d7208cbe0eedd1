import { once } from 'node:events'
import { createServer } from 'node:http'
import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import { cache, queue } from '@spillway/core/adapter'
import { rateLimit as expressLimit } from '@spillway/express'
import { rateLimit as koaLimit } from '@spillway/koa'
import { rateLimit } from '@spillway/node'
import { Server as SocketIoServer } from 'socket.io'
import { io } from 'socket.io-client'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { WebSocket, WebSocketServer } from 'ws'
import { expressVersions, koaVersions } from '../support/frameworks.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'
import { waitUntil } from '../support/wait.js'

const rate = '1/day'
const WAITING = { rate: '1/h', initial: 0, onLimit: queue({ maxWait: '1 day' }) }
const UPGRADE = 'GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n'
const PUBLIC = { 'cache-control': 'public, max-age=60' }

/** `build(options)` gives the limiter, and an app that trusts one proxy and has it mounted. */
const servers = [
  {
    name: 'node:http',
    build(options) {
      const limit = rateLimit({ trustProxy: 1, ...options })
      return { limit, listener: (req, res) => limit(req, res, () => res.writeHead(200, PUBLIC).end('page')) }
    },
    userOf: (req) => new URL(req.url, 'http://localhost').searchParams.get('user'),
  },
  ...expressVersions.map(({ name, create }) => ({
    name,
    build(options) {
      const limit = expressLimit(options)
      return {
        limit,
        listener: create()
          .set('trust proxy', 1)
          .use(limit, (_, res) => res.set(PUBLIC).send('page')),
      }
    },
    userOf: (req) => req.query.user,
  })),
  ...koaVersions.map(({ name, create: Koa }) => ({
    name,
    build(options) {
      const limit = koaLimit(options)
      const app = Object.assign(new Koa({ proxy: true, maxIpsCount: 1 }), { silent: true })
      app.use(limit).use((ctx) => ((ctx.body = 'page'), ctx.set(PUBLIC)))
      return { limit, listener: app.callback(), app }
    },
    userOf: (ctx) => ctx.query.user,
  })),
]

const openConnections = (server) =>
  new Promise((resolve) => server.getConnections((_, count) => resolve(count)))

describe.each(servers)('ws on $name', ({ build, userOf }) => {
  async function serve(options, { namesApp = true } = {}) {
    const { limit, listener, app } = build(options)
    const server = createServer(listener)
    const sockets = new WebSocketServer({ noServer: true })
    const verdicts = []
    server.on('upgrade', async (req, socket, head) => {
      const mayGoOn = await limit.upgrade(req, socket, namesApp ? app : undefined)
      verdicts.push(mayGoOn)
      if (mayGoOn)
        sockets.handleUpgrade(req, socket, head, (peer) => peer.on('message', (data) => peer.send(data)))
    })
    const client = await listen(server)

    /** Resolves with 101 once a message has come back, or with the refusal. */
    function open(path = '', headers = {}) {
      const socket = new WebSocket(client.url + path, { headers })
      return new Promise((resolve, reject) => {
        socket.on('open', () => socket.send('echo')).on('error', reject)
        socket.on('message', () => (socket.close(), resolve({ status: 101 })))
        socket.on('unexpected-response', async (_, response) => {
          resolve({ status: response.statusCode, headers: response.headers, text: await text(response) })
        })
      })
    }
    const statuses = (requests) => Array.fromAsync(requests, async (args) => (await open(...args)).status)
    const raw = () =>
      connect({ port: server.address().port, host: '127.0.0.1', allowHalfOpen: true }).on('error', () => {})
    const allClosed = () => waitUntil(async () => expect(await openConnections(server)).toBe(0))
    const waiting = (count) => waitUntil(() => expect(limit.stats().waiting).toBe(count))
    return { ...client, limit, open, statuses, raw, verdicts, allClosed, waiting }
  }

  it('admits, and then refuses with the usual answer', async () => {
    const app = await serve({ rate: '1/min' }, { namesApp: false })
    expect((await app.open()).status).toBe(101)
    const refusal = await app.open()
    expect(refusal).toMatchObject({ status: 429, headers: { 'retry-after': '60', connection: 'close' } })
    expect(JSON.parse(refusal.text)).toMatchObject({ status: 429 })
    await app.allClosed()
    await waitUntil(() => expect(app.verdicts).toEqual([true, false]))
  })

  it("follows the app's proxy setting, and shares buckets with its requests", async () => {
    const app = await serve({ rate })
    const from = (address) => ['', { 'x-forwarded-for': address }]
    expect(await app.statuses(['192.0.2.1', '192.0.2.2', '192.0.2.1'].map(from))).toEqual([101, 101, 429])
    await app.send({ headers: from('192.0.2.2')[1] }).expect(429)
  })

  it("gives option functions the framework's request", async () => {
    const app = await serve({ rate, key: userOf })
    expect(await app.statuses([['/?user=a'], ['/?user=b'], ['/?user=a']])).toEqual([101, 101, 429])
  })

  it('closes a refused socket whose client keeps it open', async () => {
    const app = await serve({ rate, capacity: 0 })
    const socket = app.raw()
    onTestFinished(() => socket.destroy())
    socket.write(UPGRADE)
    expect(String(await once(socket, 'data'))).toMatch(/^HTTP\/1.1 429/)
    await app.allClosed()
  })

  it('upgrades after a wait, and answers waiters with 503 on close', async () => {
    const app = await serve(WAITING)
    const first = app.open()
    await app.waiting(1)
    app.limit.update({ rate: 'unlimited' })
    expect((await first).status).toBe(101)
    app.limit.update({ rate: '1/h' })
    const second = app.open()
    await app.waiting(1)
    await app.limit.close()
    expect((await second).status).toBe(503)
    await app.allClosed()
  })

  it.each(['end', 'destroy', 'resetAndDestroy'])('drops a waiter whose client calls %s', async (leave) => {
    const app = await serve(WAITING)
    const socket = app.raw()
    onTestFinished(() => socket.destroy())
    socket.write(UPGRADE)
    await app.waiting(1)
    socket[leave]()
    await app.waiting(0)
    await app.allClosed()
    expect(app.verdicts).toEqual([false])
  })

  it('answers 500 and closes when an option function throws', async () => {
    captureWarnings()
    const app = await serve({ key: () => JSON.parse('{') })
    expect((await app.open()).status).toBe(500)
    await app.allClosed()
  })

  it('holds a slot for as long as the socket is open', async () => {
    const app = await serve({ concurrent: 1 })
    const socket = new WebSocket(app.url)
    await once(socket, 'open')
    expect((await app.open()).status).toBe(429)
    socket.terminate()
    await waitUntil(() => expect(app.limit.stats().slotsInUse).toBe(0))
  })

  it('replays no page to an upgrade', async () => {
    const app = await serve({ rate, onLimit: cache({ shared: true }) })
    await app.send().expect(200)
    expect((await app.open()).status).toBe(429)
  })

  it('survives an upgrade that is pipelined behind a waiting request', async () => {
    const app = await serve(WAITING)
    const socket = app.raw()
    onTestFinished(() => socket.destroy())
    socket.write(`GET / HTTP/1.1\r\nHost: localhost\r\n\r\n${UPGRADE}`)
    await waitUntil(() => expect(app.verdicts).toEqual([false]))
    await app.allClosed()
  })
})

describe.each([[['polling', 'websocket']], [['websocket']]])('Socket.IO over %j', (transports) => {
  it('charges each connection once, refuses the next, and leaks no socket', async () => {
    const skip = (req) => Boolean(new URL(req.url, 'http://localhost').searchParams.getAll('sid').at(-1))
    const limit = rateLimit({ rate, skip })
    const server = createServer()
    const sockets = new SocketIoServer(server)
    sockets.on('connection', (peer) => peer.on('echo', (reply) => reply('back')))
    sockets.engine.use(limit)
    const { url } = await listen(server)
    const open = () => io(url, { transports, reconnection: false, forceNew: true })

    const first = open()
    expect(await first.emitWithAck('echo')).toBe('back')
    await waitUntil(() => expect(first.io.engine.transport.name).toBe('websocket'))
    const error = await new Promise((resolve) => open().on('connect_error', resolve))
    expect(String(error.description.message ?? error.description)).toContain('429')
    expect(limit.stats()).toMatchObject({ allowed: 1, refused: 1 })
    first.close()
    await waitUntil(
      async () => (server.closeIdleConnections(), expect(await openConnections(server)).toBe(0)),
    )
  })
})

describe('spillway/node', () => {
  it('runs no route after an error where next takes none, and reports it', async () => {
    const error = new Error('Broken')
    const limit = rateLimit({ key: () => Promise.reject(error) })
    const [heard, route] = [vi.fn(), vi.fn()]
    limit.on('optionError', heard)
    const app = await listen(createServer((req, res) => limit(req, res, () => route())))
    await app.send().expect(500)
    expect(route).not.toHaveBeenCalled()
    expect(heard).toHaveBeenCalledWith(error, 'rateLimit')
  })
})
