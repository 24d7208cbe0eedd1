import * as core from '@spillway/core/adapter'
import type { NestRequest, NestResponse } from './adapter.js'

// The types are written out because the declaration files would otherwise say `any`.

/** Holds a request until its tokens are due: by default up to 5 s, 100 for each key and 10,000 in all. */
export const queue: typeof core.queue<NestRequest> = core.queue
/** Replays a caller's own recent response when it is over its limit. */
export const cache: typeof core.cache<NestRequest> = core.cache
/** Answers with a handler, which gets `(req, res, decision)`, and returns a body or answers through `res`. */
export const respond: typeof core.respond<NestRequest, [req: NestRequest, res: NestResponse]> = core.respond
/** Runs the route with `allowed: false` in its decision. */
export const pass: typeof core.pass<NestRequest> = core.pass
