import * as core from '@spillway/core/adapter'
import type { Context, Next } from 'hono'

// The types are written out because the declaration files would otherwise say `any`.

/** Holds a request until its tokens are due: by default up to 5 s, 100 for each key and 10,000 in all. */
export const queue: typeof core.queue<Context> = core.queue
/** Replays a caller's own recent response when it is over its limit. */
export const cache: typeof core.cache<Context> = core.cache
/** Answers with a handler, which gets `(c, next, decision)` and returns a `Response`. */
export const respond: typeof core.respond<Context, [c: Context, next: Next]> = core.respond
/** Runs the route with `allowed: false` in its decision. */
export const pass: typeof core.pass<Context> = core.pass
