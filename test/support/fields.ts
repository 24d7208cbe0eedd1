import { parseList } from 'structured-headers'

/** Parses a structured-field list into `[{ name, ...parameters }]`. Throws if it is malformed. */
export function parseItems(field = '') {
  return parseList(field).map(([name, parameters]) => ({ name, ...Object.fromEntries(parameters) }))
}

/** The items of a response's `RateLimit` field. */
export const quotas = (response) => parseItems(response.headers.ratelimit)

/** The items of a response's `RateLimit-Policy` field. */
export const policies = (response) => parseItems(response.headers['ratelimit-policy'])

/** Every header of a response that speaks of a limit, in whatever format. */
export const limitHeaders = (response) =>
  Object.fromEntries(Object.entries(response.headers).filter(([name]) => /ratelimit|retry-after/.test(name)))
