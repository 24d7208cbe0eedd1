import { LRUCache } from 'lru-cache'
import { toHashedKey } from '../../keys/key-text.js'

interface Seen {
  readonly digest: string
  readonly changesInARow: number
}

const MAX_CLIENTS = 100
const MAX_HEADERS = 64
const MAX_NAME_LENGTH = 100
const CHANGES_TO_REPORT = 4
/** Credential headers, which the warning must never suggest for `ignoreHeaders`. */
const CREDENTIAL = /auth|cookie|token|key|user|session|forwarded|ip$/i

/** Detects a header whose value differs in each of a client's cache misses. Stores only digests of values. */
export class ChangingHeaders {
  private readonly clients = new LRUCache<string, Map<string, Seen>>({ max: MAX_CLIENTS })

  recordMiss(
    client: string,
    headers: readonly (readonly [name: string, value: string])[],
  ): string | undefined {
    const key = toHashedKey(client)
    const before = this.clients.get(key)
    const seen = new Map<string, Seen>()
    for (const [asSent, value] of headers.slice(0, MAX_HEADERS)) {
      const name = asSent.toLowerCase()
      if (name.length > MAX_NAME_LENGTH || CREDENTIAL.test(name)) continue
      const digest = toHashedKey(value)
      const last = before?.get(name)
      const changesInARow = last === undefined || last.digest === digest ? 0 : last.changesInARow + 1
      if (changesInARow >= CHANGES_TO_REPORT) return name
      seen.set(name, { digest, changesInARow })
    }
    this.clients.set(key, seen)
    return undefined
  }
}
