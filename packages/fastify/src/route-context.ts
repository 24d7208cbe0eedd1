// `request.routeOptions` builds an object at each read, and does not expose the handler that Fastify calls.
import type { FastifyContextConfig, FastifyReply, FastifyRequest } from 'fastify'

export interface RouteContext {
  readonly config: FastifyContextConfig
  handler: (request: FastifyRequest, reply: FastifyReply) => unknown
}

/** Each copy of Fastify has its own symbol. */
let contextSymbol: symbol = Symbol('unknown')

export function getRouteContext(request: FastifyRequest): RouteContext {
  const context = (request as unknown as Partial<Record<symbol, RouteContext>>)[contextSymbol]
  if (context !== undefined) return context
  const symbol = Object.getOwnPropertySymbols(request).find(
    ({ description }) => description === 'fastify.context',
  )
  if (symbol === undefined) return request.routeOptions
  contextSymbol = symbol
  return getRouteContext(request)
}
