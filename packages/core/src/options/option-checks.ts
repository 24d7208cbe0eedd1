import { closest, distance } from 'fastest-levenshtein'
import { explainTokens, toTokens } from './bytes.js'
import { invalidOption, SpillwayError } from './errors.js'
import { PEER_OPTIONS } from './peer-options.js'
import { explainSeparators, toNumber } from './quantity.js'
import { MAX_TOKENS } from './rate.js'

/** Throws unless `options` is an object that has only `known` names. `owner` says whose they are. */
export function checkOptionNames(options: unknown, known: readonly string[], owner: string): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalidOption(owner, options, `Give an object. The options are ${known.join(', ')}.`)
  }
  for (const name of Object.keys(options)) {
    if (known.includes(name)) continue
    const fix = `It is not an option of ${owner}. ${suggestOptionName(name, known)}`
    throw new SpillwayError('SPILLWAY_UNKNOWN_OPTION', name, (options as Record<string, unknown>)[name], fix)
  }
}

function suggestOptionName(name: string, known: readonly string[]): string {
  const nearest = closest(name, known)
  const translation = known.includes('rate') ? PEER_OPTIONS.get(name) : undefined
  if (translation !== undefined) return translation
  return distance(name, nearest) <= 2 ? `Did you mean ${nearest}?` : `The options are ${known.join(', ')}.`
}

export function readNumber(value: unknown, option: string, min: number, max: number): number {
  const number = toNumber(value)
  if (number >= min && number <= max) return number
  throw invalidOption(option, value, explainSeparators(value) ?? `Give a number from ${min} to ${max}.`)
}

export function readInteger(value: unknown, option: string, min: number, max: number): number {
  const number = toNumber(value)
  if (Number.isInteger(number) && number >= min && number <= max) return number
  throw invalidOption(option, value, explainSeparators(value) ?? `Give a whole number from ${min} to ${max}.`)
}

export function readTokens(value: unknown, option: string): number {
  const tokens = toTokens(value)
  if (tokens >= 0 && tokens <= MAX_TOKENS) return tokens
  throw invalidOption(option, value, explainTokens(value) ?? `Give a number from 0 to ${MAX_TOKENS}.`)
}

/** A cost has no upper bound: one that is too large is refused, not an error. */
export function readCost(value: unknown, option: string): number {
  const cost = toNumber(value)
  if (cost >= 0 && cost < Infinity) return cost
  throw invalidOption(option, value, explainSeparators(value) ?? 'Give a finite number, 0 or more.')
}

/** One of `choices`, in any case and with stray spaces. */
export function matchChoice<Choice extends string>(
  value: unknown,
  choices: readonly Choice[],
): Choice | undefined {
  const text = typeof value === 'string' ? value.trim().toLowerCase() : undefined
  return choices.find((choice) => choice.toLowerCase() === text)
}

export function readChoice<Choice extends string>(
  value: unknown,
  option: string,
  choices: readonly Choice[],
): Choice {
  const choice = matchChoice(value, choices)
  if (choice !== undefined) return choice
  throw invalidOption(option, value, `Give one of '${choices.join("', '")}'.`)
}

export function matchBoolean(value: unknown): boolean | undefined {
  if (typeof value === 'boolean') return value
  const text = matchChoice(value, ['true', 'false'])
  return text === undefined ? undefined : text === 'true'
}

export function readBoolean(value: unknown, option: string): boolean {
  const boolean = matchBoolean(value)
  if (boolean === undefined) throw invalidOption(option, value, 'Give true or false.')
  return boolean
}

export function checkFunction(value: unknown, option: string): void {
  if (typeof value !== 'function') throw invalidOption(option, value, 'Give a function.')
}

/** An array, or comma-separated text as an environment variable holds it. */
export function toList(value: unknown): readonly unknown[] {
  if (Array.isArray(value)) return value
  return typeof value === 'string' ? value.split(',') : [value]
}

/** Returns the name in lower case, as in Node's `headers` object. */
export function readHeaderName(value: unknown, option: string): string {
  const name = typeof value === 'string' ? value.trim().toLowerCase() : ''
  if (/^[\w!#$%&'*+.^`|~-]+$/.test(name)) return name
  throw invalidOption(option, value, "Give a header's name, such as 'x-api-key'.")
}

/** The default applies to `undefined` alone: `null` is a mistake, and has to reach the check. */
export function orDefault<Value, Default>(value: Value | undefined, fallback: Default): Value | Default {
  if (value === undefined) return fallback
  return value
}
