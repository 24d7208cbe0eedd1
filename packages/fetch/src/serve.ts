import type { Decision } from '@spillway/core'
import { type AdapterAction, PendingResponse, runHandler } from '@spillway/core/adapter'
import { beginRequest, type FetchLimiter } from './adapter.js'
import { preventPrerender, toNavigationResponse } from './next.js'
import { getThrownStatus } from './thrown-status.js'

export type CheckResult = { readonly headers: Headers } & (
  | { readonly response: undefined; readonly decision: Decision }
  /** `decision` is undefined if the client disconnected while queued. */
  | { readonly response: Response; readonly decision: Decision | undefined }
)

/** A result that is not a `Response`, as Next.js middleware returns to continue, is passed through unchanged. */
export async function serve(
  httpLimiter: FetchLimiter,
  request: Request,
  getAddress: () => string | undefined,
  handle: () => unknown,
): Promise<unknown> {
  preventPrerender(request)
  const requestState = beginRequest(httpLimiter, request, getAddress())
  const pending = new PendingResponse(request)
  try {
    const checked = httpLimiter.check(request, pending)
    const action = checked instanceof Promise ? await checked : checked
    const answer = await (action.kind === 'pass'
      ? handle()
      : createOverLimitResponse(action, request, pending))
    if (!isResponse(answer)) return await pending.abandon(0).then(() => answer)
    const response = pending.complete(answer)
    return response instanceof Promise ? await response : response
  } catch (thrown) {
    // React Router redirects or refuses by throwing a `Response`.
    if (isResponse(thrown)) throw await (pending.complete(thrown) as Promise<unknown>)
    const navigation = toNavigationResponse(thrown, request)
    if (navigation !== undefined) return await pending.complete(navigation)
    await pending.abandon(getThrownStatus(thrown))
    throw thrown
  } finally {
    requestState.depth--
  }
}

export async function check(
  httpLimiter: FetchLimiter,
  request: Request,
  getAddress: () => string | undefined,
): Promise<CheckResult> {
  const response = (await serve(httpLimiter, request, getAddress, () => undefined)) as Response | undefined
  const headers = new PendingResponse(request).copyTo(new Headers())
  return { response, headers, decision: httpLimiter.decision(request) } as CheckResult
}

function createOverLimitResponse(
  action: Exclude<AdapterAction, { kind: 'pass' }>,
  request: Request,
  pending: PendingResponse,
): Response | Promise<Response> {
  if (action.kind === 'error') throw action.error
  if (action.kind !== 'handler') return pending.createResponse(action)
  return runHandler(() => action.handler(request, action.decision)).then((answer) => {
    if (isResponse(answer)) return answer
    throw new TypeError(
      `The handler of respond() must return a Response; received ${answer === null ? 'null' : typeof answer}.`,
    )
  })
}

/** Not `instanceof`: servers replace the global class with a lighter one. */
function isResponse(value: unknown): value is Response {
  return (value as { [Symbol.toStringTag]?: unknown } | null | undefined)?.[Symbol.toStringTag] === 'Response'
}
