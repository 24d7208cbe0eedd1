import { promisifyIfShared } from '../setup/create-engine.js'
import type { ObserverFactory } from '../limiter/observers.js'
import { SpillwayError } from '../options/errors.js'
import { type HttpControls, createHttpControls, type PeekOptions, type ResetOptions } from './controls.js'
import { HttpLimiter } from './http-limiter.js'
import type { HttpLimiterOptions } from './options.js'

export interface RouteOption {
  /** Reaches the buckets of a route that has a limit of its own, as in `'GET /users/:id'`. */
  route?: string | undefined
}

/** An app-wide limiter, and the limiters of single routes. They report and close as one. */
export class RouteLimiterRegistry<Request extends object, Response> {
  private readonly members: {
    readonly route: string
    readonly httpLimiter: HttpLimiter<Request, Response>
  }[] = []
  /** Each has the functions that stop its observers. Routes may be declared after it starts. */
  private readonly observations = new Set<{ observerOf: ObserverFactory; stops: (() => void)[] }>()

  constructor(readonly main: HttpLimiter<Request, Response>) {}

  /** Its buckets are the route's own, unless `sharesByName`. Routes with one name are numbered, alike in every process. */
  add(
    route: string,
    options: HttpLimiterOptions<Request>,
    sharesByName = false,
  ): HttpLimiter<Request, Response> {
    const namesakes = this.members.filter((member) => member.route === route).length
    const place = namesakes === 0 ? [route] : [route, String(namesakes)]
    const parentScope = {
      parent: this.main.engine,
      route: place.join(' #'),
      scope: sharesByName ? [] : place,
    }
    // The parent scope supplies the main limiter's store, which an inherited clock would replace.
    const clock = options.clock === this.main.options.clock ? undefined : options.clock
    const httpLimiter = new HttpLimiter(this.main.adapter, { ...options, clock }, parentScope)
    this.members.push({ route, httpLimiter })
    for (const { observerOf, stops } of this.observations) {
      httpLimiter.engine.observers.callSafely(() => stops.push(httpLimiter.controls.observe(observerOf)))
    }
    return httpLimiter
  }

  controls(): HttpControls<Request, RouteOption> {
    const { store } = this.main.engine
    return {
      ...createHttpControls(this.main),
      peek: promisifyIfShared(store, (key, { route, ...options }: PeekOptions & RouteOption = {}) =>
        this.getRouteControls(route).peek(key, options),
      ),
      reset: promisifyIfShared(store, (key, { route, ...options }: ResetOptions & RouteOption = {}) =>
        this.getRouteControls(route).reset(key, options),
      ),
      usage: promisifyIfShared(store, (request, { route }: RouteOption = {}) =>
        this.getRouteControls(route).usage(request),
      ),
      decision: (request) =>
        this.all()
          .map((httpLimiter) => httpLimiter.decision(request))
          .find(Boolean),
      observe: (observerOf) => this.observe(observerOf),
      close: () => this.close(),
    }
  }

  getRouteControls(route: string | undefined): HttpControls<Request> {
    const httpLimiter =
      route === undefined ? this.main : this.members.find((each) => each.route === route)?.httpLimiter
    if (httpLimiter !== undefined) return createHttpControls(httpLimiter)
    const routes = new Set(this.members.map((member) => member.route))
    const fix = `Name a route that has a limit of its own: ${[...routes].join(', ') || 'none has'}.`
    throw new SpillwayError('SPILLWAY_UNKNOWN_LIMIT', 'route', route, fix)
  }

  async close(others: readonly HttpLimiter<Request, Response>[] = []): Promise<void> {
    await Promise.all([...this.all(), ...others].map(({ controls }) => controls.close()))
  }

  private observe(observerOf: ObserverFactory): () => void {
    const entry = { observerOf, stops: this.all().map(({ controls }) => controls.observe(observerOf)) }
    this.observations.add(entry)
    return () => {
      this.observations.delete(entry)
      for (const stop of entry.stops) stop()
    }
  }

  private all(): HttpLimiter<Request, Response>[] {
    return [this.main, ...this.members.map(({ httpLimiter }) => httpLimiter)]
  }
}
