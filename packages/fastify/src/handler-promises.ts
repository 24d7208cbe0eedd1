// Fastify gives a hook no access to the promise of the route's handler, which it calls from the route's context.
import { trackHandler } from '@spillway/core/adapter'
import type { FastifyRequest } from 'fastify'
import { getRouteContext, type RouteContext } from './route-context.js'

const followedRoutes = new WeakSet<RouteContext>()

/** From now on, the handler of the request's route reports its promise, for requests that hold a slot. */
export function followHandlerPromise(request: FastifyRequest): void {
  const context = getRouteContext(request)
  if (followedRoutes.has(context)) return
  followedRoutes.add(context)
  const { handler } = context
  context.handler = (own, reply) => trackHandler(reply.raw, () => handler.call(context, own, reply))
}
