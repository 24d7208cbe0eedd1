// The WebSocket or Socket.IO connection on which a gateway's message or a GraphQL operation arrives.
import { EventEmitter } from 'node:events'
import type { IncomingHttpHeaders, IncomingMessage } from 'node:http'
import type { WebSocketAdapter } from '@nestjs/common'
import type { ApplicationConfig, HttpAdapterHost } from '@nestjs/core'

/** Socket.IO's client has its request, and that of `ws` does not. */
export interface Client extends EventEmitter {
  readonly request?: IncomingMessage
  readonly connected?: boolean
  readonly readyState?: number
}

/** Node's request, or Fastify's where the upgrade passed through its router. */
export type Handshake = IncomingMessage | { readonly raw: IncomingMessage }

export interface RequestSource {
  /** Has the client's address and socket. */
  readonly request: { readonly headers: IncomingHttpHeaders }
  /** The platform's request, which has the proxy settings. */
  readonly origin: object
}

const WEBSOCKET_CLOSED = 3

/** Each has one entry for each live client. */
const handshakes = new WeakMap<object, IncomingMessage>()
const connections = new WeakMap<object, RequestSource>()

/** Records the handshake of each gateway client through the app's WebSocket adapter, whatever hooks the gateway has. */
export function recordHandshakes(config: ApplicationConfig): void {
  const setIoAdapter = config.setIoAdapter.bind(config)
  config.setIoAdapter = (adapter: WebSocketAdapter<unknown, object>) => {
    const bindClientConnect = adapter.bindClientConnect.bind(adapter)
    adapter.bindClientConnect = (server, callback: (...args: unknown[]) => unknown): unknown =>
      bindClientConnect(server, (client: object, ...rest: unknown[]) => {
        if (rest[0] !== undefined) handshakes.set(client, rest[0] as IncomingMessage)
        return callback(client, ...rest)
      })
    setIoAdapter(adapter)
  }
}

export function getHandshake(client: Client): IncomingMessage | undefined {
  return client.request ?? handshakes.get(client)
}

/** The first call for a `client` fixes its address and headers. */
export function getConnection(client: Client, handshake: Handshake, host: HttpAdapterHost): RequestSource {
  return connections.getOrInsertComputed(client, () => {
    const raw = 'httpVersion' in handshake || !('raw' in handshake) ? handshake : handshake.raw
    const origin = createPlatformRequest(raw, host)
    const request = Object.create(handshake, {
      socket: { value: createSocket(client, raw) },
      ip: { value: origin.ip },
      // Mercurius later adds the client's connection parameters to `raw.headers`.
      headers: { value: { ...raw.headers } },
      // With these, the adapter reads this object and not Fastify's `raw`.
      httpVersion: { value: raw.httpVersion },
      httpVersionMajor: { value: raw.httpVersionMajor },
      complete: { value: true },
    }) as IncomingMessage
    return { request, origin }
  })
}

/** Socket.IO outlives the socket of its handshake, so this one closes when the client does. */
function createSocket(client: Client, { socket: { remoteAddress } }: IncomingMessage): object {
  const destroyed = client.readyState === WEBSOCKET_CLOSED
  const socket = Object.assign(new EventEmitter(), { remoteAddress, destroyed, destroy() {} })
  client.once(client.connected === undefined ? 'close' : 'disconnect', () => {
    socket.destroyed = true
    socket.emit('close')
  })
  return socket
}

/** Applies the platform's proxy settings to a handshake, which may never pass through the platform. */
function createPlatformRequest(raw: IncomingMessage, host: HttpAdapterHost): { readonly ip?: string } {
  const app = host.httpAdapter.getInstance<Record<string | symbol, { prototype: object } | undefined>>()
  const fastifyKey = Object.getOwnPropertySymbols(app).find(
    ({ description }) => description === 'fastify.Request',
  )
  const own = fastifyKey ? { raw, server: app } : { socket: raw.socket, headers: raw.headers }
  const prototype = fastifyKey ? app[fastifyKey]!.prototype : (app.request ?? null)
  return Object.create(prototype, Object.getOwnPropertyDescriptors(own)) as object
}
