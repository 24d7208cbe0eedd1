import { finished } from 'node:stream'
import type { Decision } from '@spillway/core'
import { holdsSlots } from '@spillway/core/internal'

/** One entry per held slot, which the limiter bounds. */
const pendingBodies = new FinalizationRegistry<Decision>((decision) => void decision.release())

/**
 * Releases the slots of `decision` once the body of `response` has been read, cancelled or collected, or has failed.
 * The stream is neither locked nor wrapped, so the caller gets the original Response.
 */
export function releaseAfterBody(response: Response, decision: Decision): void {
  if (!holdsSlots(decision)) return
  const { body, headers } = response
  const release = (): void => {
    pendingBodies.unregister(decision)
    void decision.release()
  }
  if (!body || headers.get('content-length') === '0') return release()
  try {
    pendingBodies.register(body, decision, decision)
    finished(body, release)
  } catch {
    // A custom `fetch` returned a body that is neither a web stream nor a Node stream.
    release()
  }
}
