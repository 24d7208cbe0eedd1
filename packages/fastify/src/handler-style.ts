import { type HandlerStyle, trackHandler } from '@spillway/core/adapter'
import type { FastifyReply, FastifyRequest } from 'fastify'
import { adapter, type FastifyLimiter, getPayload, runLimiter } from './adapter.js'

const guardsByServer = new WeakMap<object, Set<FastifyLimiter>>()

/** The limiters of the decorated handlers that a Node server has called, so that they can close with it. */
export function getDecoratorLimiters(server: object): Set<FastifyLimiter> {
  let limiters = guardsByServer.get(server)
  if (limiters === undefined) guardsByServer.set(server, (limiters = new Set()))
  return limiters
}

export const handlerStyle: HandlerStyle<FastifyRequest, FastifyReply> = {
  adapter,
  requestIn: ([request, reply]) =>
    request && (reply as Partial<FastifyReply> | null | undefined)?.request === request
      ? (request as FastifyRequest)
      : undefined,
  intercept(httpLimiter, args, proceed) {
    const [request, reply] = args as [FastifyRequest, FastifyReply]
    getDecoratorLimiters(request.server.server).add(httpLimiter)
    // Where the limiter answers by itself, the promise stays pending, and Fastify sends nothing more.
    return new Promise((resolve, reject) => {
      runLimiter(httpLimiter, request, reply, (error) =>
        error ? reject(error) : resolve(getPayload(() => trackHandler(reply.raw, proceed), reply)),
      )
    })
  },
}
