import { once } from 'node:events'
import { connect } from 'node:net'
import { buffer } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { queue } from '@spillway/core/adapter'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { bareApps } from '../support/middleware.js'
import { listen } from '../support/serve.js'
import { waitUntil } from '../support/wait.js'

const GET = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n'
const POST = 'POST / HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/octet-stream\r\n'

const bodies = {
  sized: (bytes) => `${POST}Content-Length: ${bytes}\r\n\r\n${'x'.repeat(bytes)}`,
  chunked: (bytes) =>
    `${POST}Transfer-Encoding: chunked\r\n\r\n${bytes.toString(16)}\r\n${'x'.repeat(bytes)}\r\n0\r\n\r\n`,
}

async function connectTo(server) {
  const socket = connect(server.address().port, '127.0.0.1').on('error', () => {})
  onTestFinished(() => socket.destroy())
  await once(socket, 'connect')
  return socket
}

describe.each(bareApps)('$name', ({ build }) => {
  describe.each([
    ['its address', {}],
    ['a key that has its address in it', { key: ({ ip }) => `login:${ip}` }],
  ])('limiting a client by %s', (_, key) => {
    it.each([
      ['at once', () => {}],
      ['after slower middleware', () => sleep(10)],
    ])('runs no route for one that is banned and resets its connection, %s', async (_, middleware) => {
      let [limiter, arrived, ran] = [undefined, 0, 0]
      const options = { rate: '1/day', ban: { after: 1, within: '1min', for: '1h' }, ...key }
      async function around(rateLimit) {
        await middleware()
        arrived++
        return (limiter ??= rateLimit(options))
      }
      const { server } = await build(around, () => void ran++)
      const client = await listen(server)
      expect(await client.statuses(2)).toEqual([200, 429])
      for (let count = 0; count < 20; count++) {
        const socket = await connectTo(server)
        socket.write(GET)
        socket.resetAndDestroy()
      }
      await waitUntil(() => expect(arrived).toBe(22))
      await client.send()
      expect(ran).toBe(1)
    })
  })

  async function queueing(route) {
    const app = {}
    const options = { rate: '1/h', initial: 0, onLimit: queue({ maxWait: '1 day' }) }
    const { server } = await build((rateLimit) => (app.limiter ??= rateLimit(options)), route)
    await listen(server)
    const waiting = (count) => waitUntil(() => expect(app.limiter?.stats().waiting).toBe(count))
    const release = () => app.limiter.update({ rate: 'unlimited' })
    return { socket: await connectTo(server), waiting, release }
  }

  describe.each(Object.entries(bodies))('with a %s body in the queue', (_, post) => {
    it.each([90_000, 2 ** 20])('sees a client leave after %i bytes', async (bytes) => {
      const route = vi.fn()
      const { socket, waiting, release } = await queueing(route)
      const written = new Promise((resolve) => socket.write(post(bytes), resolve))
      await Promise.all([waiting(1), written])
      socket.destroy()
      await waiting(0)
      release()
      expect(route).not.toHaveBeenCalled()
    })

    it.each([300_000, 3_000_000])('hands the route all of %i bytes', async (bytes) => {
      let received
      const { socket, waiting, release } = await queueing(async (raw) => void (received = await buffer(raw)))
      socket.write(post(bytes))
      await waiting(1)
      await sleep(20)
      release()
      await waitUntil(() => expect(received?.length).toBe(bytes))
    })

    it('keeps the connection going if the route ignores it', async () => {
      const route = vi.fn()
      const { socket, waiting, release } = await queueing(route)
      socket.write(post(3_000_000) + GET)
      await waiting(1)
      release()
      await waitUntil(() => expect(route).toHaveBeenCalledTimes(2))
    })
  })
})
