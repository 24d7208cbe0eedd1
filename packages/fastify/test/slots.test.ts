import { once } from 'node:events'
import websocket from '@fastify/websocket'
import { rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { expect, it, onTestFinished, vi } from 'vitest'
import { WebSocket } from 'ws'

it("holds a route's slot for a WebSocket and a hijacked reply, until each ends", async () => {
  const app = await Fastify().register(rateLimit, { algorithm: 'fixed-window', cost: 2 }).register(websocket)
  onTestFinished(() => app.close())
  const config = { rateLimit: { concurrent: 1 } }
  let raw
  app.get('/socket', { websocket: true, config }, () => {})
  app.get('/raw', { config }, (_, reply) => void (raw = reply.hijack().raw).write('begun'))
  const url = await app.listen({ host: '127.0.0.1', port: 0 })
  const inUse = (count) => vi.waitFor(() => expect(app.rateLimit.stats().slotsInUse).toBe(count))

  const socket = new WebSocket(`${url}/socket`)
  const [response] = await Promise.all([fetch(`${url}/raw`), once(socket, 'open')])
  await inUse(2)
  socket.terminate()
  await inUse(1)
  raw.end()
  await response.text()
  await inUse(0)
})
