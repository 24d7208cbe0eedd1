import type { EventEmitter } from 'node:events'
import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Http2ServerResponse } from 'node:http2'
import type { Socket } from 'node:net'
import { createSharedListener } from '../../features/queue/shared-listener.js'
import type { BufferBudget } from '../adapter.js'

const MAX_BODY_BYTES = 2 ** 20

export function isClientDisconnected(request: IncomingMessage, response: ServerResponse): boolean {
  return response.destroyed || (request.socket as Socket | undefined)?.destroyed === true
}

/** A Unix socket has no peer address either, but nor has it a port. */
export function hasLostPeerAddress({ socket }: Partial<IncomingMessage>): boolean {
  return (
    socket !== undefined &&
    socket.remoteAddress === undefined &&
    (socket.destroyed || socket.localPort !== undefined)
  )
}

/** The request's own `close` would not do: it also fires once the body has been read. */
export function onClientDisconnect(
  request: IncomingMessage,
  response: ServerResponse,
  callback: () => void,
  buffers: BufferBudget,
): () => void {
  // A pipelined response has no socket until its turn, and hears nothing if the connection closes before that.
  const stopWatchingSocket = response.socket === null ? onSocketClose(request.socket, callback) : undefined
  const closing = getCloseEmitter(request, response).on('close', callback)
  const bytes = readAhead(request, response, buffers.freeBytes)
  buffers.freeBytes -= bytes
  return () => {
    buffers.freeBytes += bytes
    closing.off('close', callback)
    stopWatchingSocket?.()
  }
}

/** On HTTP/2, a response to HEAD closes only once it is ended, which a piped stream may never do. */
function getCloseEmitter(request: IncomingMessage, response: ServerResponse): EventEmitter {
  const isHttp2Head = request.httpVersionMajor === 2 && request.method === 'HEAD'
  return (isHttp2Head && (response as unknown as Partial<Http2ServerResponse>).stream) || response
}

const onSocketClose = createSharedListener<Socket>((socket, callback) => {
  socket.on('close', callback)
  return () => void socket.off('close', callback)
})

/**
 * Node stops reading a connection whose body nobody reads, and then cannot detect a disconnection. This lets a request
 * buffer its whole body, consumes none, and returns the bytes that it may come to hold.
 */
function readAhead(request: IncomingMessage, response: ServerResponse, freeBytes: number): number {
  const bytes = Number(request.headers['content-length'] ?? MAX_BODY_BYTES)
  const isUnread = request.httpVersionMajor === 1 && !request.complete && request.readableFlowing === null
  const fits = bytes <= Math.min(MAX_BODY_BYTES, freeBytes)
  if (!isUnread || !fits || bytes < request.readableHighWaterMark || request.readableLength > bytes) return 0
  // Asked for more than it has, a stream returns nothing and enlarges its buffer.
  request.read(bytes + 1)
  // Node now leaves the body to us, and one that the route ignores would block the connection.
  response.once('finish', () => request.readableFlowing === null && request.resume())
  return bytes
}
