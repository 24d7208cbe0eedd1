// Warns when the proxy setting does not reach the client. Any header may be a client's invention, so the advice
// names proxies by address, and never takes a count of hops from a request.
import { type Address, parseAddress } from '../keys/address.js'
import { isInternal } from '../keys/address-ranges.js'
import type { Reporter } from '../limiter/reporter.js'
import type { Adapter } from './adapter.js'
import { getChainFormat, FORWARDED_FOR, parseHops } from './forwarding-headers.js'

const COMMON_HEADERS = [FORWARDED_FOR, 'forwarded', 'x-real-ip']
const MAX_WATCHED_REQUESTS = 1000
/** This many addresses behind the supposed clients suggest that those are proxies. */
const SUSPICIOUS_COUNT = 5
/** Where no proxy shows, ever fewer requests are searched for the other headers, down to about one in this many. */
const MAX_GAP = 100
const MAX_SHOWN_LENGTH = 120
const SEE_HOSTS = 'The setting for each common host is in docs/keys.md.'

/** Looks at forwarded requests until one shows that the setting fits, or that it does not. */
export class ProxySettingMonitor<Request> {
  private requestsLeft = MAX_WATCHED_REQUESTS
  private directRequests = 0
  private gapLeft = 0
  private readonly passedOver = new Set<string>()

  constructor(
    private readonly adapter: Adapter<Request, unknown>,
    private readonly reporter: Reporter<Request>,
  ) {}

  /** `client` is whom the setting found, on the socket or in `chain`, the value of `header`. */
  check(request: Request, header: string, chain: string | undefined, client: Address | undefined): void {
    if (this.requestsLeft === 0) return
    if (chain === undefined && this.gapLeft-- > 0) return
    this.examine(request, header, chain, client)
  }

  private examine(
    request: Request,
    header: string,
    chain: string | undefined,
    client: Address | undefined,
  ): void {
    if (
      chain === undefined &&
      COMMON_HEADERS.every((name) => this.adapter.header(request, name) === undefined)
    ) {
      this.gapLeft = Math.min(MAX_GAP, Math.floor(++this.directRequests / MAX_GAP))
      return
    }
    this.requestsLeft--
    const peer = parseAddress(this.adapter.peerAddress(request))
    const hops = parseHops(chain ?? '', getChainFormat(header))
    const isClient = (hop: Address | undefined): boolean => hop !== undefined && hop.text === client?.text
    if (client?.text === peer?.text) {
      // A client on the proxy's own machine shows nothing either way.
      if (hops.length > 0 && hops.every(isClient)) return
      // An `address` function has found the client already.
      const named = hops[0] ?? parseAddress(this.adapter.header(request, 'x-real-ip'))
      if (named !== undefined && isClient(named) && !isInternal(named)) return
      const advice = this.listPresentHeaders(request, header).map((name) => formatAdvice(name, peer))
      this.warn(
        request,
        header,
        `It counts as coming from the proxy. ${advice.join(' ')} With no proxy, set false.`,
      )
    } else if (client !== undefined && isClient(hops.at(-1))) {
      this.requestsLeft = 0
    } else if (client !== undefined) {
      const behind = hops[hops.findIndex(isClient) + 1]
      if (behind === undefined || this.passedOver.add(behind.text).size < SUSPICIOUS_COUNT) return
      const advice =
        `It counts as coming from ${client.text}, and every request so far had more addresses before its client. ` +
        `If ${client.text} is your proxy or balancer, trustProxy has to take it in too.`
      this.warn(request, header, advice)
    }
  }

  private listPresentHeaders(request: Request, header: string): string[] {
    return [...new Set([header, ...COMMON_HEADERS])].filter(
      (name) => this.adapter.header(request, name) !== undefined,
    )
  }

  private warn(request: Request, header: string, advice: string): void {
    this.requestsLeft = 0
    const peer = parseAddress(this.adapter.peerAddress(request))?.text ?? 'a socket with no address'
    const shown = this.listPresentHeaders(request, header).map(
      (name) => `${name}: ${quoteHeaderValue(this.adapter.header(request, name)!)}`,
    )
    this.reporter.warnOnce(
      'SPILLWAY_PROXY_UNTRUSTED',
      `A request came from ${peer} with ${shown.join(' and ')}. ${advice} ${SEE_HOSTS}`,
    )
  }
}

function formatAdvice(header: string, peer: Address | undefined): string {
  const from = peer === undefined ? '1' : `['${peer.text}']`
  const setting = header === FORWARDED_FOR ? from : `{ header: '${header}', from: ${from} }`
  return `If that is your proxy and it writes ${header} on every request, set trustProxy: ${setting}.`
}

/** Keeps the end, which the proxies wrote, and only the characters that forwarding headers need. */
function quoteHeaderValue(value: string): string {
  const end = value.slice(-MAX_SHOWN_LENGTH).replace(/[^\w .,:;="[\]-]/g, '?')
  return `'${value.length > MAX_SHOWN_LENGTH ? '...' : ''}${end}'`
}
