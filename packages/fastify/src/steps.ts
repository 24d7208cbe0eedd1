import * as core from '@spillway/core/adapter'
import type { FastifyReply, FastifyRequest } from 'fastify'

/** Holds a request until its tokens are due: by default up to 5 s, 100 for each key and 10,000 in all. */
export const queue = core.queue<FastifyRequest>
/** Replays a caller's own recent response when it is over its limit. */
export const cache = core.cache<FastifyRequest>
/** Answers with a handler, which gets `(request, reply, decision)`. */
export const respond = core.respond<FastifyRequest, [request: FastifyRequest, reply: FastifyReply]>
/** Runs the route with `allowed: false` in its decision. */
export const pass = core.pass<FastifyRequest>
