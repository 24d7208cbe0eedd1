export const INSUFFICIENT_PRIVILEGE = '42501'
export const SERIALIZATION_FAILURE = '40001'
const UNDEFINED_SCHEMA = '3F000'
const UNDEFINED_FUNCTION = '42883'
const UNDEFINED_TABLE = '42P01'

export function getSqlState(error: unknown): unknown {
  return (error as { code?: unknown } | undefined)?.code
}

export function isFunctionMissing(error: unknown): boolean {
  return getSqlState(error) === UNDEFINED_FUNCTION || getSqlState(error) === UNDEFINED_SCHEMA
}

export function isAnythingMissing(error: unknown): boolean {
  return isFunctionMissing(error) || getSqlState(error) === UNDEFINED_TABLE
}
