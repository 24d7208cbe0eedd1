import type { ExecutionContext, Type } from '@nestjs/common'
import {
  HttpLimiter,
  RouteLimiterRegistry,
  inheritOptions,
  readBoolean,
  rejectResponseWatchers,
  rejectStep,
} from '@spillway/core/adapter'
import { adapter, type NestRequest, type Reply } from './adapter.js'
import type { Declaration, RateLimitOptions } from './decorators.js'
import type { Handler, PlacedLimit } from './handlers.js'

export type NestLimiter = HttpLimiter<NestRequest, Reply>

export interface SpillwayOptions<Request = NestRequest> extends RateLimitOptions<Request> {
  /** `false` limits only the classes and handlers that have `@RateLimit`. */
  global?: boolean | undefined
}

/** The limiters of one handler, before and after the app's guards. */
export interface Plan {
  /** The values of `ExecutionContext.getType()` for which the limiters run. */
  readonly kinds: readonly string[]
  readonly before: readonly NestLimiter[]
  readonly after: readonly NestLimiter[]
}

interface Timed {
  readonly httpLimiter: NestLimiter
  readonly isAfter: boolean
}

/** One app's limiters, and which of them each handler has. */
export class Plans {
  readonly registry: RouteLimiterRegistry<NestRequest, Reply>
  /** Whether any handler has a `concurrent` limit. */
  hasSlots = false
  /** The headers that `trustProxy` options name, at most one for each limiter. */
  readonly proxyHeaders: Set<string> = new Set()
  private readonly forAll: readonly Timed[]
  private readonly made = new Map<Declaration, Map<Type | undefined, Timed>>()
  /** Plans by handler name, and by handler function after its first call. */
  private readonly byClass = new Map<Type, Map<string | object, Plan | undefined>>()

  constructor({ global = true, afterGuards = false, ...options }: SpillwayOptions) {
    const main = {
      httpLimiter: new HttpLimiter(adapter, options),
      isAfter: readBoolean(afterGuards, 'afterGuards'),
    }
    this.registry = new RouteLimiterRegistry(main.httpLimiter)
    this.forAll = readBoolean(global, 'global') ? [main] : []
  }

  add({ owner, name, kinds, skipsModule, limits }: Handler): Plan {
    const all = [...(skipsModule ? [] : this.forAll), ...limits.map((limit) => this.getLimiter(limit))]
    if (kinds.some((kind) => kind !== 'http'))
      for (const { httpLimiter } of all) rejectHttpFeatures(httpLimiter, `${owner.name}.${name}`)
    this.hasSlots ||= all.some(({ httpLimiter }) => httpLimiter.engine.slots !== undefined)
    for (const { httpLimiter } of all) {
      const { header } = Object(httpLimiter.options.trustProxy) as { header?: string }
      if (header !== undefined) this.proxyHeaders.add(header.toLowerCase())
    }
    const plan = createPlan(kinds, all)
    this.byClass.getOrInsert(owner, new Map()).set(name, plan)
    return plan
  }

  /** Undefined for a call that is not a handler's, such as that of a nested GraphQL field or of a microservice. */
  find(context: ExecutionContext): Plan | undefined {
    const owner = context.getClass()
    const method = context.getHandler()
    const plans = this.byClass.get(owner)
    const known = plans?.get(method)
    if (known !== undefined || plans === undefined) return known
    // Tracing libraries replace methods, even after set-up.
    const name = plans
      .keys()
      .find((key) => typeof key === 'string' && Reflect.get(owner.prototype as object, key) === method)
    const plan = plans.get(name ?? method.name)
    if (name !== undefined) plans.set(method, plan)
    return plan
  }

  private getLimiter({ declaration, route, heir }: PlacedLimit): Timed {
    return this.made.getOrInsert(declaration, new Map()).getOrInsertComputed(heir, () => {
      const { afterGuards = false, ...own } = declaration.options
      const parent = this.registry.main.options
      const options = { ...inheritOptions(parent, own), name: own.name ?? parent.name }
      const httpLimiter = this.registry.add(route, options, own.name !== undefined)
      return { httpLimiter, isAfter: readBoolean(afterGuards, 'afterGuards') }
    })
  }
}

function createPlan(kinds: readonly string[], all: readonly Timed[]): Plan {
  const on = (side: boolean): NestLimiter[] =>
    all.filter(({ isAfter }) => isAfter === side).map(({ httpLimiter }) => httpLimiter)
  return { kinds, before: on(false), after: on(true) }
}

function rejectHttpFeatures(httpLimiter: NestLimiter, route: string): void {
  const why = `${route} has no HTTP response of its own. Put this option on the controllers, or @SkipRateLimit() there.`
  rejectResponseWatchers(httpLimiter, why)
  rejectStep(httpLimiter, 'respond', why)
}
