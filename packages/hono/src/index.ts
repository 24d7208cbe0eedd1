import type { Decision } from '@spillway/core'
import {
  HttpLimiter,
  type HttpControls,
  createHttpControls,
  type HttpLimiterOptions,
  type AdapterAction,
  PendingResponse,
  runHandler,
  withoutAddress,
} from '@spillway/core/adapter'
import type { Context, Env, Next } from 'hono'
import { createAdapter, addFieldsToDirectWrite } from './adapter.js'

export { type Decision, memoryStore, SpillwayError, underLoad } from '@spillway/core'
export { cache, pass, queue, respond } from './steps.js'

declare module 'hono' {
  interface ContextVariableMap {
    /** The decision of the last limiter that this request passed through. */
    rateLimit: Decision
  }
}

export interface RateLimitOptions<E extends Env = Env> extends HttpLimiterOptions<Context<E>> {
  /** The address that the request came from. Default: the connection's, on Node, Bun and Deno. */
  address?: ((c: Context<E>) => string | null | undefined) | undefined
}

export interface RateLimitMiddleware extends HttpControls<Context> {
  (c: Context, next: Next): Promise<void>
}

/** Limits the requests that pass through it: by default, 100 a minute for each client address. */
export function rateLimit<E extends Env = Env>(options: RateLimitOptions<E> = {}): RateLimitMiddleware {
  const limiterOptions = withoutAddress<Context>(options)
  const httpLimiter = new HttpLimiter(createAdapter(options.address), limiterOptions)

  async function spillway(c: Context, next: Next): Promise<void> {
    const pending = new PendingResponse(c)
    const checked = httpLimiter.check(c, pending)
    const action = checked instanceof Promise ? await checked : checked
    const onResponse = addFieldsToDirectWrite(pending)
    try {
      await (action.kind === 'pass' ? next() : executeAction(action, pending, next))
    } catch (error) {
      await pending.abandon(500)
      throw error
    }
    // Hono raises an error for a route that returns no response.
    if (!c.finalized) return pending.abandon(500)
    const completed = pending.complete(c.res)
    const response = completed instanceof Promise ? await completed : completed
    if (response !== c.res) replaceResponse(c, response)
    onResponse?.()
  }
  return Object.assign(spillway, createHttpControls(httpLimiter))
}

async function executeAction(
  action: Exclude<AdapterAction, { kind: 'pass' }>,
  pending: PendingResponse<Context>,
  next: Next,
): Promise<void> {
  const c = pending.subject
  if (action.kind === 'error') throw action.error
  if (c.finalized) return
  if (action.kind !== 'handler') {
    replaceResponse(c, withEarlierHeaders(pending.createResponse(action), c))
    return
  }
  const answer = await runHandler(() => action.handler(c, next, action.decision)).catch((error: unknown) => {
    // Hono copies these headers to the error handler's response.
    pending.copyTo(c.res.headers)
    throw error
  })
  // `next` resolves with the context.
  if (answer && answer !== c) c.res = answer as Response
}

/** Adds the headers that outer middleware has set, such as CORS headers. */
function withEarlierHeaders(response: Response, c: Context): Response {
  for (const [name, value] of c.res.headers) {
    if (name === 'set-cookie' || !response.headers.has(name)) response.headers.append(name, value)
  }
  return response
}

/** Assigning over a response would put its headers back on top of the new one's. */
function replaceResponse(c: Context, response: Response): void {
  c.res = undefined
  c.res = response
}

export default rateLimit
