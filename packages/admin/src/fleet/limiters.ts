import { isDeepStrictEqual } from 'node:util'
import { type Observed, type Observer, SpillwayError } from '@spillway/core'
import { conflictingOption, ENGINE, type Engine, invalidOption, type Limit } from '@spillway/core/internal'

/** A limiter, a middleware, a decorator, Fastify's `app.rateLimit` or Nest's `RateLimitService`. */
export interface Administrable {
  observe(createObserver: (observed: Observed) => Observer): () => void
}

export interface LimitChoice {
  /** The limit's name. Optional if there is only one limit. */
  limit?: string | undefined
  /** For a route that has a limit of its own, as in `'GET /users/:id'`. */
  route?: string | undefined
}

/** The limiter itself, or one of its routes. */
export interface ManagedLimiter {
  readonly name: string
  readonly route: string | undefined
  /** For a route that shares its buckets by a name of its own, as on Nest, that name as it is stored. Otherwise `''`. */
  readonly owner: string
  readonly engine: Engine<unknown>
}

/** One limit of a `ManagedLimiter`. */
export interface Target extends ManagedLimiter {
  /** The limit as configured, without overrides. */
  readonly limit: Limit<unknown>
}

const administered = new WeakSet<object>()

/** The limiters that one admin manages. Routes may register at any time. */
export class LimiterRegistry {
  readonly managedLimiters: ManagedLimiter[] = []
  readonly main: ManagedLimiter
  private readonly limiter: Administrable
  private stopObserving: (() => void) | undefined = undefined

  constructor(limiter: Administrable) {
    const found: ManagedLimiter[] = []
    if (typeof (Object(limiter) as Partial<Administrable>).observe === 'function')
      limiter.observe((observed) => (found.push(createManagedLimiter(observed)), {}))()
    if (found[0]?.engine === undefined)
      throw invalidOption(
        'limiter',
        limiter,
        "Give a limiter, a middleware, a decorator or Fastify's app.rateLimit.",
      )
    this.main = found[0]
    this.limiter = limiter
    if (administered.has(this.main.engine))
      throw conflictingOption(
        'limiter',
        this.main.name,
        'The limiter has an admin already. Use that admin, or close() it first.',
      )
  }

  /** Calls `join` for each current and future `ManagedLimiter`. */
  attach(join: (managedLimiter: ManagedLimiter) => Observer): void {
    administered.add(this.main.engine)
    this.stopObserving = this.limiter.observe((observed) => {
      const managedLimiter = createManagedLimiter(observed, this.main)
      this.managedLimiters.push(managedLimiter)
      return join(managedLimiter)
    })
  }

  detach(): void {
    administered.delete(this.main.engine)
    this.stopObserving?.()
    for (const { engine } of this.managedLimiters) engine.setRules(undefined)
  }

  /** Routes that share their buckets count once. */
  listTargets(): Target[] {
    const all = this.managedLimiters.flatMap(createTargets)
    return Array.from(Map.groupBy(all, ({ limit }) => limit.identity.keyspace).values(), (alike) => alike[0]!)
  }

  /** Returns the targets that match the choice: the main limiter's first, then its routes'. */
  findMatching({ limit: name, route }: LimitChoice): Target[] {
    const isNamed = ({ limit }: Target): boolean => name === undefined || limit.name === trimKey(name)
    const onRoute = this.managedLimiters
      .filter((managedLimiter) => managedLimiter.route === trimKey(route))
      .flatMap(createTargets)
      .filter(isNamed)
    return onRoute.length > 0 || route !== undefined ? onRoute : this.listTargets().filter(isNamed)
  }

  /** Throws unless there is exactly one candidate. */
  selectOne(choice: LimitChoice, candidates: readonly Target[] = this.findMatching(choice)): Target {
    if (candidates.length === 1) return candidates[0]!
    const names = (candidates.length > 0 ? candidates : this.listTargets()).map(
      ({ limit, route }) => `'${limit.name}'${route === undefined ? '' : ` with route '${route}'`}`,
    )
    const option =
      choice.route === undefined || this.managedLimiters.some(({ route }) => route === trimKey(choice.route))
        ? 'limit'
        : 'route'
    throw new SpillwayError(
      'SPILLWAY_UNKNOWN_LIMIT',
      option,
      choice[option],
      `Name one of the limits: ${names.join(', ')}.`,
    )
  }
}

/** Whether `a` and `b` have the same `key` option, and so identify clients in the same way. */
export function hasSameKeyKind(a: Limit<unknown>, b: Limit<unknown>): boolean {
  return isDeepStrictEqual(a.key.value, b.key.value)
}

export function trimKey<Value>(value: Value): Value {
  return typeof value === 'string' ? (value.trim() as Value) : value
}

/** The name under which the limiter's buckets are stored. */
export function getStoredName(engine: Engine<unknown>): string {
  return engine.limits.configuredLimits[0]!.identity.keyspace.split('/')[0]!
}

function createTargets(managedLimiter: ManagedLimiter): Target[] {
  return managedLimiter.engine.limits.configuredLimits.map((limit) => ({ ...managedLimiter, limit }))
}

function createManagedLimiter(observed: Observed, main?: ManagedLimiter): ManagedLimiter {
  const { name, route } = observed
  const engine = Reflect.get(observed, ENGINE) as Engine<unknown>
  if (main === undefined || route === undefined) return { name, route, owner: '', engine }
  const stored = getStoredName(engine)
  // A route's own buckets have the route between the two names, and those of an unnamed limiter start with `?`.
  const isShared = /^[^?/][^/]*\/[^/]+(?:$|\/=)/.test(engine.limits.configuredLimits[0]!.identity.keyspace)
  const hasOwnRules = isShared && stored !== getStoredName(main.engine) && engine.store.board !== undefined
  return { name, route, owner: hasOwnRules ? stored : '', engine }
}
