import type { Address } from './address.js'
import {
  ADDRESS_BITS,
  type Groups,
  IPV4_PREFIX_BITS,
  parseIpv4Bits,
  formatIpv4,
  formatIpv6,
  getNetwork,
} from './address-groups.js'
import type { Range } from './address-ranges.js'

/** An IPv4 address as a number, or an IPv6 one as text that sorts alike. */
type Point = number | string

interface Span {
  readonly first: Point
  readonly last: Point
  readonly ownValue: number
  /** The greatest among it and the spans around it. */
  value: number
  isDeleted: boolean
  /** The next wider one. CIDR ranges never overlap in part. */
  around: Span | undefined
}

const ALL_ONES: Groups = Array<number>(8).fill(0xffff)
const textOf = (groups: Groups): string => String.fromCharCode(...groups)
const numberOf = (groups: Groups): number => groups[6]! * 0x10000 + groups[7]!

/** Finds the greatest value among the ranges that hold an address, or 0. */
export class AddressTable<Id> {
  private readonly spans = new Map<Id, Span>()
  private ipv4: Span[] = []
  private ipv6: Span[] = []
  /** The lists are put in order at the first lookup after a change, in one pass if they were nearly in order. */
  private isSorted = true

  get size(): number {
    return this.spans.size
  }

  /** `id` must not be in the table. */
  set(id: Id, { network, bits, isIpv4 }: Range, value: number): void {
    const toPoint = isIpv4 ? numberOf : textOf
    const [first, mask] = [getNetwork(network, bits), getNetwork(ALL_ONES, bits)]
    const last = first.map((group, index) => group | (mask[index]! ^ 0xffff))
    const span = {
      first: toPoint(first),
      last: toPoint(last),
      ownValue: value,
      value,
      isDeleted: false,
      around: undefined,
    }
    this.spans.set(id, span)
    const list = isIpv4 ? this.ipv4 : this.ipv6
    list.push(span)
    this.isSorted = false
  }

  delete(id: Id): void {
    const span = this.spans.get(id)
    if (span === undefined) return
    span.isDeleted = true
    this.spans.delete(id)
    this.isSorted = false
    if (this.ipv4.length + this.ipv6.length > 2 * this.spans.size) this.sort()
  }

  of(address: Address | undefined): number {
    if (address === undefined) return 0
    if (!this.isSorted) this.sort()
    return address.isIpv4
      ? search(this.ipv4, parseIpv4Bits(address.text))
      : search(this.ipv6, textOf(address.groups))
  }

  private sort(): void {
    this.ipv4 = nestSpans(this.ipv4)
    this.ipv6 = nestSpans(this.ipv6)
    this.isSorted = true
  }
}

function nestSpans(unsorted: readonly Span[]): Span[] {
  const spans = unsorted.filter(({ isDeleted }) => !isDeleted)
  spans.sort((a, b) => comparePoints(a.first, b.first) || comparePoints(b.last, a.last))
  spans.forEach((span, index) => {
    span.around = holding(spans[index - 1], span.first)
    span.value = Math.max(span.ownValue, span.around?.value ?? 0)
  })
  return spans
}

function comparePoints(a: Point, b: Point): number {
  return Number(a > b) - Number(a < b)
}

function holding(span: Span | undefined, point: Point): Span | undefined {
  while (span !== undefined && span.last < point) span = span.around
  return span
}

function search(spans: readonly Span[], point: Point): number {
  let [low, high] = [0, spans.length]
  while (low < high) {
    const middle = (low + high) >>> 1
    if (spans[middle]!.first <= point) low = middle + 1
    else high = middle
  }
  return low === 0 ? 0 : (holding(spans[low - 1], point)?.value ?? 0)
}

/** The canonical form, in which one address has no prefix length. */
export function formatRange({ network, bits, isIpv4 }: Range): string {
  const text = (isIpv4 ? formatIpv4 : formatIpv6)(getNetwork(network, bits))
  return bits === ADDRESS_BITS ? text : `${text}/${isIpv4 ? bits - IPV4_PREFIX_BITS : bits}`
}
