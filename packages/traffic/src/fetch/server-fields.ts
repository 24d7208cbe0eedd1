// Parses a server's rate limit headers. A malformed field counts as absent.
import { type Parameters, parseDictionary, parseList } from 'structured-headers'

/** One of the server's limits. */
export interface Quota {
  readonly available: number
  /** When no tokens are available, the time until one is. */
  readonly waitMs: number | undefined
  /** The time that the server takes to gain a token, where the fields show it. */
  readonly spacingMs: number | undefined
}

/** A reset this large is an epoch timestamp, not a duration: in seconds, then in milliseconds. */
const EPOCH_SECONDS = 1e9
const EPOCH_MS = 1e12
/** `Date` is cut to whole seconds, so a smaller difference says nothing about the clocks. */
const SKEW_MS = 2000
/** All three forms of an HTTP date. `Date.parse` alone finds a date in nearly any text. */
const HTTP_DATE =
  /^[a-z]{3,9},? (\d\d?[ -][a-z]{3}[ -](\d\d){1,2} \d\d:\d\d:\d\d GMT|[a-z]{3} {1,2}\d\d? \d\d:\d\d:\d\d \d{4})$/i

const UNIT_MS: Readonly<Record<string, number>> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 }
const DURATION_PART = /(\d+(?:\.\d+)?)(ms|[dhms])/gy

/** The tightest limit: the fewest tokens, then the longest wait. */
export function readQuota(headers: Headers): Quota | undefined {
  // A cached response reports a stale quota, possibly another client's.
  if ((parseNumber(headers.get('age')) ?? 0) > 0) return undefined
  // Reversed, so that the first of two with one name counts.
  const policies: Policies = new Map(tryParse(parseList, headers.get('ratelimit-policy'))?.reverse())
  const quotas = [
    ...parseNamedItems(headers, policies),
    parseDictionaryField(headers, policies),
    parseSeparateFields(headers, 'ratelimit', policies),
    parseSeparateFields(headers, 'x-ratelimit', policies),
    readResourceQuota(headers, 'requests'),
    readResourceQuota(headers, 'tokens'),
  ].filter((quota) => quota !== undefined)
  return quotas.sort((a, b) => a.available - b.available || (b.waitMs ?? 0) - (a.waitMs ?? 0))[0]
}

/** Returns the delay in milliseconds. */
export function readRetryAfter(headers: Headers): number | undefined {
  const text = headers.get('retry-after')
  const seconds = parseNumber(text)
  if (seconds !== undefined) return toMs(seconds)
  const date = parseDate(text)
  return date === undefined ? undefined : getMsUntil(date, headers)
}

/** Policies by name or, before draft 8, by quota. */
type Policies = ReadonlyMap<unknown, Parameters>

/** Drafts 8 and 12. */
function parseNamedItems(headers: Headers, policies: Policies): (Quota | undefined)[] {
  return (tryParse(parseList, headers.get('ratelimit')) ?? []).map(([name, fields]) => {
    const available = toAmount(fields.get('a') ?? fields.get('r'))
    if (available === undefined) return undefined
    const policy = policies.get(name)
    const waitMs = toMs(fields.get('w') ?? fields.get('t'))
    const spacingMs =
      getMsPerToken(toMs(policy?.get('w')), toAmount(policy?.get('q'))) ?? getMsPerToken(waitMs, available)
    return { available, waitMs, spacingMs }
  })
}

/** Draft 7. */
function parseDictionaryField(headers: Headers, policies: Policies): Quota | undefined {
  const fields = tryParse(parseDictionary, headers.get('ratelimit'))
  const field = (name: string): number | undefined => toAmount(fields?.get(name)?.[0])
  return createUnnamedQuota(field('limit'), field('remaining'), toMs(field('reset')), policies)
}

/** Draft 6, and the legacy fields. */
function parseSeparateFields(headers: Headers, prefix: string, policies: Policies): Quota | undefined {
  const field = (name: string): number | undefined => parseNumber(headers.get(`${prefix}-${name}`))
  const reset = field('reset')
  const isSpan = reset === undefined || reset < EPOCH_SECONDS
  const resetMs = isSpan ? toMs(reset) : getMsUntil(reset < EPOCH_MS ? reset * 1000 : reset, headers)
  return createUnnamedQuota(field('limit'), field('remaining'), resetMs, policies)
}

/** The fields of OpenAI's API and its imitators, such as `x-ratelimit-remaining-requests`. */
function readResourceQuota(headers: Headers, resource: 'requests' | 'tokens'): Quota | undefined {
  const getField = (name: string): string | null => headers.get(`x-ratelimit-${name}-${resource}`)
  const available = parseNumber(getField('remaining'))
  // A request costs an unknown number of tokens, so only their exhaustion limits requests.
  if (resource === 'tokens' && available !== 0) return undefined
  return createUnnamedQuota(
    parseNumber(getField('limit')),
    available,
    parseResetMs(getField('reset')),
    new Map(),
  )
}

/** Parses a number of seconds, or a duration such as `20ms`, `1.5s` or `6m0s`. */
function parseResetMs(text: string | null): number | undefined {
  if (!text) return undefined
  let totalMs = 0
  let parsedLength = 0
  for (const [part, count, unit] of text.matchAll(DURATION_PART)) {
    totalMs += Number(count) * UNIT_MS[unit!]!
    parsedLength += part.length
  }
  return parsedLength === text.length ? toAmount(totalMs) : toMs(parseNumber(text))
}

function createUnnamedQuota(
  limit: number | undefined,
  available: number | undefined,
  resetMs: number | undefined,
  policies: Policies,
): Quota | undefined {
  if (available === undefined) return undefined
  const policy = policies.get(limit)
  // While tokens are left, the reset is the time to regain those that were spent.
  const spent = available > 0 && limit !== undefined ? limit - available : undefined
  const spacingMs = getMsPerToken(toMs(policy?.get('w')), limit) ?? getMsPerToken(resetMs, spent)
  return { available, waitMs: resetMs, spacingMs }
}

/** Uses the server's clock if the local clock differs from it by more than `SKEW_MS`. */
function getMsUntil(time: number, headers: Headers): number {
  const now = Date.now()
  const serverNow = parseDate(headers.get('date')) ?? now
  return Math.max(0, time - (Math.abs(serverNow - now) > SKEW_MS ? serverNow : now))
}

function tryParse<Value>(parse: (text: string) => Value, text: string | null): Value | undefined {
  try {
    return text === null ? undefined : parse(text)
  } catch {
    return undefined
  }
}

function parseDate(text: string | null): number | undefined {
  if (text === null || !HTTP_DATE.test(text)) return undefined
  return toAmount(Date.parse(/GMT$/i.test(text) ? text : `${text} GMT`))
}

function parseNumber(text: string | null): number | undefined {
  return text !== null && /^\d+(\.\d+)?$/.test(text) ? toAmount(Number(text)) : undefined
}

function toAmount(value: unknown): number | undefined {
  return typeof value === 'number' && value >= 0 && value < Infinity ? value : undefined
}

function toMs(value: unknown): number | undefined {
  const seconds = toAmount(value)
  return seconds === undefined ? undefined : toAmount(seconds * 1000)
}

function getMsPerToken(ms: number | undefined, tokens: number | undefined): number | undefined {
  return ms !== undefined && tokens !== undefined && tokens > 0 ? toAmount(ms / tokens) : undefined
}
