// Combines the `req` of an app's GraphQL context with the request that carried the operation.
import type { IncomingHttpHeaders } from 'node:http'
import type { RequestSource } from './connections.js'

const TRANSPORT_PROPERTIES = new Set<string | symbol>([
  'socket',
  'ip',
  'ips',
  'raw',
  'complete',
  'httpVersion',
  'httpVersionMajor',
])
/** The usual names of headers in which a proxy reports the client's address. */
const ADDRESS_HEADER = /forwarded|-ip$|-address$/

/**
 * Returns a live view, so that a `user` that a guard sets on `appRequest` is visible with `afterGuards`. The headers of
 * `appRequest` may be connection parameters, which no proxy has checked, so an address is read only from `request`.
 * `proxyHeaders` has the lower-case names that `trustProxy` options give.
 */
export function createRequestView(
  request: RequestSource['request'],
  appRequest: { readonly headers?: unknown },
  proxyHeaders: ReadonlySet<string>,
): object {
  const headers: IncomingHttpHeaders = { ...request.headers }
  for (const [key, value] of Object.entries(Object(appRequest.headers) as object)) {
    const name = key.toLowerCase()
    if (typeof value === 'string' && !ADDRESS_HEADER.test(name) && !proxyHeaders.has(name))
      headers[name] = value
  }
  const getOwner = (key: string | symbol): object =>
    key in appRequest && !TRANSPORT_PROPERTIES.has(key) ? appRequest : request
  return new Proxy(
    {},
    {
      get: (_, key): unknown => (key === 'headers' ? headers : Reflect.get(getOwner(key), key)),
      has: (_, key) => key in getOwner(key),
    },
  )
}
