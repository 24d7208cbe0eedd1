// A guard runs inside the promise of Nest's route handler, so that promise has to be followed from outside.
import type { ServerResponse } from 'node:http'
import { copyMetadata, startHandlerRun } from '@spillway/core/adapter'
import type { Reply } from './adapter.js'

type Handler = (request: object, response: Reply, ...rest: unknown[]) => unknown

const ROUTING_METHODS = ['get', 'post', 'put', 'patch', 'delete', 'head', 'options', 'all', 'search', 'query']

/** Fastify's reply keeps Node's response in `raw`. */
export function getRawResponse(reply: Reply): ServerResponse {
  return 'writeHead' in reply ? reply : reply.raw
}

/** Call before the app binds its routes. Each then reports its handler's promise. */
export function followHandlerPromises(httpAdapter: object): void {
  const methods = httpAdapter as Record<string, ((...args: unknown[]) => unknown) | undefined>
  for (const name of ROUTING_METHODS) {
    const addRoute = methods[name]?.bind(httpAdapter)
    if (addRoute !== undefined)
      methods[name] = (...args) => addRoute(...args.with(-1, wrapHandler(args.at(-1))))
  }
}

function wrapHandler(value: unknown): unknown {
  if (typeof value !== 'function') return value
  const handler = value as Handler
  const followed: Handler = (request, reply, next) => {
    const response = getRawResponse(reply)
    return startHandlerRun(response.req, response).call(() => handler(request, reply, next))
  }
  copyMetadata(handler, followed)
  return Object.assign(followed, handler)
}
