// Which responses are retried, and the delay before each retry.
import { types } from 'node:util'

const IDEMPOTENT_METHODS = new Set(['GET', 'HEAD', 'OPTIONS', 'TRACE', 'PUT', 'DELETE'])
/** Keeps the doubling finite. */
const MAX_DOUBLINGS = 32

export function isRefusal({ status }: Response): boolean {
  return status === 429 || status === 503
}

/** Whether a refused request is safe to send again. `request` is the input, if that was a Request. */
export function mayResend(
  refusal: Response,
  request: Request | undefined,
  init: RequestInit | undefined,
): boolean {
  if (!isReplayable(init?.body ?? request?.body)) return false
  const method = init?.method ?? request?.method ?? 'GET'
  if (IDEMPOTENT_METHODS.has(method.toUpperCase())) return true
  // The work may have been done before a 503, or by the server that redirected.
  return refusal.status === 429 && !refusal.redirected
}

/** A stream or an iterator can be read only once, and a Request shows any body as a stream. */
function isReplayable(body: unknown): boolean {
  return (
    body === undefined ||
    body === null ||
    typeof body === 'string' ||
    types.isAnyArrayBuffer(body) ||
    ArrayBuffer.isView(body) ||
    body instanceof Blob ||
    body instanceof URLSearchParams ||
    body instanceof FormData
  )
}

export interface Backoff {
  readonly backoffMs: number
  readonly maxPauseMs: number
}

/** The pause after a call's nth refusal. Jitter is added to `askedMs`, so that clients do not retry simultaneously. */
export function getPauseMs(refusals: number, askedMs: number | undefined, backoff: Backoff): number {
  const stepMs = Math.min(backoff.backoffMs * 2 ** Math.min(refusals - 1, MAX_DOUBLINGS), backoff.maxPauseMs)
  if (askedMs === undefined) return (stepMs * (1 + Math.random())) / 2
  return askedMs + 2 * stepMs * Math.random()
}
