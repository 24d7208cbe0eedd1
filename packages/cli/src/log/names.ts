import { createHash } from 'node:crypto'
import { createLimiter, SpillwayError } from '@spillway/core'
import { copyString } from '@spillway/core/internal'

/** V8 hashes a longer string by its length alone, so a map of many such is searched one by one. */
const MAX_KEY_LENGTH = 16_383

function toKey(text: string): string {
  return text.length > MAX_KEY_LENGTH ? createHash('sha256').update(text).digest('base64') : text
}

/** Numbers each distinct name, so that a log holds its text once. Like the log, it is bounded only by the input. */
export class NameTable {
  readonly list: string[] = []
  private readonly ids = new Map<string, number>()

  /** Spellings for which `canonical` gives the same name share a number. */
  constructor(private readonly canonical: (spelling: string) => string = (spelling) => spelling) {}

  getId(spelling: string): number {
    return this.ids.get(toKey(spelling)) ?? this.addName(spelling)
  }

  private addName(substring: string): number {
    const spelling = copyString(substring)
    const name = this.canonical(spelling)
    const id = this.ids.get(toKey(name)) ?? this.list.push(name) - 1
    this.ids.set(toKey(name), id).set(toKey(spelling), id)
    return id
  }
}

/** Names an address as `key: 'ip'` does. Anything else, such as a host name or a user's id, is its own name. */
export function createClientNames(ipv6Subnet: number | string | undefined): NameTable {
  const byAddress = createLimiter({ key: 'ip', ipv6Subnet })
  return new NameTable((spelling) => {
    // Only IPv6 and an address with a port have other spellings.
    if (!spelling.includes(':')) return spelling
    try {
      return byAddress.peek(spelling).limits[0]!.key
    } catch (error) {
      if (error instanceof SpillwayError) return spelling
      throw error
    }
  })
}
