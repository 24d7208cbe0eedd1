import { SpillwayError } from '../options/errors.js'
import { parseAddress } from '../keys/address.js'
import type { KeySource } from '../keys/key.js'
import type { Adapter } from './adapter.js'
import type { AddressReader } from './client-address.js'

/** HEAD runs the GET route, so it must not have an allowance of its own. */
export function getCountedMethod(method: string): string {
  return method === 'HEAD' ? 'GET' : method
}

export function formatRouteName(method: string, route: string): string {
  return `${getCountedMethod(method)} ${route}`
}

export function createRequestKeySource<Request>(
  adapter: Adapter<Request, unknown>,
  addressOf: AddressReader<Request>,
): KeySource<Request> {
  return {
    defaultKey: 'ip',
    address: addressOf,
    fallback: { addressHint: adapter.addressHint },
    isOwnAddress: (request, { text }) =>
      text === parseAddress(adapter.address(request))?.text ||
      text === parseAddress(adapter.peerAddress(request))?.text ||
      text === addressOf(request)?.text,
    header: (request, _, name) => adapter.header(request, name),
    route(request) {
      const route = adapter.route(request)
      if (route !== undefined) return formatRouteName(adapter.method(request), route)
      throw new SpillwayError(
        'SPILLWAY_NO_ROUTE',
        'key',
        'route',
        `No route has matched yet. ${adapter.routeHint}`,
      )
    },
  }
}
