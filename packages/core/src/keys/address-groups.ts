// An IP address as eight groups of 16 bits, with IPv4 in its mapped form. Each new client is read here, and the
// general libraries take ten microseconds over an IPv6 address: longer than a whole request.

export type Groups = readonly number[]

export const ADDRESS_BITS = 128
/** What precedes the IPv4 address in a mapped or NAT64 one. */
export const IPV4_PREFIX_BITS = 96
export const MAPPED: Groups = [0, 0, 0, 0, 0, 0xffff, 0, 0]
export const NAT64: Groups = [0x64, 0xff9b, 0, 0, 0, 0, 0, 0]

const GROUP_COUNT = 8
const GROUP_BITS = 16
const COLON = ':'.charCodeAt(0)
const DOT = '.'.charCodeAt(0)
const ZERO = '0'.charCodeAt(0)
const NINE = '9'.charCodeAt(0)
const LETTER_A = 'a'.charCodeAt(0)
const LOWER_CASE_BIT = 32
/** `toString(16)` would take longer than all the rest of reading an address. */
const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16))
const PADDED_HEX = HEX.map((hex) => hex.padStart(2, '0'))

/** The 32 bits of a dotted address, or -1. A leading zero is refused, since some read it as octal. */
export function parseIpv4Bits(text: string): number {
  let bits = 0
  let byte = -1
  let dots = 0
  for (let index = 0; index < text.length; index++) {
    const code = text.charCodeAt(index)
    if (code === DOT && byte >= 0) {
      bits = bits * 256 + byte
      byte = -1
      dots++
    } else {
      if (code < ZERO || code > NINE || byte === 0) return -1
      byte = Math.max(0, byte) * 10 + code - ZERO
      if (byte > 255) return -1
    }
  }
  return dots === 3 && byte >= 0 ? bits * 256 + byte : -1
}

export function parseIpv4Groups(text: string): Groups | undefined {
  const bits = parseIpv4Bits(text)
  return bits < 0 ? undefined : [0, 0, 0, 0, 0, 0xffff, bits >>> GROUP_BITS, bits & 0xffff]
}

/** Undefined unless the text is an IPv6 address without a zone. */
export function parseIpv6Groups(text: string): Groups | undefined {
  const groups = [0, 0, 0, 0, 0, 0, 0, 0]
  let count = 0
  /** How many groups precede '::'. */
  let gap = text.startsWith('::') ? 0 : -1
  for (let index = gap === 0 ? 2 : 0; index < text.length;) {
    const start = index
    let group = 0
    for (let digit; index < text.length && (digit = parseHexDigit(text.charCodeAt(index))) >= 0; index++) {
      group = (group << 4) | digit
    }
    if (index === start || index > start + 4 || count === GROUP_COUNT) return undefined
    groups[count++] = group
    if (index === text.length) break
    if (text.charCodeAt(index) !== COLON) {
      const bits = parseIpv4Bits(text.slice(start))
      if (bits < 0 || count === GROUP_COUNT) return undefined
      groups[count - 1] = bits >>> GROUP_BITS
      groups[count++] = bits & 0xffff
      break
    }
    if (++index === text.length) return undefined
    if (gap < 0 && text.charCodeAt(index) === COLON) {
      gap = count
      index++
    }
  }
  if (gap < 0) return count === GROUP_COUNT ? groups : undefined
  const zeros = GROUP_COUNT - count
  return zeros === 0
    ? undefined
    : groups.map((group, index) => (index < gap ? group : index < gap + zeros ? 0 : groups[index - zeros]!))
}

/** -1 for any other character. */
function parseHexDigit(code: number): number {
  if (code >= ZERO && code <= NINE) return code - ZERO
  const letter = (code | LOWER_CASE_BIT) - LETTER_A
  return letter >= 0 && letter < 6 ? 10 + letter : -1
}

/** The last 32 bits, dotted. */
export function formatIpv4(groups: Groups): string {
  return groups
    .slice(-2)
    .map((group) => `${group >> 8}.${group & 255}`)
    .join('.')
}

/** As in RFC 5952: the first of the longest runs of two or more zeros becomes '::'. */
export function formatIpv6(groups: Groups): string {
  let gapEnd = 0
  let gapLength = 0
  for (let index = 0, zeros = 0; index < GROUP_COUNT; index++) {
    zeros = groups[index] === 0 ? zeros + 1 : 0
    if (zeros <= gapLength) continue
    gapEnd = index + 1
    gapLength = zeros
  }
  if (gapLength < 2) return formatHex(groups, 0, GROUP_COUNT)
  return `${formatHex(groups, 0, gapEnd - gapLength)}::${formatHex(groups, gapEnd, GROUP_COUNT)}`
}

function formatHex(groups: Groups, start: number, end: number): string {
  let text = ''
  for (let index = start; index < end; index++) {
    const group = groups[index]!
    const hex = group > 255 ? HEX[group >> 8]! + PADDED_HEX[group & 255]! : HEX[group]!
    text += index > start ? `:${hex}` : hex
  }
  return text
}

/** Keeps the first `bits`, and zeroes the rest. */
export function getNetwork(groups: Groups, bits: number): Groups {
  return groups.map((group, index) => group & getGroupMask(index, bits))
}

export function isWithin(groups: Groups, network: Groups, bits: number): boolean {
  return groups.every((group, index) => ((group ^ network[index]!) & getGroupMask(index, bits)) === 0)
}

function getGroupMask(groupIndex: number, bits: number): number {
  return ~(0xffff >> Math.min(GROUP_BITS, Math.max(0, bits - groupIndex * GROUP_BITS)))
}
