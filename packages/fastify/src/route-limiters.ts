import {
  checkHttpOptions,
  getCountedMethod,
  HttpLimiter,
  RouteLimiterRegistry,
  type HttpLimiterOptions,
  inheritOptions,
  formatRouteName,
} from '@spillway/core/adapter'
import type { FastifyReply, FastifyRequest } from 'fastify'
import type { FastifyLimiter } from './adapter.js'

interface RouteLimiter {
  readonly method: string
  readonly options: unknown
  readonly httpLimiter: FastifyLimiter
}

const NOT_INHERITED = {
  rate: undefined,
  concurrent: undefined,
  capacity: undefined,
  initial: undefined,
  limits: undefined,
  shardBy: undefined,
  anchor: undefined,
  timeZone: undefined,
}

/** An app-wide limiter, and the limiters that replace it on single routes. */
export class RouteLimiters {
  readonly registry: RouteLimiterRegistry<FastifyRequest, FastifyReply>
  /** The limiter of the routes that have no config. */
  readonly byDefault: FastifyLimiter | undefined
  /** Several routes can have one method and path, where constraints such as the host tell them apart. */
  private readonly byPath = new Map<string, RouteLimiter[]>()
  /** One for each call of `app.rateLimit(options)`, kept until the app closes. */
  private readonly added: FastifyLimiter[] = []

  constructor(
    private readonly main: FastifyLimiter,
    coversAllRoutes: boolean,
  ) {
    this.registry = new RouteLimiterRegistry(main)
    this.byDefault = coversAllRoutes ? main : undefined
  }

  /** The limiter of a route, if it is limited. `own` is the route's config, where `false` exempts it. */
  getForRoute(
    method: string,
    path: string,
    own: HttpLimiterOptions<FastifyRequest> | false,
  ): FastifyLimiter | undefined {
    if (own === false) return undefined
    const counted = getCountedMethod(method)
    const known = this.byPath.get(path)?.find((each) => each.options === own && each.method === counted)
    return known?.httpLimiter ?? this.addRoute(counted, path, own)
  }

  /** An independent limiter that inherits only what describes the deployment. */
  createAdditional(options: HttpLimiterOptions<FastifyRequest>): FastifyLimiter {
    const httpLimiter = new HttpLimiter(this.main.adapter, inheritOptions(this.main.options, options))
    this.added.push(httpLimiter)
    return httpLimiter
  }

  /** For the app's shutdown: closes every limiter that was made here, and `others`. */
  closeWith(others: Iterable<FastifyLimiter>): Promise<void> {
    return this.registry.close([...this.added, ...others])
  }

  private addRoute(
    method: string,
    path: string,
    options: HttpLimiterOptions<FastifyRequest>,
  ): FastifyLimiter {
    const name = formatRouteName(method, path)
    checkHttpOptions(options, `the rateLimit config of ${name}`)
    const ofRates = options.concurrent === undefined ? {} : { algorithm: undefined, cost: undefined }
    const httpLimiter = this.registry.add(name, {
      ...this.main.options,
      ...NOT_INHERITED,
      ...ofRates,
      ...options,
    })
    this.byPath.getOrInsert(path, []).push({ method, options, httpLimiter })
    return httpLimiter
  }
}
