// A limiter that is made inside a handler is new for each request, and so limits nothing.
import type { LimitDecision } from '../limiter/decision.js'
import { emitWarning } from '../limiter/reporter.js'
import type { RequestFinisher } from './request-context.js'

const MAX_CALL_SITES = 100
const MAX_KEYS = 100

/** For each call site that has created a limiter during a request, the first key of each such limiter. */
const firstKeys = new Map<string, Set<string> | 'warned'>()

/** Notes a limiter that makes its first decision in the same turn as it was made. After that, it calls `unwrap`. */
export function withPerRequestWarning<Request>(
  finish: RequestFinisher<Request>,
  unwrap: () => void,
): RequestFinisher<Request> {
  const origin = new Error()
  queueMicrotask(unwrap)
  return (requestContext, stepResult, decision) => {
    unwrap()
    if (decision.limits.length > 0) recordFirstKey(String(origin.stack?.split('\n', 5)), decision.limits[0]!)
    return finish(requestContext, stepResult, decision)
  }
}

/** One limiter that is made on demand and kept is no mistake, so it takes a second from the same code for the same client. */
function recordFirstKey(callSite: string, limit: LimitDecision): void {
  const keys = firstKeys.get(callSite) ?? new Set()
  if (keys === 'warned' || firstKeys.size === MAX_CALL_SITES) return
  const key = `${limit.name} ${limit.key}`
  if (!keys.has(key))
    return void firstKeys.set(callSite, (keys.size < MAX_KEYS ? keys : new Set<string>()).add(key))
  firstKeys.set(callSite, 'warned')
  emitWarning(
    'SPILLWAY_LIMITER_PER_REQUEST',
    'A limiter is made anew for each request, so it limits nothing. Call rateLimit() once, outside the handler.',
  )
}
