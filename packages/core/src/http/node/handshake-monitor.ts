import { subscribe } from 'node:diagnostics_channel'
import type { IncomingMessage } from 'node:http'
import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2'
import type { Socket } from 'node:net'
import { CREDENTIAL_HEADERS, recordConnection, recordHandshake } from '../cache/handshakes.js'

/** Node's undocumented fields: the response in progress, and the TCP socket under a TLS socket. */
type ServerSocket = Socket & { _httpMessage?: object | null; _parent?: Socket | null }

/** Reports every request of the process's servers to the cache, whatever its route, for the life of the process. */
export function monitorHandshakes(): void {
  const acceptedSockets = new WeakSet<object>()
  subscribe('net.server.socket', (message) => acceptedSockets.add((message as { socket: Socket }).socket))
  subscribe('http.server.request.start', (message) => {
    const { request, socket } = message as { request: IncomingMessage; socket: ServerSocket }
    recordConnection(socket, !socket._httpMessage && !socket.bytesWritten)
    recordHandshake(socket, request.rawHeaders)
  })
  subscribe('http2.server.stream.created', (message) => {
    const { stream, headers } = message as { stream: ServerHttp2Stream; headers: IncomingHttpHeaders }
    const { session } = stream
    if (session === undefined) return
    // A client's first stream ID may be above 1.
    const tcpSocket = (session.socket as ServerSocket | undefined)?._parent
    recordConnection(session, stream.id === 1 || (tcpSocket ? acceptedSockets.has(tcpSocket) : false))
    const credentials = CREDENTIAL_HEADERS.flatMap((name) => [name, String(headers[name] ?? '')])
    recordHandshake(session, credentials)
  })
}
