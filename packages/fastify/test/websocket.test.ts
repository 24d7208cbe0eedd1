import { once } from 'node:events'
import websocket from '@fastify/websocket'
import { queue, rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { WebSocket } from 'ws'
import { waitUntil } from '../../../test/support/wait.js'

describe.each(['before', 'after'])('registered %s @fastify/websocket', (order) => {
  /** Has spent its one token on a connection that is closed again. */
  async function serve(options = {}) {
    const app = Fastify()
    const time = { now: 0 }
    if (order === 'after') await app.register(websocket)
    await app.register(rateLimit, { rate: '1/10ms', clock: () => time.now, ...options })
    if (order === 'before') await app.register(websocket)
    const route = vi.fn((socket) => socket.close())
    app.get('/', { websocket: true }, route)
    const sockets = []
    app.server.on('connection', (socket) => sockets.push(socket))
    const url = await app.listen({ port: 0, host: '127.0.0.1' })
    onTestFinished(() => (sockets.forEach((socket) => socket.destroy()), app.close()))
    const connect = () => new WebSocket(url.replace('http', 'ws')).on('error', () => {})
    await once(connect(), 'close')
    const allClosed = () => waitUntil(() => expect(sockets.every((socket) => socket.destroyed)).toBe(true))
    const waiting = () => waitUntil(() => expect(app.rateLimit.stats().waiting).toBe(1))
    return { app, time, route, connect, allClosed, waiting }
  }
  const refusalOf = async (client) => (await once(client, 'unexpected-response'))[1].statusCode
  const queued = { onLimit: queue({ maxWait: '20s' }) }

  it('refuses an upgrade, and closes its socket', async () => {
    const { connect, allClosed } = await serve()
    expect(await refusalOf(connect())).toBe(429)
    await allClosed()
  })

  it('upgrades after a wait', async () => {
    const { connect, waiting, time, route } = await serve(queued)
    const closed = once(connect(), 'close')
    await waiting()
    time.now += 10
    await closed
    expect(route).toHaveBeenCalledTimes(2)
  })

  it('answers a waiter with 503 at shutdown, and closes its socket', async () => {
    const { app, connect, waiting, allClosed } = await serve(queued)
    const refusal = refusalOf(connect())
    await waiting()
    await app.rateLimit.close()
    expect(await refusal).toBe(503)
    await allClosed()
  })

  it('drops a waiter that hangs up', async () => {
    const { app, connect, waiting, allClosed, route } = await serve(queued)
    const client = connect()
    await waiting()
    client.terminate()
    await allClosed()
    await waitUntil(() => expect(app.rateLimit.stats().waiting).toBe(0))
    expect(route).toHaveBeenCalledOnce()
  })
})
