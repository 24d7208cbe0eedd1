// Cache keys for the caller and the resource. Every header is part of the identity unless it is known not to be.
import { toHashedKey } from '../../keys/key-text.js'
import type { HeaderList, RequestDetails } from '../adapter.js'
import type { RequestContext } from '../request-context.js'
import { extractIdentity } from './identity-headers.js'
import type { HeaderMap } from './recording.js'

/** V8 does not hash the contents of very long strings, and a key should not be larger than its entry. */
const MAX_KEY_LENGTH = 2048
const SITE_HEADERS = ['host', ':authority', 'x-forwarded-proto', 'x-forwarded-host']

export function toHeaderList(headers: HeaderMap): HeaderList {
  return Object.entries(headers).flatMap(([name, value]) => [name, String(value)])
}

/** The values that `list` has for `names`, as a text that only equal values give. */
export function getHeaderValues(list: HeaderList, names: readonly string[]): string {
  let values = ''
  for (const name of names) {
    for (let at = 0; at < list.length; at += 2) {
      if (list[at]!.length === name.length && list[at]!.toLowerCase() === name)
        values += `${list[at + 1]!.length} ${list[at + 1]!}`
    }
    values += ';'
  }
  return values
}

/** The scheme, host and URL, including every header by which an app may select a virtual host. */
export function getResourceKey(url: string, { headers, isEncrypted }: RequestDetails): string {
  let site = isEncrypted ? 'https' : 'http'
  for (const name of SITE_HEADERS)
    if (headers[name] !== undefined) site += `\n${name}:${String(headers[name])}`
  if (headers.forwarded !== undefined)
    site += `\nforwarded:${String(String(headers.forwarded).match(/(?:host|proto)=[^;,]*/gi))}`
  return `${site}\n\n${url}`
}

/** Equal for two requests only if they have the same address, certificate and keys. */
export function getClientKey<Request>(
  { host, request, storeResult }: RequestContext<Request>,
  details: RequestDetails,
): string {
  let client = `${host.addressOf(request)?.text ?? ''}\n${details.certificate() ?? ''}`
  // A key may hold any character, so its length comes first.
  for (const { keyspace, key } of storeResult.bucketRequests) client += `\n${keyspace} ${key.length} ${key}`
  return client
}

/** Returns the identifying headers, each with the identifying part of its value. */
export function getIdentifyingHeaders(
  list: HeaderList,
  ignoreHeaders: readonly string[],
): [name: string, value: string][] {
  const headers: [string, string][] = []
  for (let at = 0; at < list.length; at += 2) {
    const value = extractIdentity(list[at]!, list[at + 1]!, ignoreHeaders)
    if (value !== undefined) headers.push([list[at]!, value])
  }
  return headers
}

export function createEntryKey(kind: 'own' | 'shared' | 'changed', resource: string, rest = ''): string {
  const key = `${kind}\n${resource}\n${rest}`
  return key.length > MAX_KEY_LENGTH ? toHashedKey(key) : key
}
