// One adapter for both of Nest's platforms, since a module is set up before its app has chosen one.
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http'
import type { ExecutionContext } from '@nestjs/common'
import type { Decision } from '@spillway/core'
import {
  type Adapter,
  type RefusalResponse,
  sendRefusalOnReply,
  createNodeAdapter,
  createPermissiveTrustProbe,
  type ReplyLike,
  replayOnReply,
  sendRefusal,
  sendReplay,
} from '@spillway/core/adapter'

/* eslint-disable @typescript-eslint/no-explicit-any -- as in Nest's own getRequest() and getResponse(). */

/** Express's or Fastify's request. For a GraphQL field or a gateway's message, the request that carried it or opened its socket. */
export interface NestRequest {
  readonly headers: IncomingHttpHeaders
  readonly method: string
  readonly url: string
  readonly ip: string | undefined
  /** The decision of the last limiter that this request passed through. */
  rateLimit: Decision
  /** Set for a GraphQL field or a gateway's message. */
  readonly executionContext?: ExecutionContext
  [property: string]: any
}

/** Express's response, or Fastify's reply. */
export interface NestResponse {
  status(code: number): this
  send(body?: unknown): unknown
  [property: string]: any
}

/* eslint-enable @typescript-eslint/no-explicit-any */

export type Reply = ServerResponse | ReplyLike

/** Set on the synthetic request for a GraphQL field or a gateway's message. */
export const OPERATION: unique symbol = Symbol.for('spillway.operation')

export interface Operation {
  /** With `route`, makes the `'route'` key. */
  readonly method: string
  readonly route: string
  /** The platform's request, which has the proxy settings. */
  readonly origin: object
}

interface PlatformRequest {
  readonly [OPERATION]?: Operation
  readonly raw: IncomingMessage
  readonly originalUrl?: string
  readonly app?: { get(setting: string): object }
  readonly route?: { readonly path: unknown }
  readonly server?: object
  readonly routeOptions?: { readonly url: string }
}

const toPlatformRequest = (request: object): PlatformRequest => request as PlatformRequest
const isServerResponse = (reply: Reply): reply is ServerResponse => 'writeHead' in reply

/** The key under which the probe keeps its answer for requests of neither platform. */
const NO_SETTING = {}
const probe = createPermissiveTrustProbe<PlatformRequest>(
  (request) => request.server ?? request.app?.get('trust proxy fn') ?? NO_SETTING,
)

const forHttp = createNodeAdapter<NestRequest, Reply>({
  rawRequest: (request) =>
    'httpVersion' in request ? (request as unknown as IncomingMessage) : toPlatformRequest(request).raw,
  rawResponse: (reply) => (isServerResponse(reply) ? reply : reply.raw),
  url: (request) => toPlatformRequest(request).originalUrl ?? request.url,
  address: (request) => request.ip,
  trustsEveryHop: (request) =>
    probe(toPlatformRequest(toPlatformRequest(request)[OPERATION]?.origin ?? request)),
  route(request) {
    const { [OPERATION]: operation, routeOptions, route } = toPlatformRequest(request)
    return operation?.route ?? routeOptions?.url ?? String(route?.path)
  },
  routeHint: '',
  setHeader: (reply, name, value) =>
    isServerResponse(reply) ? reply.setHeader(name, value) : reply.header(name, value),
  hasHeader: (reply, name) => reply.hasHeader(name),
  expose: (request, decision) => (request.rateLimit = decision),
})

export const adapter: Adapter<NestRequest, Reply> = {
  ...forHttp,
  method: (request) => toPlatformRequest(request)[OPERATION]?.method ?? forHttp.method(request),
}

export function sendRefusalResponse(reply: Reply, refusal: RefusalResponse): void {
  if (isServerResponse(reply)) sendRefusal(reply, refusal)
  else sendRefusalOnReply(reply, refusal)
}

export function sendReplayResponse(reply: Reply, body: string | Buffer): void {
  if (isServerResponse(reply)) sendReplay(reply, body)
  else replayOnReply(reply, body)
}
