import { type Duration, parseDuration } from '../options/duration.js'
import { invalidOption } from '../options/errors.js'
import { orDefault } from '../options/option-checks.js'
import type { RequestFinisher } from './request-context.js'

/** The longest delay of a timer. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1

export function readReleaseTimeout(value: Duration | undefined): number {
  const timeoutMs = parseDuration(orDefault(value, '30s'), 'releaseTimeout')
  if (timeoutMs > MAX_TIMEOUT_MS) throw invalidOption('releaseTimeout', value, 'Give at most 24 days.')
  return timeoutMs
}

/** Frees a request's slots when its work is over. */
export function withRelease<Request>(
  finish: RequestFinisher<Request>,
  timeoutMs: number,
): RequestFinisher<Request> {
  return (requestContext, stepResult, decision) => {
    const { host, request, response, storeResult } = requestContext
    if (storeResult.slotHandle !== undefined) {
      storeResult.slotHandle.setOwner(decision, true)
      host.adapter.onHandlerComplete(request, response, async () => decision.release(), timeoutMs)
    }
    return finish(requestContext, stepResult, decision)
  }
}
