import {
  type Adapter,
  type HttpLimiter,
  type HandlerStyle,
  createNodeAdapter,
  type AdapterAction,
  runHandler,
  sendReplay,
  trackHandler,
} from '@spillway/core/adapter'
import type { Context, Next } from 'koa'
import { keepLimitHeadersOnError } from './error-headers.js'

/** What @koa/router and koa-mount leave on the context. */
interface Routed {
  readonly matched?: readonly { readonly path: string | RegExp; readonly methods: readonly string[] }[]
  readonly _matchedRoute?: string | RegExp
  readonly mountPath?: string
}

/**
 * Inside `router.use()`, `_matchedRoute` is the middleware's own path. Any of the routes that follow may then be the
 * one that answers, so together they make the name.
 */
function getRoute(ctx: Context): string | undefined {
  const { matched = [], _matchedRoute: current, mountPath = '' } = ctx as Routed
  const position = matched.findIndex((layer) => layer.path === current)
  const routes = matched.slice(Math.max(0, position)).filter((layer) => layer.methods.includes(ctx.method))
  if (routes.length === 0) return undefined
  const paths = routes[0] === matched[position] ? [current] : routes.map((layer) => layer.path)
  return mountPath + [...new Set(paths.map(String))].join(' | ')
}

export const adapter: Adapter<Context, Context> = createNodeAdapter<Context, Context>({
  rawRequest: (ctx) => ctx.req,
  rawResponse: (ctx) => ctx.res,
  url: (ctx) => ctx.originalUrl,
  address: (ctx) => ctx.request.ip,
  forwardingHeader: ({ app }) => (app.proxy ? app.proxyIpHeader.toLowerCase() : 'x-forwarded-for'),
  trustsEveryHop: ({ app }) => app.proxy && !(app.maxIpsCount > 0),
  route: getRoute,
  routeHint: "Mount the limiter on a router or a route, as in router.get('/users/:id', limiter, handler).",
  expose: (ctx, decision) => (ctx.state.rateLimit = decision),
})

export function runLimiter(
  httpLimiter: HttpLimiter<Context, Context>,
  ctx: Context,
  next: Next,
): Promise<unknown> {
  keepLimitHeadersOnError(ctx)
  const action = httpLimiter.check(ctx, ctx)
  const running =
    action instanceof Promise
      ? action.then((settled) => executeAction(settled, ctx, next))
      : executeAction(action, ctx, next)
  return httpLimiter.engine.slots === undefined ? running : running.finally(() => endIfDisconnected(ctx))
}

/** Koa writes nothing once the client has disconnected. With `respond: false`, the route may go on writing. */
function endIfDisconnected({ writable, respond, res }: Context): void {
  if (!writable && respond !== false && !res.writableEnded) res.end()
}

const DONE = Promise.resolve()

function executeAction(action: AdapterAction, ctx: Context, next: Next): Promise<unknown> {
  switch (action.kind) {
    case 'pass':
      return trackHandler(ctx.res, next)
    case 'error':
      return Promise.reject(action.error)
    case 'answer':
      ctx.status = action.status
      for (const [name, value] of action.headers) ctx.res.setHeader(name, value)
      ctx.res.setHeader('Content-Type', action.type)
      ctx.body = action.body
      return DONE
    case 'replay':
      ctx.respond = false
      sendReplay(ctx.res, action.body)
      return DONE
    case 'handler':
      return runHandler(() => action.handler(ctx, next, action.decision))
    case 'gone':
      ctx.respond = false
      return DONE
  }
}

export const handlerStyle: HandlerStyle<Context, Context> = {
  adapter,
  requestIn: ([ctx]) =>
    ctx && (ctx as Partial<Context>).request?.ctx === ctx ? (ctx as Context) : undefined,
  intercept: (httpLimiter, [ctx], proceed) =>
    runLimiter(httpLimiter, ctx as Context, () => runHandler(proceed)),
}
