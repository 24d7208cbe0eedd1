// Finds the client behind proxies, by the rules of the `trustProxy` option.
import {
  getChainFormat,
  FORWARDED_FOR,
  parseHops,
  isInternal,
  parseAddress,
  readTrustProxy,
  type TrustProxy,
  walkChain,
} from '@spillway/core/internal'

/** Without a setting, only this many requests are examined for signs of a proxy. */
const SAMPLE_SIZE = 1000

export class Proxies {
  readonly header: string
  private readonly trust: ReturnType<typeof readTrustProxy>[1]
  private examined = 0
  /**
   * The number of requests whose header has an address. Without `trustProxy`, only an address other than the client's
   * counts.
   */
  private forwarded = 0

  constructor(private readonly setting: TrustProxy | undefined) {
    ;[this.header, this.trust] = readTrustProxy(setting ?? false)
  }

  get isTrusting(): boolean {
    return this.trust !== undefined
  }

  get needsHeader(): boolean {
    return this.isTrusting || (this.setting === undefined && this.examined < SAMPLE_SIZE)
  }

  /** A list in the client field is X-Forwarded-For followed by the peer address. */
  getClient(logged: string, header: string | undefined): string {
    const comma = logged.lastIndexOf(',')
    const last = comma === -1 ? undefined : parseAddress(logged.slice(comma + 1))
    const peer = last?.text ?? logged
    if (!this.needsHeader) return peer
    this.examined++
    const chain = last && this.header === FORWARDED_FOR ? logged.slice(0, comma) : header
    if (chain === undefined) return peer
    const address = parseAddress(peer)
    const hops = parseHops(chain, getChainFormat(this.header))
    const isResolved = !this.isTrusting && hops.some((hop) => hop?.text === address?.text)
    if (hops.some(Boolean) && !isResolved) this.forwarded++
    return (this.trust && walkChain(address, this.header, chain, this.trust)?.text) ?? peer
  }

  /** A `trustProxy` value that trusts no proxy confirms the logged addresses, so there is no warning. */
  getWarning(clients: readonly string[]): string | undefined {
    if (this.setting !== undefined && !this.isTrusting) return undefined
    if (this.isTrusting && this.forwarded === 0)
      return `--trust-proxy changed nothing: the log has no address in ${this.header}. Have the server log that header.`
    const areInternal = clients.every(looksInternal)
    if (this.isTrusting)
      return areInternal
        ? 'Every client still has a private address. --trust-proxy may cover too few proxies.'
        : undefined
    const fix = 'Give --trust-proxy the number of proxies or their addresses, or 0 if there are none.'
    if (this.forwarded > this.examined / 2)
      return `The clients look like proxies: most requests were forwarded for another address. ${fix}`
    return areInternal ? `The clients look like proxies: all have private addresses. ${fix}` : undefined
  }
}

/** An IPv6 client is named by its network, which for loopback is `::`. nginx logs a Unix socket as `unix:`. */
function looksInternal(client: string): boolean {
  return client === 'unix:' || isInternal(parseAddress(client.replace(/\/\d+$/, '')))
}
