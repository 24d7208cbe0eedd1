import * as core from '@spillway/core/adapter'
import type { Context, Next } from 'koa'

/** Holds a request until its tokens are due: by default up to 5 s, 100 for each key and 10,000 in all. */
export const queue = core.queue<Context>
/** Replays a caller's own recent response when it is over its limit. */
export const cache = core.cache<Context>
/** Answers with a handler, which gets `(ctx, next, decision)`. */
export const respond = core.respond<Context, [ctx: Context, next: Next]>
/** Runs the route with `allowed: false` in its decision. */
export const pass = core.pass<Context>
