// Validates an operator's input before a rule is stored.
import { type Duration, parseDuration, type RateInput, SpillwayError } from '@spillway/core'
import {
  checkOptionNames,
  invalidOption,
  type KnownKey,
  type Override,
  parseAddress,
  formatRange,
  readBoolean,
  readRange,
  readTokens,
  withoutFallbackMark,
} from '@spillway/core/internal'
import {
  hasSameKeyKind,
  type LimitChoice,
  type LimiterRegistry,
  type Target,
  trimKey,
} from '../fleet/limiters.js'
import { resemblesAddresses } from './address-text.js'
import type { RuleInput } from './rule.js'

export interface BlockOptions extends LimitChoice {
  /** The rule's duration. Default: until the rule is lifted. */
  for?: Duration | undefined
  /** Up to 500 characters. */
  note?: string | undefined
}

export interface OverrideOptions extends BlockOptions {
  /** Replaces both the rate and the capacity. */
  rate?: RateInput | undefined
  capacity?: number | string | undefined
  concurrent?: number | string | undefined
}

export interface OverrideAllOptions extends OverrideOptions {
  shadow?: boolean | undefined
}

export interface GrantOptions extends Omit<BlockOptions, 'for'> {
  tokens: number | string
}

const MAX_NOTE = 500
const COMMON = ['limit', 'route', 'note']
const SIZES = ['rate', 'capacity', 'concurrent'] as const

export function createBlockInput(limiters: LimiterRegistry, key: KnownKey, options: BlockOptions): RuleInput {
  checkOptionNames(options, [...COMMON, 'for'], 'block')
  const candidates = limiters.findMatching(options)
  if (candidates.length === 0) limiters.selectOne(options)
  const range = parseRange(key, candidates[0]!.limit.key.ipv6Subnet)
  const fitting = candidates.filter(
    ({ limit }) => !limit.key.isCommon && listEncodings({ limit }, key).length > 0,
  )
  if (range !== undefined) {
    // A header may hold the address, and is stored as a digest.
    const byHeader = fitting.filter(({ limit }) => limit.key.parts[0]!.kind === 'header')
    const keys = byHeader[0] && listEncodings(byHeader[0], key)
    return { kind: 'block', range, keys, ...readCommon(options) }
  }
  if (fitting.length === 0)
    throw createInvalidKeyError(
      key,
      'Give an address, a CIDR range, or a key that a limit counts its clients by.',
    )
  const target = limiters.selectOne(
    options,
    fitting.every(({ limit }) => hasSameKeyKind(limit, fitting[0]!.limit)) ? [fitting[0]!] : fitting,
  )
  const limits = options.limit === undefined ? fitting.map(({ limit }) => limit.name) : undefined
  return {
    kind: 'block',
    ...getTargetName(target),
    limits,
    keys: getStoredKeys(target, key),
    ...readCommon(options),
  }
}

export function createOverrideInput(
  limiters: LimiterRegistry,
  key: KnownKey,
  options: OverrideOptions,
): RuleInput {
  checkOptionNames(options, [...COMMON, 'for', ...SIZES], 'override')
  const target = limiters.selectOne(options)
  const override = readOverride(target, options, SIZES)
  return {
    kind: 'override',
    ...getTargetName(target),
    keys: getStoredKeys(target, key),
    override,
    ...readCommon(options),
  }
}

export function createOverrideAllInput(limiters: LimiterRegistry, options: OverrideAllOptions): RuleInput {
  checkOptionNames(options, [...COMMON, 'for', ...SIZES, 'shadow'], 'overrideAll')
  const target = limiters.selectOne(options)
  return {
    kind: 'overrideAll',
    ...getTargetName(target),
    override: readOverride(target, options, [...SIZES, 'shadow']),
    ...readCommon(options),
  }
}

export function createGrantInput(limiters: LimiterRegistry, key: KnownKey, options: GrantOptions): RuleInput {
  checkOptionNames(options, [...COMMON, 'tokens'], 'grant')
  const quotas = limiters.findMatching(options).filter(({ limit }) => limit.identity.calendar)
  const target = limiters.selectOne(options, quotas.length > 0 ? quotas : undefined)
  const {
    name,
    identity: { calendar },
    rateResolver: { fixed },
  } = target.limit
  if (calendar === undefined)
    throw invalidOption('limit', name, 'Only a calendar limit takes a grant. Use override() for this one.')
  const tokens = readTokens(options.tokens, 'tokens')
  if (tokens === 0) throw invalidOption('tokens', options.tokens, 'Give a number above 0.')
  const end = fixed && calendar.getPeriod(calendar.now(), fixed.unit!, fixed.cycle!).end
  return {
    kind: 'grant',
    ...getTargetName(target),
    keys: getStoredKeys(target, key),
    tokens,
    end,
    ...readCommon(options),
  }
}

/** Whether `block` rejects `text` unless it is given as `[text]`. */
export function isMalformedRange(text: string): boolean {
  try {
    parseRange(text, 128)
    return false
  } catch {
    return true
  }
}

/** A single IPv6 address expands to its `ipv6Subnet` network, which is what the limiter counts. */
function parseRange(key: KnownKey, ipv6Subnet: number): string | undefined {
  const given = typeof key === 'object' ? (key as { address?: unknown } | null)?.address : key
  if (typeof given !== 'string') return undefined
  const text = withoutFallbackMark(given.trim())
  const range =
    parseAddress(text)?.key(ipv6Subnet) ??
    (resemblesAddresses(text)
      ? text
          .split('/')
          .map((part) => part.trim())
          .join('/')
      : undefined)
  try {
    return range && formatRange(readRange(range, 'key'))
  } catch {
    throw createInvalidKeyError(
      key,
      "Give one address, or one CIDR range such as '203.0.113.0/24', in each call. If this text is a key, pass it as [key].",
    )
  }
}

/** A key is often pasted with a space at one end. */
function listEncodings({ limit }: Pick<Target, 'limit'>, key: KnownKey): string[] {
  if (trimKey(key) === '') return []
  return [...new Set([...limit.key.listEncodings(trimKey(key)), ...limit.key.listEncodings(key)])]
}

export function getStoredKeys(target: Target, key: KnownKey): string[] {
  const keys = listEncodings(target, key)
  if (keys.length > 0) return keys
  throw createInvalidKeyError(
    key,
    `Give the address, header value or key that '${target.limit.name}' counts by.`,
  )
}

function createInvalidKeyError(key: unknown, fix: string): SpillwayError {
  return new SpillwayError('SPILLWAY_INVALID_KEY', 'key', key, fix)
}

/** Other services that share a limiter name do not know this service's routes. */
function getTargetName({ limit, route, owner }: Target): Pick<RuleInput, 'limit' | 'route' | 'owner'> {
  return { limit: limit.name, route: owner === '' ? route : undefined, owner }
}

function readOverride(
  { limit }: Target,
  options: OverrideAllOptions,
  names: readonly (keyof Override)[],
): Override {
  const given = names.filter((name) => options[name] !== undefined)
  if (given.length === 0) throw invalidOption('rate', undefined, `Give one of ${names.join(', ')}.`)
  const entries = given.map((name) => {
    const value: unknown = options[name]
    if (typeof value === 'function' || value === null)
      throw invalidOption(name, value, 'An override cannot be a function or null.')
    if (name === 'shadow') return [name, readBoolean(value, name)]
    return [name, name === 'concurrent' && value === Infinity ? 'unlimited' : trimKey(value)]
  })
  const override = Object.fromEntries(entries) as Override
  limit.withOverride(override)
  return override
}

function readCommon(options: BlockOptions): Pick<RuleInput, 'forMs' | 'note'> {
  const note: unknown = trimKey(options.note)
  if (note !== undefined && (typeof note !== 'string' || note.length > MAX_NOTE))
    throw invalidOption('note', note, `Give text of up to ${MAX_NOTE} characters.`)
  const forMs = options.for === undefined ? undefined : parseDuration(options.for, 'for')
  if (forMs === 0)
    throw invalidOption(
      'for',
      options.for,
      'Give a time, or leave it out for a rule that lasts until it is lifted.',
    )
  return { forMs, note: note || undefined }
}
