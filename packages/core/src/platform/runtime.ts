import { SpillwayError } from '../options/errors.js'

/** The newest built-ins that Spillway calls. Bun and Deno have their own version numbers, so no version is compared. */
const REQUIRED_METHODS: readonly (readonly [ownerName: string, owner: object, method: string])[] = [
  ['Map.prototype', Map.prototype, 'getOrInsert'],
  ['Map.prototype', Map.prototype, 'getOrInsertComputed'],
  ['WeakMap.prototype', WeakMap.prototype, 'getOrInsert'],
  ['WeakMap.prototype', WeakMap.prototype, 'getOrInsertComputed'],
  ['Promise', Promise, 'try'],
  ['Promise', Promise, 'withResolvers'],
]

/** Throws at set-up if the runtime lacks a built-in, which would otherwise fail the first request that uses it. */
export function checkRuntime(): void {
  for (const [ownerName, owner, method] of REQUIRED_METHODS) {
    if (method in owner) continue
    throw new SpillwayError(
      'SPILLWAY_UNSUPPORTED_RUNTIME',
      `${ownerName}.${method}`,
      undefined,
      'This runtime does not have it. Use Node 26 or newer, or a current Bun or Deno.',
    )
  }
}
