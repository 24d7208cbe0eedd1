import { invalidOption } from '../options/errors.js'
import { checkOptionNames, matchBoolean, readHeaderName, readInteger } from '../options/option-checks.js'
import { toNumber } from '../options/quantity.js'
import type { Address } from '../keys/address.js'
import type { Reporter } from '../limiter/reporter.js'
import type { Adapter } from './adapter.js'
import { isInternal, readRanges } from '../keys/address-ranges.js'
import { parseConnectionAddress } from './connection-address.js'
import { getChainFormat, FORWARDED_FOR, MAX_HOPS } from './forwarding-headers.js'
import { ProxySettingMonitor } from './proxy-setting-monitor.js'

type Ranges = string | readonly string[]

/** `false`, the number of proxies in front, their addresses, or a header with the number or addresses of its writers. */
export type TrustProxy = false | number | Ranges | { header: string; from: number | Ranges }

export type AddressReader<Request> = (request: Request) => Address | undefined

/** Whether to believe what a hop says of the one before it. The socket's peer is hop 0. */
type Trust = (address: Address | undefined, hop: number) => boolean

export function createAddressReader<Request>(
  trustProxy: unknown,
  adapter: Adapter<Request, unknown>,
  reporter: Reporter<Request>,
): AddressReader<Request> {
  const getPeer: AddressReader<Request> = (request) =>
    parseConnectionAddress(adapter.getConnection?.(request), adapter.peerAddress(request))
  const monitor = new ProxySettingMonitor(adapter, reporter)

  if (trustProxy !== undefined) {
    const [header, trust] = readTrustProxy(trustProxy)
    if (trust === undefined) return getPeer
    return (request) => {
      const chain = adapter.header(request, header)
      const client = walkChain(getPeer(request), header, chain, trust)
      monitor.check(request, header, chain, client)
      return client
    }
  }

  return (request) => {
    const header = adapter.forwardingHeader(request)
    const chain = adapter.header(request, header)
    if (chain !== undefined && adapter.trustsEveryHop(request)) {
      reporter.warnOnce(
        'SPILLWAY_PROXY_TRUSTS_ALL',
        'The framework trusts every proxy, so clients can forge their address. Spillway takes the rightmost ' +
          'public one instead. Set trustProxy to the number of proxies in front, or to their addresses.',
      )
      return walkChain(getPeer(request), header, chain, isOwnHop)
    }
    const client =
      parseConnectionAddress(adapter.getConnection?.(request), adapter.address(request)) ?? getPeer(request)
    monitor.check(request, header, chain, client)
    return client
  }
}

export function readTrustProxy(value: unknown): [header: string, trust: Trust | undefined] {
  if (matchBoolean(value) === true) {
    const fix =
      'That would let clients pick their own address. Give the number of proxies, or their addresses.'
    throw invalidOption('trustProxy', value, fix)
  }
  if (matchBoolean(value) === false) return [FORWARDED_FOR, undefined]
  if (typeof value !== 'object' || value === null || Array.isArray(value)) {
    return [FORWARDED_FOR, parseTrust(value, 'trustProxy', 0)]
  }
  checkOptionNames(value, ['header', 'from'], 'trustProxy')
  const { header, from } = value as { header?: unknown; from?: unknown }
  return [readHeaderName(header, 'trustProxy.header'), parseTrust(from, 'trustProxy.from', 1)]
}

/** Whether `trustProxy` finds the client without the address of the socket's peer, as only a hop count does. */
export function trustsUnknownPeer(trustProxy: unknown): boolean {
  const [, trust] = readTrustProxy(trustProxy ?? false)
  return trust?.(undefined, 0) === true
}

/** Parses a hop count or address ranges. Returns undefined for a count of 0. */
function parseTrust(value: unknown, option: string, minHopCount: number): Trust | undefined {
  if (typeof value !== 'number' && Number.isNaN(toNumber(value))) return readRanges(value, option)
  const hopCount = readInteger(value, option, minHopCount, MAX_HOPS)
  return hopCount === 0 ? undefined : (_, hop) => hop < hopCount
}

/** Walks from the socket towards the client, and stops at the first hop that is not trusted. */
export function walkChain(
  peer: Address | undefined,
  header: string,
  chain: string | undefined,
  trust: Trust,
): Address | undefined {
  if (chain === undefined) return peer
  const format = getChainFormat(header)
  let address = peer
  for (let hop = 0, end = chain.length; end > 0 && hop < MAX_HOPS && trust(address, hop); hop++) {
    const comma = format.commaBefore(chain, end)
    address = format.addressIn(chain.slice(comma + 1, end))
    end = comma
  }
  return address ?? peer
}

/** A peer without an address is a proxy on a Unix socket. */
function isOwnHop(address: Address | undefined, hop: number): boolean {
  return address === undefined ? hop === 0 : isInternal(address)
}
