import type { Decision, Usage } from '@spillway/core'
import {
  type Decorator,
  HttpLimiter,
  type HttpControls,
  createHttpControls,
  type HttpLimiterOptions,
  createRateLimitDecorator,
  readBoolean,
  readChoice,
  type RouteOption,
} from '@spillway/core/adapter'
import type {
  FastifyInstance,
  FastifyPluginAsync,
  FastifyReply,
  FastifyRequest,
  HookHandlerDoneFunction,
} from 'fastify'
import fastifyPlugin from 'fastify-plugin'
import { adapter, getRoute, runLimiter } from './adapter.js'
import { getDecoratorLimiters, handlerStyle } from './handler-style.js'
import { getRouteContext } from './route-context.js'
import { RouteLimiters } from './route-limiters.js'

export { type Decision, memoryStore, SpillwayError, underLoad } from '@spillway/core'
export { SkipRateLimit } from '@spillway/core/adapter'
export { cache, pass, queue, respond } from './steps.js'

const HOOKS = ['onRequest', 'preValidation', 'preHandler'] as const

export type RateLimitOptions = HttpLimiterOptions<FastifyRequest>

export interface RateLimitPluginOptions extends RateLimitOptions {
  /** `false` limits only the routes that have `config.rateLimit`. */
  global?: boolean | undefined
  /** When to decide. Default `'onRequest'`; `'preHandler'` suits keys that come from authentication. */
  hook?: (typeof HOOKS)[number] | undefined
}

// `FastifyRequest` and `FastifyReply` alone mean HTTP/1. These fit on any server.
type AnyRequest = Pick<FastifyRequest, 'id' | 'originalUrl'>
type AnyReply = Pick<FastifyReply, 'sent'>

interface FastifyControls<Extra = unknown> extends HttpControls<FastifyRequest, Extra> {
  /** This limiter's decision on a request, where several are stacked. */
  decision(request: AnyRequest): Decision | undefined
  /** How much of each limit the request's caller has used. It charges nothing. */
  usage(request: AnyRequest, options?: Extra): Usage[] | Promise<Usage[]>
}

export interface RateLimitHook extends FastifyControls {
  (request: AnyRequest, reply: AnyReply, done: HookHandlerDoneFunction): void
}

export interface RateLimitDecorator extends FastifyControls<RouteOption> {
  /** Makes a hook that adds an independent limit to the routes that use it. Without options, it is the plugin's limit. */
  (options?: RateLimitOptions): RateLimitHook
}

declare module 'fastify' {
  interface FastifyInstance {
    rateLimit: RateLimitDecorator
  }
  interface FastifyRequest {
    /** The decision of the last limiter that this request passed through. */
    rateLimit: Decision
  }
  interface FastifyContextConfig {
    /** Replaces the plugin's limit on this route. `false` exempts it. */
    rateLimit?: RateLimitOptions | false
  }
}

/** `register` hands its own options to the plugin along with ours. */
const REGISTER_OPTIONS = ['prefix', 'logLevel', 'logSerializers']

// eslint-disable-next-line @typescript-eslint/require-await -- Fastify reports a bad option only from a rejection.
async function spillway(app: FastifyInstance, pluginOptions: RateLimitPluginOptions): Promise<void> {
  const { global = true, hook = 'onRequest', ...rest } = pluginOptions
  const options = Object.fromEntries(
    Object.entries(rest).filter(([name]) => !REGISTER_OPTIONS.includes(name)),
  )
  const main = new HttpLimiter(adapter, options)
  const routeLimiters = new RouteLimiters(main, readBoolean(global, 'global'))
  const controls = routeLimiters.registry.controls()

  function createHook(hookOptions?: RateLimitOptions): RateLimitHook {
    const httpLimiter = hookOptions === undefined ? main : routeLimiters.createAdditional(hookOptions)
    const run = (request: AnyRequest, reply: AnyReply, done: HookHandlerDoneFunction): void =>
      runLimiter(httpLimiter, request as FastifyRequest, reply as FastifyReply, done)
    return Object.assign(run, createHttpControls(httpLimiter))
  }

  if (!Object.hasOwn(app, 'rateLimit')) app.decorate('rateLimit', Object.assign(createHook, controls))
  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit')

  // Only so that a bad option throws at start-up: this hook misses routes declared before the plugin loads.
  app.addHook('onRoute', ({ method, url, config }) => {
    if (config?.rateLimit === undefined) return
    for (const each of [method].flat()) routeLimiters.getForRoute(each, url, config.rateLimit)
  })
  app.addHook(readChoice(hook, 'hook', HOOKS) as 'onRequest', (request, reply, done) => {
    const own = getRouteContext(request).config.rateLimit
    const httpLimiter =
      own === undefined
        ? routeLimiters.byDefault
        : routeLimiters.getForRoute(request.method, getRoute(request, request.routeOptions), own)
    if (httpLimiter === undefined) done()
    else runLimiter(httpLimiter, request, reply, done)
  })
  app.addHook('preClose', () => routeLimiters.closeWith(getDecoratorLimiters(app.server)))
}

/** Limits every route of the app, 404s included: by default, 100 a minute for each client address. */
export const rateLimit: FastifyPluginAsync<RateLimitPluginOptions> = fastifyPlugin(spillway, {
  name: '@spillway/fastify',
  fastify: '5.x',
})

/** Limits a controller's handler method, or all the handlers of its class together. */
export function RateLimit(options: RateLimitOptions = {}): Decorator & FastifyControls {
  return createRateLimitDecorator(handlerStyle, options)
}

export default rateLimit
