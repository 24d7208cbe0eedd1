import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Http2ServerRequest } from 'node:http2'
import type { Socket } from 'node:net'
import type { PeerCertificate } from 'node:tls'
import type { RequestDetails } from '../adapter.js'
import { toHeaderList } from '../cache/caller.js'
import { registerHandshakeMonitor } from '../cache/handshakes.js'
import { monitorHandshakes } from './handshake-monitor.js'
import { isUpgrade } from './upgrade.js'

registerHandshakeMonitor(monitorHandshakes)

/** It may be a TLS socket, which has no certificate once it is destroyed. */
type AnySocket = Partial<Socket & { encrypted: boolean; getPeerCertificate(): PeerCertificate | null }>

export function getRequestDetails(request: IncomingMessage, response: ServerResponse): RequestDetails {
  // A request that did not come through Node's parser, as in a serverless wrapper, may lack any of these.
  const { stream, rawHeaders } = request as Partial<Pick<Http2ServerRequest, 'stream' | 'rawHeaders'>>
  const socket = request.socket as AnySocket | undefined
  const { headers } = request
  const isEncrypted = Boolean(socket?.encrypted)
  // A pipelined response has no socket yet.
  const isPipelined = !stream && response.socket === null
  const bytesSent = stream ? undefined : socket?.bytesWritten
  return {
    sentHeaders: rawHeaders?.length ? rawHeaders : toHeaderList(headers),
    headers,
    hasUnannouncedBody: stream?.endAfterHeaders === false || isUpgrade(request),
    isEncrypted,
    certificate: () => (isEncrypted ? socket?.getPeerCertificate?.()?.fingerprint256 : undefined),
    connection: {
      handle: stream?.session ?? socket ?? request,
      isReused: stream ? stream.id !== 1 : Boolean(bytesSent) || (isPipelined && Boolean(socket?.bytesRead)),
      bytesSent: isPipelined ? undefined : bytesSent,
      afterResponse(callback) {
        if (!stream && socket) response.once('finish', () => callback(socket.bytesWritten ?? NaN))
      },
    },
  }
}
