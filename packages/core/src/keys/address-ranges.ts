import { invalidOption } from '../options/errors.js'
import { toList } from '../options/option-checks.js'
import type { Address } from './address.js'
import {
  ADDRESS_BITS,
  type Groups,
  IPV4_PREFIX_BITS,
  parseIpv4Groups,
  parseIpv6Groups,
  isWithin,
  MAPPED,
  NAT64,
} from './address-groups.js'

type AddressTest = (address: Address | undefined) => boolean

/** The names that Express and Fastify accept too. */
const NAMED_RANGES = new Map([
  ['loopback', ['127.0.0.0/8', '::1']],
  ['linklocal', ['169.254.0.0/16', 'fe80::/10']],
  ['uniquelocal', ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7']],
])

export interface Range {
  readonly network: Groups
  readonly bits: number
  /** An IPv6 range takes in no IPv4 client, however wide it is. */
  readonly isIpv4: boolean
}

/** Reads addresses, CIDR ranges and range names, from an array or from comma-separated text. */
export function readRanges(value: unknown, option: string): AddressTest {
  const ranges = toList(value)
    .flatMap(
      (entry) => (typeof entry === 'string' && NAMED_RANGES.get(entry.trim().toLowerCase())) || [entry],
    )
    .map((entry) => readRange(entry, option))
  return (address) => {
    const groups = address?.groups
    return ranges.some((range) => isInRange(address, range, groups))
  }
}

export function isInRange(
  address: Address | undefined,
  { network, bits, isIpv4 }: Range,
  groups: Groups | undefined = address?.groups,
): boolean {
  return isIpv4 === address?.isIpv4 && isWithin(groups!, network, bits)
}

export function readRange(entry: unknown, option: string): Range {
  const [, text = '', prefix] =
    (typeof entry === 'string' && /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(entry.trim())) || []
  const ipv4 = parseIpv4Groups(text)
  const network = ipv4 ?? parseIpv6Groups(text)
  const width = ipv4 ? ADDRESS_BITS - IPV4_PREFIX_BITS : ADDRESS_BITS
  const bits = prefix === undefined ? width : Number(prefix)
  if (network === undefined || bits > width) {
    const fix = "Give addresses, CIDR ranges such as '10.0.0.0/8', 'loopback', 'linklocal' or 'uniquelocal'."
    throw invalidOption(option, entry, fix)
  }
  if (ipv4) return { network, bits: IPV4_PREFIX_BITS + bits, isIpv4: true }
  const liesWithin = (prefix: Groups): boolean =>
    bits >= IPV4_PREFIX_BITS && isWithin(network, prefix, IPV4_PREFIX_BITS)
  // It could match nobody, and to read it as IPv4 would take in clients that are not behind NAT64.
  if (liesWithin(NAT64))
    throw invalidOption(option, entry, 'A client behind NAT64 counts as its IPv4 address. Give that instead.')
  // Clients' mapped addresses are read as IPv4, so a mapped range has to be too.
  return { network, bits, isIpv4: liesWithin(MAPPED) }
}

/** Addresses that a proxy of one's own may have, and a client on the internet cannot. */
export const isInternal: (address: Address | undefined) => boolean = readRanges(
  [...NAMED_RANGES.keys(), '100.64.0.0/10', '0.0.0.0/8', '::'],
  'internal',
)
