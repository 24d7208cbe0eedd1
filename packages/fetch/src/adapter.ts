import {
  type Adapter,
  createFetchAdapter,
  clearDecisions,
  type HttpLimiter,
  PendingResponse,
} from '@spillway/core/adapter'

export type FetchLimiter = HttpLimiter<Request, PendingResponse>

/** A registered symbol, so that the CommonJS and ES module builds share it. */
const REQUEST_STATE = Symbol.for('spillway.passage')

/** The state of a request that passes through one or more limiters. */
interface FetchRequestState {
  address: string | undefined
  /** The number of limiters that have not yet returned. */
  depth: number
}

interface StateCarrier {
  [REQUEST_STATE]?: FetchRequestState
}

export const adapter: Adapter<Request, PendingResponse> = createFetchAdapter<Request>({
  getRequest: (request) => request,
  address: (request) => (request as StateCarrier)[REQUEST_STATE]?.address,
  addressHint:
    'A Request has no socket address, so address ranges in trustProxy cannot match. Set trustProxy to the number of ' +
    'proxies that write X-Forwarded-For (docs/keys.md has the setting for each host), or give an address function.',
  route: () => undefined,
  routeHint: 'A fetch handler has no routes. Make a limiter for each, or give a key function.',
  expose() {},
})

/** The caller lowers `depth` when it returns. A `Request` that is served again, as in a test, is charged again. */
export function beginRequest(
  httpLimiter: FetchLimiter,
  request: Request,
  address: string | undefined,
): FetchRequestState {
  const requestState = recordAddress(request, address)
  if (requestState.depth++ === 0 && httpLimiter.decision(request) !== undefined) {
    clearDecisions(request)
    PendingResponse.forget(request)
  }
  return requestState
}

export function recordAddress(request: Request, address: string | undefined): FetchRequestState {
  const requestState = ((request as StateCarrier)[REQUEST_STATE] ??= { address, depth: 0 })
  requestState.address = address
  return requestState
}
