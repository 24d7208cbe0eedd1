// Reads the addresses in a forwarding header. Always from the right: a client wrote the left, and may have left a quote open.
import { type Address, parseAddress } from '../keys/address.js'

export const FORWARDED_FOR = 'x-forwarded-for'
/** Bounds the work that one header can cause. */
export const MAX_HOPS = 32

export interface ChainFormat {
  /** The index of the comma before the entry that stops at `end`, or -1. */
  readonly commaBefore: (chain: string, end: number) => number
  readonly addressIn: (entry: string) => Address | undefined
}

const ADDRESS_LIST: ChainFormat = {
  commaBefore: (chain, end) => chain.lastIndexOf(',', end - 1),
  addressIn: (entry) => parseAddress(entry.trim()),
}

/** RFC 7239. */
const FORWARDED: ChainFormat = {
  commaBefore: (chain, end) => findLastUnquoted(',', chain, end),
  addressIn(entry) {
    for (let end = entry.length; end > 0;) {
      const semicolon = findLastUnquoted(';', entry, end)
      const node = /^for="?([^"]*)"?$/i.exec(entry.slice(semicolon + 1, end).trim())?.[1]
      // A port may be hidden behind a name that starts with an underscore.
      if (node !== undefined) return parseAddress(node.replace(/:_[\w.-]+$/, ''))
      end = semicolon
    }
    return undefined
  },
}

/** It ends in a port, with no brackets around IPv6. */
const VIEWER_ADDRESS: ChainFormat = {
  commaBefore: ADDRESS_LIST.commaBefore,
  addressIn: (entry) => parseAddress(entry.trim().replace(/:\d{1,5}$/, '')) ?? parseAddress(entry),
}

export function getChainFormat(header: string): ChainFormat {
  if (header === 'forwarded') return FORWARDED
  return header === 'cloudfront-viewer-address' ? VIEWER_ADDRESS : ADDRESS_LIST
}

/** The nearest hop comes first. */
export function parseHops(chain: string, format: ChainFormat): (Address | undefined)[] {
  const hops: (Address | undefined)[] = []
  for (let end = chain.length; end > 0 && hops.length < MAX_HOPS;) {
    const comma = format.commaBefore(chain, end)
    hops.push(format.addressIn(chain.slice(comma + 1, end)))
    end = comma
  }
  return hops
}

function findLastUnquoted(separator: string, text: string, end: number): number {
  let isQuoted = false
  for (let index = end - 1; index >= 0; index--) {
    // Within quotes, only an escaped quote follows a backslash: the opening one follows '='.
    if (text[index] === '"') isQuoted = !isQuoted || text[index - 1] === '\\'
    else if (text[index] === separator && !isQuoted) return index
  }
  return -1
}
