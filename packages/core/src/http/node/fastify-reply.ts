// For Fastify's reply, which Nest has too.
import type { OutgoingHttpHeaders, ServerResponse } from 'node:http'
import type { RefusalResponse } from '../adapter.js'

export interface ReplyLike {
  readonly raw: ServerResponse
  header(name: string, value: unknown): unknown
  hasHeader(name: string): boolean
  getHeaders(): object
  code(status: number): unknown
  send(body: unknown): unknown
  hijack(): unknown
}

export function sendRefusalOnReply(
  reply: ReplyLike,
  { status, headers, type, bytes }: RefusalResponse,
): void {
  reply.code(status)
  for (const [name, value] of headers) reply.header(name, value)
  reply.header('content-type', type)
  // Fastify sends a buffer as it is, but would add a charset to the type of a string.
  reply.send(bytes)
}

export function replayOnReply(reply: ReplyLike, body: string | Buffer): void {
  reply.hijack()
  // Not chained: a wrapper of `writeHead` may return nothing.
  reply.raw.writeHead(200, reply.getHeaders() as OutgoingHttpHeaders)
  reply.raw.end(body)
}
