import { toError } from '../options/errors.js'

/** Calls an app's handler at once. However it fails, the result is a rejection that a framework takes for an error. */
export async function runHandler(handler: () => unknown): Promise<unknown> {
  try {
    return await handler()
  } catch (error) {
    throw toError(error)
  }
}
