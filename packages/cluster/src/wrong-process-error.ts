import { SpillwayError } from '@spillway/core'

/** For a call that was made in the wrong process, or twice. */
export function createWrongProcessError(call: string, fix: string): SpillwayError {
  return new SpillwayError('SPILLWAY_STORE_UNAVAILABLE', 'store', call, fix)
}
