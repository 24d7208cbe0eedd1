import * as core from '@spillway/core/adapter'
import type { NextFunction, Request, Response } from 'express'

/** Holds a request until its tokens are due: by default up to 5 s, 100 for each key and 10,000 in all. */
export const queue = core.queue<Request>
/** Replays a caller's own recent response when it is over its limit. */
export const cache = core.cache<Request>
/** Answers with a handler, which gets `(req, res, next, decision)`. */
export const respond = core.respond<Request, [req: Request, res: Response, next: NextFunction]>
/** Runs the route with `allowed: false` in its decision. */
export const pass = core.pass<Request>
