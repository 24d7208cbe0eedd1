import { once } from 'node:events'
import { Get, Injectable, Scope, UseGuards } from '@nestjs/common'
import { IoAdapter } from '@nestjs/platform-socket.io'
import { WsAdapter } from '@nestjs/platform-ws'
import { MessageBody, SubscribeMessage, WebSocketGateway } from '@nestjs/websockets'
import { cache, pass, queue, RateLimit, RateLimitDecision, respond, SkipRateLimit } from '@spillway/nest'
import { io } from 'socket.io-client'
import { describe, expect, it, onTestFinished } from 'vitest'
import { WebSocket } from 'ws'
import { nestPlatforms } from '../support/frameworks.js'
import { decorate } from '../support/frameworks/nest.js'
import { captureWarnings } from '../support/warnings.js'
import { serveNest } from './apps.js'
import { waitUntil } from '../support/wait.js'

const rate = '1/day'

/** `open` resolves with `{ send(event, data), close }`, and adds each message that comes back to `heard`. */
const libraries = [
  {
    library: 'Socket.IO',
    Sockets: IoAdapter,
    async open(url, extraHeaders, heard) {
      const socket = io(url, { extraHeaders, forceNew: true, reconnection: false })
      socket.onAny((event, data) => heard.push({ event, data }))
      await new Promise((resolve) => socket.on('connect', resolve))
      return { send: (event, data) => socket.emit(event, data), close: () => socket.close() }
    },
  },
  {
    library: 'ws',
    Sockets: WsAdapter,
    async open(url, headers, heard) {
      const socket = new WebSocket(url, { headers }).on('message', (text) => heard.push(JSON.parse(text)))
      await once(socket, 'open')
      return {
        send: (event, data) => socket.send(JSON.stringify({ event, data })),
        close: () => socket.terminate(),
      }
    },
  },
]

const signIn = {
  canActivate(context) {
    context.switchToWs().getClient().user = context.switchToWs().getData()
    return true
  },
}
const userOf = (req) => req.executionContext.switchToWs().getClient().user

@WebSocketGateway()
class Chat {
  connections = 0
  handleConnection() {
    this.connections++
  }
  @SubscribeMessage('say') say(_client, data) {
    return { event: 'said', data }
  }
  @SubscribeMessage('ping') @SkipRateLimit() ping() {
    return { event: 'pong', data: 0 }
  }
  @SubscribeMessage('post')
  @SkipRateLimit()
  @RateLimit({ rate, key: userOf, afterGuards: true, onLimit: pass() })
  @UseGuards(signIn)
  post(@MessageBody() user, @RateLimitDecision() { allowed }) {
    return { event: 'posted', data: [user, allowed] }
  }
}

describe.each(nestPlatforms.flatMap((platform) => libraries.map((library) => ({ ...platform, ...library }))))(
  '$library on $name',
  ({ create: Adapter, Sockets, open }) => {
    async function serve(limit, trust, provider = Chat) {
      const prepare = (app) => app.useWebSocketAdapter(new Sockets(app))
      const app = await serveNest(Adapter, limit, { providers: [provider], prepare, trust })
      async function connect(headers = {}) {
        const heard = []
        const client = await open(app.url, headers, heard)
        onTestFinished(client.close)
        async function ask(event, data = 0) {
          client.send(event, data)
          await waitUntil(() => expect(heard).toHaveLength(1))
          return heard.pop()
        }
        return { ...client, ask, heard }
      }
      return { ...app, connect }
    }

    it('charges each message, and tells the client of a refusal without closing', async () => {
      const app = await serve({ rate: '1/min', clock: () => 0 })
      const client = await app.connect()
      expect(await client.ask('say', 'hi')).toEqual({ event: 'said', data: 'hi' })
      expect(await client.ask('say')).toEqual({
        event: 'exception',
        data: {
          status: 'error',
          message: 'Too many requests',
          code: 'TOO_MANY_REQUESTS',
          retryAfterMs: 60_000,
          cause: { pattern: 'say' },
        },
      })
      expect((await client.ask('ping')).event).toBe('pong')
      expect((await (await app.connect()).ask('say')).event).toBe('exception')
      expect(app.app.get(Chat).connections).toBe(2)
    })

    it.each([
      ['loopback', []],
      ['all', ['SPILLWAY_PROXY_TRUSTS_ALL']],
    ])("follows the platform's trust in %s", async (trust, codes) => {
      const warnings = captureWarnings()
      const app = await serve({ rate, key: ['ip', 'route'] }, trust)
      const from = async (chain) => (await (await app.connect({ 'x-forwarded-for': chain })).ask('say')).event
      const chains = ['1.1.1.1, 203.0.113.7', '203.0.113.8', '2.2.2.2, 203.0.113.7']
      expect(await Array.fromAsync(chains, from)).toEqual(['said', 'said', 'exception'])
      expect(app.service().peek(['203.0.113.7', 'WS say']).allowed).toBe(false)
      expect(warnings().map(({ code }) => code)).toEqual(codes)
    })

    it.each(['class field', 'request scope', 'route decorator'])(
      'limits a gateway with a %s',
      async (variant) => {
        let connectionCount = 0
        @WebSocketGateway()
        class Echo {
          handleConnection = () => void connectionCount++
          @SubscribeMessage('say') say(_client, data) {
            return { event: 'said', data }
          }
        }
        if (variant === 'request scope') Injectable({ scope: Scope.REQUEST })(Echo)
        if (variant === 'route decorator') decorate(Echo, 'say', Get())
        const client = await (await serve({ rate }, undefined, Echo)).connect()
        expect(await client.ask('say', 'hi')).toEqual({ event: 'said', data: 'hi' })
        expect((await client.ask('say')).data.code).toBe('TOO_MANY_REQUESTS')
        expect(connectionCount).toBe(1)
      },
    )

    it('decides after the guards, and gives each message its own decision', async () => {
      const client = await (await serve({})).connect()
      client.send('post', 'a')
      client.send('post', 'a')
      await waitUntil(() => expect(client.heard).toHaveLength(2))
      expect(client.heard.map(({ data }) => data).sort()).toEqual([
        ['a', false],
        ['a', true],
      ])
    })

    it('queues messages in order, and drops those of a client that leaves', async () => {
      const app = await serve({ rate, initial: 0, onLimit: queue({ maxWait: '9 days' }) })
      const [staying, leaving] = [await app.connect(), await app.connect()]
      for (const text of 'ab') for (const client of [staying, leaving]) client.send('say', text)
      await waitUntil(() => expect(app.service().stats().waiting).toBe(4))
      leaving.close()
      await waitUntil(() => expect(app.service().stats().waiting).toBe(2))
      app.service().update({ rate: 'unlimited' })
      await waitUntil(() => expect(staying.heard.map(({ data }) => data)).toEqual(['a', 'b']))
    })

    it.each([
      { onLimit: cache() },
      { onLimit: respond(() => {}) },
      { refundWhen: 'failure' },
      { concurrent: 1 },
    ])('refuses to start with what needs an HTTP response', async (options) => {
      await expect(serve(options)).rejects.toThrow('Chat.say has no HTTP response')
    })
  },
)
