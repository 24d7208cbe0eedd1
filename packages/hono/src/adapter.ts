import type { IncomingMessage, ServerResponse } from 'node:http'
import {
  type Adapter,
  onUpgradeClose,
  createFetchAdapter,
  isUpgrade,
  isLimitHeader,
  createNodeAdapter,
  type PendingResponse,
} from '@spillway/core/adapter'
import type { Context } from 'hono'
import { matchedRoutes } from 'hono/route'
import { createStreamingWatcher } from './streaming.js'

export type AddressOption = (c: Context) => string | null | undefined

/** What Node's, Bun's and Deno's servers pass to Hono as `env`. */
interface Bindings {
  readonly incoming?: IncomingMessage
  readonly outgoing?: ServerResponse
  readonly requestIP?: (request: Request) => { readonly address: string } | null
  readonly remoteAddr?: { readonly hostname?: string }
  /** The server's bindings, when the app nests them in its own. */
  readonly server?: Bindings
}

/** Marks the `Response` of a route that writes to `outgoing` itself, possibly later. */
const ALREADY_SENT = 'x-hono-already-sent'

function getBindings(c: Context): Bindings | undefined {
  const env = c.env as Bindings | undefined
  return env?.server ?? env
}

function getConnectionAddress(c: Context): string | undefined {
  const env = getBindings(c)
  return (
    env?.incoming?.socket.remoteAddress ?? env?.requestIP?.(c.req.raw)?.address ?? env?.remoteAddr?.hostname
  )
}

/** Hono lists middleware among the routes. Middleware matches every method and takes `next`. */
function getRoute(c: Context): string {
  // Hono 4 has `matchedRoutes` on the request.
  const { matchedRoutes: all = matchedRoutes(c) } = c.req as {
    matchedRoutes?: ReturnType<typeof matchedRoutes>
  }
  const ahead = all.slice(c.req.routeIndex)
  return ahead.find(({ method, handler }) => method !== 'ALL' || handler.length < 2)?.path ?? '(not found)'
}

const framework = {
  route: getRoute,
  routeHint: '',
  expose: (c: Context, decision: unknown) => c.set('rateLimit' as string, decision),
}

const onNode = createNodeAdapter<Context, Context>({
  ...framework,
  rawRequest: (c) => getBindings(c)!.incoming!,
  rawResponse: (c) => getBindings(c)!.outgoing!,
})

const isOnNode = (c: Context): boolean => getBindings(c)?.outgoing !== undefined

/**
 * On Node, a route may write to `outgoing` itself, and then no `Response` is sent. This adds the RateLimit fields to
 * such a head, for less than it costs to set them in both places. Call the returned function once `c.res` has them.
 */
export function addFieldsToDirectWrite({
  subject: c,
  headers,
}: PendingResponse<Context>): (() => void) | undefined {
  const outgoing = getBindings(c)?.outgoing
  if (outgoing === undefined || headers.size === 0) return undefined
  const { writeHead } = outgoing as { writeHead: (...args: unknown[]) => ServerResponse }
  let isDirect = true
  outgoing.writeHead = (...args: unknown[]) => {
    if (isDirect && !outgoing.headersSent) {
      for (const [name, value] of headers) if (isLimitHeader(name)) outgoing.setHeader(name, value)
    }
    return writeHead.apply(outgoing, args)
  }
  return () => void (isDirect = c.res.headers.has(ALREADY_SENT))
}

/**
 * The response is a Fetch `Response` on every runtime. On Node, the connection provides details that the `Request`
 * lacks.
 */
export function createAdapter(
  address: AddressOption | undefined,
): Adapter<Context, PendingResponse<Context>> {
  const anywhere = createFetchAdapter<Context>({
    ...framework,
    getRequest: (c) => c.req.raw,
    createProducerWatcher: createStreamingWatcher,
    sentResponse: (c) => c.res,
    address: address === undefined ? getConnectionAddress : (c) => address(c) ?? undefined,
    addressHint:
      'The runtime gives no client address. Set trustProxy to the number of proxies that write X-Forwarded-For, ' +
      'or give an address function that returns it.',
  })
  return {
    ...anywhere,
    header: (c, name) => (isOnNode(c) ? onNode.header(c, name) : c.req.header(name)),
    hasHeader: ({ headers, subject }, name) => headers.has(name) || subject.res.headers.has(name),
    getResponseState: ({ subject }) => (subject.finalized ? 'begun' : 'unsent'),
    hasLostPeerAddress: (c) => isOnNode(c) && onNode.hasLostPeerAddress(c),
    disconnect: (c) => onNode.disconnect(c),
    isHttp1: (c) => isOnNode(c) && onNode.isHttp1(c),
    isClientDisconnected: (c, pending) =>
      isOnNode(c) ? onNode.isClientDisconnected(c, c) : anywhere.isClientDisconnected(c, pending),
    onClientDisconnect: (c, pending, ...rest) =>
      isOnNode(c)
        ? onNode.onClientDisconnect(c, c, ...rest)
        : anywhere.onClientDisconnect(c, pending, ...rest),
    onSent: (c, pending, work) =>
      isOnNode(c) ? onNode.onSent(c, c, work) : anywhere.onSent(c, pending, work),
    onHandlerComplete(c, pending, release, timeoutMs) {
      const incoming = getBindings(c)?.incoming
      if (incoming !== undefined && isUpgrade(incoming)) {
        onUpgradeClose(incoming, release)
        return
      }
      anywhere.onHandlerComplete(c, pending, release, timeoutMs)
      // Middleware further out may replace a streamed response, which is then never read.
      if (isOnNode(c)) onNode.onSent(c, c, release)
    },
    inspect: (c, pending) => (isOnNode(c) ? onNode.inspect(c, c) : anywhere.inspect(c, pending)),
  }
}
