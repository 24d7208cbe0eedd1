import type { Decision } from '../limiter/decision.js'
import { isBanned, type LimitStoreResult, listViolatedRequests } from '../limiter/limit.js'
import type { RefusalResponse } from './adapter.js'

const PROBLEM_TYPES = 'https://iana.org/assignments/http-problem-types#'
const QUOTA_EXCEEDED = { type: `${PROBLEM_TYPES}quota-exceeded`, title: 'Too many requests' }
const REDUCED_CAPACITY = { type: `${PROBLEM_TYPES}temporary-reduced-capacity`, title: 'Service at capacity' }

const ABNORMAL_USAGE = { type: `${PROBLEM_TYPES}abnormal-usage-detected`, title: 'Temporarily banned' }

const HEADERS = [['cache-control', 'no-store']] as const

const DETAILS = {
  wait: 'Try again after the number of seconds in the Retry-After header.',
  never: 'This request can never fit within the limit, so waiting will not help.',
  banned: 'Too many requests were refused. Try again after the number of seconds in the Retry-After header.',
  blocked: 'This client is blocked.',
  outage: 'The service cannot check its limits at the moment.',
  closing: 'The server is shutting down.',
}

function createProblemResponse(
  status: number,
  detail: keyof typeof DETAILS,
  violated: readonly string[],
): RefusalResponse {
  const kind =
    detail === 'banned' || detail === 'blocked'
      ? ABNORMAL_USAGE
      : status >= 500
        ? REDUCED_CAPACITY
        : QUOTA_EXCEEDED
  const body = JSON.stringify({ ...kind, status, detail: DETAILS[detail], 'violated-policies': violated })
  return {
    kind: 'answer',
    status,
    headers: HEADERS,
    type: 'application/problem+json',
    body,
    bytes: Buffer.from(body),
  }
}

const OUTAGE_REFUSAL = createProblemResponse(503, 'outage', [])

/** Refusals come in floods and hold nothing from the request, so a limit's usual one is built once. */
const usualRefusals = new WeakMap<object, RefusalResponse>()

export function createRefusal<Request>(
  storeResult: LimitStoreResult<Request>,
  { retryAfterMs }: Decision,
): RefusalResponse {
  if (storeResult.decidedBy === 'deny') return OUTAGE_REFUSAL
  if (isBanned(storeResult)) {
    const banning = storeResult.bucketRequests.filter((_, index) => storeResult.results[index]!.banned)
    return createProblemResponse(
      429,
      banning[0]!.costSpec.size.blockedMs === undefined ? 'banned' : 'blocked',
      banning.map(({ costSpec }) => costSpec.limit.name),
    )
  }
  const limits = listViolatedRequests(storeResult).map(({ costSpec }) => costSpec.limit)
  if (limits.length > 1 || retryAfterMs === Infinity) return createOverLimitResponse(limits, retryAfterMs)
  let answer = usualRefusals.get(limits[0]!)
  if (answer === undefined)
    usualRefusals.set(limits[0]!, (answer = createOverLimitResponse(limits, retryAfterMs)))
  return answer
}

/** Where limits with different statuses refuse, the lowest wins: a client over its own quota hears that. */
function createOverLimitResponse(
  limits: readonly { name: string; status: number }[],
  retryAfterMs: number,
): RefusalResponse {
  const status = Math.min(...limits.map((limit) => limit.status))
  return createProblemResponse(
    status,
    retryAfterMs === Infinity ? 'never' : 'wait',
    limits.map(({ name }) => name),
  )
}

/** For a waiter at shutdown. A connection left open would hold the server's close up. HTTP/2 has no such header. */
export function createShutdownRefusal(decision: Decision, isHttp1: boolean): RefusalResponse {
  const violated = decision.limits.filter(({ allowed, shadow }) => !allowed && !shadow)
  const answer = createProblemResponse(
    503,
    'closing',
    violated.map(({ name }) => name),
  )
  return isHttp1 ? { ...answer, headers: [...HEADERS, ['Connection', 'close']] } : answer
}
