// node:net and the URL parser are the oracles.
import { BlockList, isIP, SocketAddress } from 'node:net'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { readRanges } from '../../packages/core/src/keys/address-ranges.js'
import { parseIpv4Groups, parseIpv6Groups } from '../../packages/core/src/keys/address-groups.js'
import { createAddressReader } from '../../packages/core/src/http/client-address.js'
import { parseAddress } from '../../packages/core/src/keys/address.js'
import { anything, fuzz, joined, mutated, oneOf, valueOrCode, whole } from './fuzzing.js'

const familyOf = (text: string) => (isIP(text) === 4 ? 'ipv4' : 'ipv6')
const canonical = (address: string) => new SocketAddress({ address, family: familyOf(address) }).address
const dotted = (high: number, low: number) => [high >> 8, high & 255, low >> 8, low & 255].join('.')

function subnet(network: string, bits: number): (text: string) => boolean {
  const list = new BlockList()
  list.addSubnet(network, bits, familyOf(network))
  return (text) => list.check(text, familyOf(text))
}
const isMapped = subnet('::ffff:0:0', 96)
const isNat64 = subnet('64:ff9b::', 96)

const group = fc.oneof(oneOf(0, 0, 1, 0xffff), whole(0, 0xffff))
const groups = (count: number) => fc.array(group, { minLength: count, maxLength: count })
const ipv4 = groups(2).map(([high, low]) => dotted(high!, low!))
const ipv6 = fc
  .tuple(fc.oneof(groups(6), fc.constant([0, 0, 0, 0, 0, 0])), groups(2), fc.nat(3))
  .map(([head, [high, low], style]) => {
    const hex = [...head, high!, low!].map((each) => each.toString(16))
    if (style === 0) return hex.map((each) => each.toUpperCase().padStart(4, '0')).join(':')
    if (style === 1) return [...hex.slice(0, 6), dotted(high!, low!)].join(':')
    return style === 2 ? canonical(hex.join(':')) : hex.join(':')
  })
  .filter((text) => !isMapped(text) && !isNat64(text))
const address = fc.oneof(ipv4, ipv6)

const port = joined(':', whole(0, 65535))
const spelt = fc.oneof(
  fc
    .tuple(ipv4, oneOf('@', ' @ ', '@#', '::ffff:@', '::FFFF:@#', '[::ffff:@]#', '64:ff9b::@'), port)
    .map(([plain, form, at]) => ({ plain, text: form.replace('@', plain).replace('#', at) })),
  fc
    .tuple(ipv6, oneOf('@', '\t@', '[@]', '[@]#', '@%eth0', '[@%1]#'), port)
    .map(([plain, form, at]) => ({ plain, text: form.replace('@', plain).replace('#', at) })),
)
const nearAddress = mutated(
  spelt.map(({ text }) => text),
  ':',
  '.',
  '0',
  'f',
  '%',
  '1.2.3.4',
)

fuzz('every spelling of an address is that address', spelt, ({ plain, text }) => {
  const read = parseAddress(text)!.text
  expect(canonical(read)).toBe(canonical(plain))
  expect(read).toBe(parseAddress(canonical(plain))!.text)
})

fuzz('an IPv6 address is spelt as the URL parser spells it', ipv6, (text) => {
  expect(`[${parseAddress(text)!.text}]`).toBe(new URL(`http://[${text}]`).hostname)
})

fuzz(
  'any text is an address that reads as itself, or none',
  fc.oneof(nearAddress, nearAddress, anything),
  (input) => {
    const read = parseAddress(input)
    if (read === undefined)
      return expect(typeof input === 'string' && input.length <= 80 && isIP(input) > 0).toBe(false)
    expect(isIP(read.text)).not.toBe(0)
    expect(parseAddress(read.text)!.text).toBe(read.text)
    expect(read.isIpv4).toBe(familyOf(read.text) === 'ipv4')
  },
)

const pieces = fc.array(
  oneOf('1', '0', '01', 'Ab', '12345', 'g', ':', '::', '1:', '0:0:0:', '.', '1.2.3.4', '256'),
)

fuzz(
  'a bare address is one that Node accepts',
  fc.oneof(
    nearAddress,
    pieces.map((all) => all.join('')),
  ),
  (text) => {
    expect(parseIpv4Groups(text) !== undefined).toBe(isIP(text) === 4)
    expect(parseIpv6Groups(text) !== undefined).toBe(isIP(text) === 6 && !text.includes('%'))
  },
)

/** An address, a prefix length, and an address that differs from the first in one bit. */
const neighbours = fc
  .tuple(address, fc.nat(128), fc.noBias(fc.nat(127)))
  .map(([network, length, flipped]) => {
    const { groups, isIpv4 } = parseAddress(network)!
    const bytes = groups.slice(isIpv4 ? 6 : 0).flatMap((each) => [each >> 8, each & 255])
    const bit = flipped % (bytes.length * 8)
    bytes[bit >> 3]! ^= 128 >> (bit & 7)
    const other =
      bytes.length === 4 ? bytes.join('.') : Buffer.from(bytes).toString('hex').match(/.{4}/g)!.join(':')
    return { network, bits: length % (bytes.length * 8 + 1), other }
  })

fuzz('a range, and an IPv6 key, hold what node:net says', neighbours, ({ network, bits, other }) => {
  const isIpv6 = isIP(network) === 6
  fc.pre(!isIpv6 || !(isMapped(other) || isNat64(other)))
  const isInside = subnet(network, bits)(other)
  expect(readRanges(`${network}/${bits}`, 'skip')(parseAddress(other))).toBe(isInside)
  if (!isIpv6)
    expect(readRanges(`::ffff:${network}/${96 + bits}`, 'skip')(parseAddress(other))).toBe(isInside)
  else if (bits > 0)
    expect(parseAddress(network)!.key(bits) === parseAddress(other)!.key(bits)).toBe(isInside)
})

fuzz('an address that is accepted as a range is in that range', nearAddress, (text) => {
  fc.pre(parseAddress(text) !== undefined)
  expect([true, 'SPILLWAY_INVALID_OPTION']).toContain(
    valueOrCode(() => readRanges([text], 'skip')(parseAddress(text))),
  )
})

test('the last group of an IPv6 address is never taken for a port', () => {
  const read = ['::ffff:4100:0', ' ::FFFF:102:304 ', '::ffff:1.2.3.4:80'].map(
    (text) => parseAddress(text)?.text,
  )
  expect(read).toEqual(['65.0.0.0', '1.2.3.4', '1.2.3.4'])
})

test('a range behind NAT64 is refused, as its clients count as IPv4', () => {
  expect(() => readRanges('64:ff9b::192.0.2.0/120', 'skip')).toThrow(/NAT64 counts as its IPv4 address/)
})

const ranges = mutated(
  joined(address, '/', fc.nat(130), oneOf('', ', loopback', ',::1')),
  '/',
  ',',
  '::ffff:',
)

fuzz(
  'any ranges are a test, or a coded error',
  fc.tuple(fc.oneof(ranges, ranges, anything), address),
  ([input, text]) => {
    expect([true, false, 'SPILLWAY_INVALID_OPTION']).toContain(
      valueOrCode(() => readRanges(input, 'skip')(parseAddress(text))),
    )
  },
)

const PEER = '10.0.0.1'
const proxy = joined('10.0.0.', fc.nat(255))
const hops = fc.oneof(
  fc.array(fc.oneof(proxy, proxy, address, nearAddress), { minLength: 1, maxLength: 5 }),
  fc.array(proxy, { minLength: 30, maxLength: 35 }),
)
const chain = fc.tuple(hops, oneOf(',', ', ', ' ,\t')).map(([all, comma]) => all.join(comma))

function clientOf(forwardedFor: string, trustProxy: unknown): string | undefined {
  const request = { 'x-forwarded-for': forwardedFor }
  const adapter = { header: (headers, name) => headers[name], peerAddress: () => PEER }
  return createAddressReader(trustProxy, adapter as never, { warnOnce() {} } as never)(request)?.text
}

/** The peer, then up to 32 entries from the right. A leading comma adds no entry. */
function hopsOf(forwardedFor: string): (string | undefined)[] {
  const entries = forwardedFor.split(',').filter((entry, index) => index > 0 || entry !== '')
  return [PEER, ...entries.reverse().slice(0, 32)].map((entry) => parseAddress(entry.trim())?.text)
}

fuzz('a number of proxies counts entries from the right', fc.tuple(chain, fc.nat(32)), ([text, count]) => {
  expect(clientOf(text, count)).toBe(
    hopsOf(text)
      .slice(0, count + 1)
      .at(-1) ?? PEER,
  )
})

const isProxy = subnet('10.0.0.0', 8)

fuzz('the walk ends at the first hop that is not listed', chain, (text) => {
  const all = hopsOf(text)
  const stranger = all.findIndex((hop) => hop === undefined || !isProxy(hop))
  expect(clientOf(text, '10.0.0.0/8')).toBe(all.at(stranger) ?? PEER)
})

fuzz(
  'nothing that a client sends before its own address counts',
  fc.tuple(mutated(chain), address),
  ([forged, own]) => {
    fc.pre(!isProxy(own))
    for (const trustProxy of [2, '10.0.0.0/8'])
      expect(clientOf(`${forged}, ${own}, 10.0.0.2`, trustProxy)).toBe(parseAddress(own)!.text)
  },
)
