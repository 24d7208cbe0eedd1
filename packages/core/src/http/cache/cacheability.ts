// What HTTP's caching rules (RFC 9111), and ours, allow for a response.
import { memoize } from '../../options/memoize.js'
import type { HeaderMap, Recording } from './recording.js'

export interface Cacheability {
  readonly isPublic: boolean
  /** How long it may be served before it has to be revalidated, which a replay cannot do. */
  readonly lifetimeMs: number
  /** The request headers that it depends on, in lower case. */
  readonly vary: readonly string[]
}

interface Control {
  readonly mayStore: boolean
  readonly isPublic: boolean
  readonly mustBeFresh: boolean
  readonly freshSeconds: number | undefined
}

// Memoized: an app repeats a few header values, and parsing them would cost more than the rest of a recording.
const readVary = memoize((text) => [...new Set(text.toLowerCase().match(/[^\s,]+/g))])
const readControl = memoize((text): Control => {
  const directives = readDirectives(text.toLowerCase())
  const freshSeconds = directives.get('s-maxage') ?? directives.get('max-age')
  return {
    mayStore: !directives.has('no-store') && !directives.has('no-cache'),
    // Express's `sendFile` says `public, max-age=0` of every file, private ones too.
    isPublic: directives.has('public') && !directives.has('private') && freshSeconds !== 0,
    mustBeFresh: ['must-revalidate', 'proxy-revalidate', 's-maxage'].some((name) => directives.has(name)),
    freshSeconds,
  }
})

/**
 * Returns undefined if the response must not be stored. Middleware may change headers on either side of the
 * recording, so both the recorded and the sent ones count, and the stricter wins.
 */
export function getCacheability({ headers: recorded, sentHeader }: Recording): Cacheability | undefined {
  if (recorded['set-cookie'] !== undefined || sentHeader('set-cookie') !== undefined) return undefined
  const vary = readVary(joinHeaderValues(recorded.vary, sentHeader('vary')))
  const control = readControl(joinHeaderValues(recorded['cache-control'], sentHeader('cache-control')))
  if (!control.mayStore || vary.includes('*')) return undefined
  return {
    isPublic: control.isPublic,
    lifetimeMs: control.mustBeFresh ? getFreshnessMs(control.freshSeconds, recorded) : Infinity,
    // An encoded body depends on Accept-Encoding, whether or not the app says so.
    vary: recorded['content-encoding'] === undefined ? vary : [...vary, 'accept-encoding'],
  }
}

function joinHeaderValues(inner: HeaderMap[string] = '', outer: HeaderMap[string] = inner): string {
  return inner === outer ? String(inner) : `${String(inner)},${String(outer)}`
}

/** Maps each directive to its seconds: the least if it is repeated, and 0 if they are missing or malformed. */
function readDirectives(control: string): Map<string, number> {
  const directives = new Map<string, number>()
  for (const [, name = '', value = ''] of control.matchAll(/([\w-]+)(?:\s*=\s*("[^"]*"|[^,]*))?/g)) {
    const seconds = Number(/^"?(\d+)"?\s*$/.exec(value)?.[1] ?? 0)
    directives.set(name, Math.min(seconds, directives.get(name) ?? Infinity))
  }
  return directives
}

function getFreshnessMs(seconds: number | undefined, headers: HeaderMap): number {
  const lifetimeMs = seconds === undefined ? Date.parse(String(headers.expires)) - Date.now() : seconds * 1000
  return (lifetimeMs || 0) - getAge(headers) * 1000
}

/** Returns the stored headers updated by a 304, or undefined if the 304 validates a different body. */
export function getRevalidatedHeaders(
  stored: HeaderMap,
  notModified: HeaderMap,
  asked: HeaderMap,
): HeaderMap | undefined {
  const etag = notModified.etag ?? asked['if-none-match']
  const name = etag === undefined ? 'last-modified' : 'etag'
  const validator = etag ?? notModified['last-modified'] ?? asked['if-modified-since']
  if (validator === undefined || String(validator) !== String(stored[name])) return undefined
  const updates = Object.entries(notModified).filter(([each]) => !each.startsWith('content-'))
  return { ...stored, age: undefined, ...Object.fromEntries(updates) }
}

/** The seconds that the response had already spent in other caches. */
export function getAge(headers: HeaderMap): number {
  return Math.max(0, Math.floor(Number(headers.age) || 0))
}
