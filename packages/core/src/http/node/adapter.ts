import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Adapter, Framework } from '../adapter.js'
import { FORWARDED_FOR } from '../forwarding-headers.js'
import { isClientDisconnected, hasLostPeerAddress, onClientDisconnect } from './client-disconnect.js'
import { getRequestDetails } from './details.js'
import { recordResponse } from './recorder.js'
import { onResponseDelivered } from './response-end.js'
import { onHandlerComplete } from './work-end.js'

type Essential = 'route' | 'routeHint' | 'expose'

/** A framework on `node:http` or `node:http2`. What it leaves out is as on a bare server. */
export interface NodeFramework<Request, Response>
  extends
    Partial<Omit<Framework<Request, Response>, Essential>>,
    Pick<Framework<Request, Response>, Essential> {
  readonly rawRequest: (request: Request) => IncomingMessage
  readonly rawResponse: (response: Response) => ServerResponse
  /** Called for a request that takes a slot. It makes sure that the handler will be called through a `HandlerRun`. */
  readonly followHandler?: (request: Request) => void
}

export function createNodeAdapter<Request, Response>(
  framework: NodeFramework<Request, Response>,
): Adapter<Request, Response> {
  const { rawRequest, rawResponse } = framework
  // A request that was made without a connection has no socket.
  const peerAddress = (request: Request): string | undefined =>
    (rawRequest(request) as Partial<IncomingMessage>).socket?.remoteAddress
  return {
    url: (request) => rawRequest(request).url ?? '/',
    address: peerAddress,
    addressHint:
      'The request has no client address. Behind a proxy on a Unix socket, set trustProxy: 1, ' +
      'and have the proxy send X-Forwarded-For.',
    forwardingHeader: () => FORWARDED_FOR,
    trustsEveryHop: () => false,
    setHeader: (response, name, value) => void rawResponse(response).setHeader(name, value),
    hasHeader: (response, name) => rawResponse(response).hasHeader(name),
    ...framework,

    method: (request) => rawRequest(request).method ?? 'GET',
    header(request, name) {
      const value = rawRequest(request).headers[name]
      return typeof value === 'string' ? value : Array.isArray(value) ? value.join(', ') : undefined
    },
    peerAddress,
    getConnection(request) {
      const raw = rawRequest(request)
      // An HTTP/2 request's socket is a proxy, which is slower than parsing.
      return raw.httpVersionMajor === 1 ? raw.socket : undefined
    },
    hasLostPeerAddress: (request) => hasLostPeerAddress(rawRequest(request)),
    disconnect: (request) => void rawRequest(request).socket.destroy(),
    isHttp1: (request) => !(rawRequest(request).httpVersionMajor > 1),
    getResponseState(response) {
      const raw = rawResponse(response)
      return !raw.headersSent ? 'unsent' : raw.writableEnded ? 'ended' : 'begun'
    },
    end: (response) => void rawResponse(response).end(),
    isClientDisconnected: (request, response) =>
      isClientDisconnected(rawRequest(request), rawResponse(response)),
    onClientDisconnect: (request, response, callback, buffers) =>
      onClientDisconnect(rawRequest(request), rawResponse(response), callback, buffers),
    onSent: (request, response, work) =>
      onResponseDelivered(rawRequest(request), rawResponse(response), work),
    onClose(response, callback) {
      const raw = rawResponse(response)
      raw.on('close', () => callback(raw.statusCode))
    },
    onHandlerComplete(request, response, release, timeoutMs) {
      framework.followHandler?.(request)
      onHandlerComplete(rawRequest(request), rawResponse(response), response as object, release, timeoutMs)
    },
    inspect: (request, response) => getRequestDetails(rawRequest(request), rawResponse(response)),
    record: (_, response, body, onWritten) => recordResponse(rawResponse(response), body, onWritten),
  }
}
