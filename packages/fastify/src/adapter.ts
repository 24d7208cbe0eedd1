import {
  type Adapter,
  sendRefusalOnReply,
  type HttpLimiter,
  isUpgrade,
  createNodeAdapter,
  type AdapterAction,
  createPermissiveTrustProbe,
  replayOnReply,
  runHandler,
  manageUpgradeSocket,
} from '@spillway/core/adapter'
import type { FastifyReply, FastifyRequest, HookHandlerDoneFunction } from 'fastify'
import { followHandlerPromise } from './handler-promises.js'

export type FastifyLimiter = HttpLimiter<FastifyRequest, FastifyReply>

/** A plugin's root route answers with and without a slash, and only the automatic HEAD route tells them apart. */
export function getRoute(request: FastifyRequest, options: FastifyRequest['routeOptions']): string {
  const { url = '(not found)' } = options
  if (
    request.method !== 'HEAD' ||
    (options as { prefixTrailingSlash?: string }).prefixTrailingSlash !== 'both'
  )
    return url
  const { prefix } = request.server
  return prefix !== '' && url === `${prefix}/` ? prefix : url
}

export const adapter: Adapter<FastifyRequest, FastifyReply> = createNodeAdapter<FastifyRequest, FastifyReply>(
  {
    rawRequest: (request) => request.raw,
    rawResponse: (reply) => reply.raw,
    url: (request) => request.originalUrl,
    address: (request) => request.ip,
    trustsEveryHop: createPermissiveTrustProbe((request) => request.server),
    route: (request) => getRoute(request, request.routeOptions),
    followHandler: followHandlerPromise,
    routeHint: 'Use the limiter as a hook.',
    setHeader: (reply, name, value) => void reply.header(name, value),
    hasHeader: (reply, name) => reply.hasHeader(name),
    expose: (request, decision) => (request.rateLimit = decision),
  },
)

/** Runs a limiter as a hook. A hook that answers ends the request by not calling `done`. */
export function runLimiter(
  httpLimiter: FastifyLimiter,
  request: FastifyRequest,
  reply: FastifyReply,
  done: HookHandlerDoneFunction,
): void {
  const checked = httpLimiter.check(request, reply)
  const action = isUpgrade(request.raw) ? manageUpgrade(checked, reply) : checked
  if (action instanceof Promise) action.then((settled) => executeAction(settled, reply, done)).catch(done)
  else executeAction(action, reply, done)
}

/** A WebSocket plugin closes only the sockets that reach its own hook, which one that is refused or waiting may not. */
function manageUpgrade(
  action: AdapterAction | Promise<AdapterAction>,
  reply: FastifyReply,
): Promise<AdapterAction> {
  return Promise.resolve(action).finally(manageUpgradeSocket(reply.request.raw.socket, reply.raw))
}

function executeAction(action: AdapterAction, reply: FastifyReply, done: HookHandlerDoneFunction): void {
  switch (action.kind) {
    case 'pass':
      return done()
    case 'error':
      return done(action.error)
    case 'answer':
      return sendRefusalOnReply(reply, action)
    case 'replay':
      return replayOnReply(reply, action.body)
    case 'handler':
      return sendHandlerResult(() => action.handler(reply.request, reply, action.decision), reply, done)
    case 'gone':
      return
  }
}

/** As with a route, a handler that returns nothing at once sends by itself, so its reply is awaited instead. */
export function getPayload(handler: () => unknown, reply: FastifyReply): Promise<unknown> {
  return runHandler(() => {
    const payload = handler()
    return payload === undefined ? reply : payload
  })
}

function sendHandlerResult(handler: () => unknown, reply: FastifyReply, done: HookHandlerDoneFunction): void {
  getPayload(handler, reply)
    .then((payload) => {
      if (!reply.sent && !reply.raw.headersSent && !reply.raw.destroyed) void reply.send(payload)
    })
    .catch(done)
}
