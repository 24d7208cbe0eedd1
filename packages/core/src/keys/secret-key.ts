import { toHashedKey } from './key-text.js'

const MAX_SECRETS = 1000
const MAX_LENGTH = 1024
const LIFETIME_MS = 1000

/** Hashing would be a third of what a request costs, so recent digests are kept. A secret stays for a second at most. */
const recent = new Map<string, string>()

export function toSecretKey(secret: string): string {
  const known = recent.get(secret)
  if (known !== undefined) return known
  const key = toHashedKey(secret)
  if (recent.size === MAX_SECRETS || secret.length > MAX_LENGTH) return key
  if (recent.size === 0) setTimeout(clearCache, LIFETIME_MS).unref()
  recent.set(secret, key)
  return key
}

function clearCache(): void {
  recent.clear()
}
