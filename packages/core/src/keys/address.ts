import {
  type Groups,
  IPV4_PREFIX_BITS,
  parseIpv4Bits,
  parseIpv4Groups,
  formatIpv4,
  parseIpv6Groups,
  formatIpv6,
  isWithin,
  MAPPED,
  NAT64,
  getNetwork,
} from './address-groups.js'

/** Longer than any address with brackets, a zone and a port. */
const MAX_TEXT_LENGTH = 80
const WITH_PORT = /^\[([^\]]+)\](?::\d{1,5})?$|^((?:::ffff:)?(?:\d+\.){3}\d+):\d{1,5}$/i
const WITH_ZONE = /^([\da-f]*:[^%]*)%[\da-z.:-]+$/i
/** A socket that listens on both families, as Node's do by default, puts this before each IPv4 client. */
const MAPPED_PREFIX = '::ffff:'

/** One address, however it was written. */
export interface Address {
  readonly isIpv4: boolean
  /** The canonical form. */
  readonly text: string
  readonly groups: Groups
  /** An IPv4 address is its own key. IPv6 addresses share their network's, as one subscriber has them all. */
  key(ipv6Subnet: number): string
}

class Ipv4Address implements Address {
  declare readonly text: string

  constructor(text: string) {
    this.text = text
  }

  get isIpv4(): boolean {
    return true
  }

  get groups(): Groups {
    return parseIpv4Groups(this.text)!
  }

  key(): string {
    return this.text
  }
}

class Ipv6Address implements Address {
  readonly isIpv4 = false
  /** The latest result of `key`, since a connection's address is reused. */
  private keySubnet = 0
  private keyText = ''

  constructor(readonly groups: Groups) {}

  get text(): string {
    return formatIpv6(this.groups)
  }

  key(ipv6Subnet: number): string {
    if (ipv6Subnet === this.keySubnet) return this.keyText
    this.keySubnet = ipv6Subnet
    return (this.keyText = `${formatIpv6(getNetwork(this.groups, ipv6Subnet))}/${ipv6Subnet}`)
  }
}

function parseBare(text: string): Address | undefined {
  if (parseIpv4Bits(text) >= 0) return new Ipv4Address(text)
  const unmapped = text.startsWith(MAPPED_PREFIX) ? text.slice(MAPPED_PREFIX.length) : ''
  if (parseIpv4Bits(unmapped) >= 0) return new Ipv4Address(unmapped)
  const groups = parseIpv6Groups(text)
  if (groups === undefined) return undefined
  const carriesIpv4 = isWithin(groups, MAPPED, IPV4_PREFIX_BITS) || isWithin(groups, NAT64, IPV4_PREFIX_BITS)
  return carriesIpv4 ? new Ipv4Address(formatIpv4(groups)) : new Ipv6Address(groups)
}

function withoutPort(text: string): string {
  const [, bracketed, beforePort] = WITH_PORT.exec(text) ?? []
  return bracketed ?? beforePort ?? text
}

/** Accepts a port, brackets, a zone and stray spaces. Returns undefined for text that is no address. */
export function parseAddress(text: unknown): Address | undefined {
  if (typeof text !== 'string')
    return text instanceof Ipv4Address || text instanceof Ipv6Address ? text : undefined
  return text.length > MAX_TEXT_LENGTH
    ? undefined
    : (parseBare(text) ?? parseBare(withoutPort(text.trim()).replace(WITH_ZONE, '$1')))
}

/** A quick test for text that may be an address, other than IPv4 in its one plain form. */
export function mayHaveOtherForms(text: string): boolean {
  return text.includes(':') && /^\s*(?:\[|[\da-f]{0,4}:[\da-f]{0,4}:|[\d.]{7,15}:\d)/i.test(text)
}
