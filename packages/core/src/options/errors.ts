import { inspect } from 'node:util'

/** Stable across releases. Each has a page in `docs/errors/`. */
export type ErrorCode =
  | 'SPILLWAY_INVALID_OPTION'
  | 'SPILLWAY_UNKNOWN_OPTION'
  | 'SPILLWAY_CONFLICTING_OPTIONS'
  | 'SPILLWAY_INVALID_RATE'
  | 'SPILLWAY_INVALID_DURATION'
  | 'SPILLWAY_INVALID_KEY'
  | 'SPILLWAY_NO_ADDRESS'
  | 'SPILLWAY_NO_ROUTE'
  | 'SPILLWAY_UNKNOWN_LIMIT'
  | 'SPILLWAY_STORE_UNAVAILABLE'
  | 'SPILLWAY_UNSUPPORTED_RUNTIME'

/** Names the option at fault, the value that it had, and the fix. */
export class SpillwayError extends Error {
  override readonly name = 'SpillwayError'
  readonly code: ErrorCode
  readonly option: string
  readonly value: unknown

  constructor(code: ErrorCode, option: string, value: unknown, fix: string) {
    super(`Spillway cannot use ${option}: ${formatValue(value)}. ${fix}`)
    this.code = code
    this.option = option
    this.value = value
  }
}

export function invalidOption(option: string, value: unknown, fix: string): SpillwayError {
  return new SpillwayError('SPILLWAY_INVALID_OPTION', option, value, fix)
}

export function conflictingOption(option: string, value: unknown, fix: string): SpillwayError {
  return new SpillwayError('SPILLWAY_CONFLICTING_OPTIONS', option, value, fix)
}

/** Frameworks read a falsy error as success, so whatever was thrown has to become an object. */
export function toError(thrown: unknown): Error {
  if (typeof thrown === 'object' && thrown !== null) return thrown as Error
  return new Error(`A function given to Spillway threw ${formatValue(thrown)}.`, { cause: thrown })
}

/** Omits an object's contents, which may be a user or a client, because messages reach logs and error pages. */
function formatValue(value: unknown): string {
  const depth = Array.isArray(value) ? 0 : -1
  return inspect(value, { depth, maxStringLength: 60, maxArrayLength: 8, breakLength: Infinity })
}
