// Sets an engine up from its options, with the controls that a limiter and a middleware have in common.
import type { KeySource } from '../keys/key.js'
import { conflictingOption, invalidOption, toError } from '../options/errors.js'
import type { MaybePromise } from '../options/maybe-async.js'
import { checkFunction, orDefault, readInteger } from '../options/option-checks.js'
import { checkRuntime } from '../platform/runtime.js'
import { memoryStore } from '../stores/memory/memory-store.js'
import { getEpochClock, type Store, type StoreStats } from '../stores/store.js'
import { type LimitDecision, toLimitDecisions } from '../limiter/decision.js'
import type { Engine } from '../limiter/engine.js'
import type { Limit } from '../limiter/limit.js'
import { LimitSet } from '../limiter/limit-set.js'
import type { Observed, ObserverFactory } from '../limiter/observers.js'
import type { LimiterOptions, LimitSettings, Timing } from '../limiter/options.js'
import { composeEngine } from './compose-engine.js'
import { readLimits } from './read-limits.js'
import type { Counts, EventName, Listener, Reporter } from '../limiter/reporter.js'

export interface Stats extends Counts, StoreStats {}

export interface Controls<Subject, T extends Timing = Timing> {
  /** Changes a limit from the next call on; what was spent stays spent. `limit` names one of `limits`. */
  update(changes: LimitSettings<Subject, T>, limit?: string): void
  /** Returns a function that removes the listener. */
  on<Name extends EventName>(event: Name, listener: Listener<Subject, Name>): () => void
  /** For metrics: asks for an observer of the limiter, and of each route with its own limits. Returns a way to stop. */
  observe(createObserver: ObserverFactory): () => void
  stats(): Stats
  /** Refuses all waiters, and releases the limiter's timers. Safe to call twice. */
  close(): Promise<void>
}

/** Makes a limiter part of another: it has buckets of its own, but in its parent's store unless it names one. */
export interface ParentScope<Subject> {
  readonly parent: Engine<Subject>
  /** Names it in metrics. */
  readonly route: string
  /** Sets its buckets apart from the parent's. */
  readonly scope: readonly string[]
}

export interface EngineSetup<Subject> {
  readonly engine: Engine<Subject>
  readonly controls: Controls<Subject>
  readonly ipv6Subnet: number
}

/** By this, the admin package reaches the limiter behind an `Observed`. */
export const ENGINE: unique symbol = Symbol.for('spillway.engine')

export function createEngine<Subject>(
  options: LimiterOptions<Subject>,
  source: KeySource<Subject>,
  reporter: Reporter<Subject>,
  parentScope?: ParentScope<Subject>,
): EngineSetup<Subject> {
  checkRuntime()
  checkStore(options)
  const given = options.store ?? (options.clock === undefined ? parentScope?.parent.store : undefined)
  const store = given ?? memoryStore({ clock: options.clock })
  const ipv6Subnet = readInteger(orDefault(options.ipv6Subnet, 56), 'ipv6Subnet', 1, 128)
  const epochMs = options.store && getEpochClock(store)
  const limits = new LimitSet(
    readLimits(
      options,
      { source, ipv6Subnet, reporter, epochMs, isShared: store.shared },
      parentScope?.scope ?? [],
    ),
    options,
  )
  const engine = composeEngine(limits, store, reporter, parentScope?.parent)
  const names = { name: options.name?.trim() ?? 'default', route: parentScope?.route }

  const controls: Controls<Subject> = {
    update: (changes, limit) => engine.update(changes, limit),
    on: (event, listener) => reporter.on(event, listener),
    observe: (createObserver) =>
      addObserver(engine, createObserver, names, store !== parentScope?.parent.store),
    stats: () => ({ ...structuredClone(reporter.counts), ...store.stats() }),
    // Requests that are still arriving stay limited, so the buckets are left to the garbage collector.
    async close() {
      engine.closeQueue()
      if (engine.slots !== undefined) await engine.slots.close()
      // A memory store that was passed in may have other users, and only a new key would wake its sweeper.
      if (store.shared || given === undefined) await store.stopTimers?.(reporter)
    },
  }
  return { engine, controls, ipv6Subnet }
}

/** On a shared store, makes a method always return a promise, and its errors rejections. */
export function promisifyIfShared<First, Second, Result>(
  store: Store,
  method: (first: First, second?: Second) => MaybePromise<Result>,
): (first: First, second?: Second) => MaybePromise<Result> {
  if (!store.shared) return method
  // Not an async function, which would add two promises to every decision.
  return (first, second) => {
    try {
      return Promise.resolve(method(first, second))
    } catch (error) {
      return Promise.reject(toError(error))
    }
  }
}

function checkStore({ store, clock, name }: { store?: unknown; clock?: unknown; name?: unknown }): void {
  if (store === undefined) return
  const { apply, shared } = Object(store) as Partial<Store>
  if (typeof apply !== 'function' || typeof shared !== 'boolean') {
    throw invalidOption('store', store, 'Give a Spillway store, such as memoryStore().')
  }
  if (clock !== undefined) {
    throw conflictingOption('clock', clock, 'A store keeps its own time. Use memoryStore({ clock }).')
  }
  if (shared && name === undefined) {
    throw invalidOption(
      'name',
      name,
      'A limiter on a shared store needs a name: processes find its buckets by it.',
    )
  }
}

function addObserver<Subject>(
  engine: Engine<Subject>,
  createObserver: ObserverFactory,
  names: Pick<Observed, 'name' | 'route'>,
  reportsStore: boolean,
): () => void {
  checkFunction(createObserver, 'observe')
  const { store, observers, limits } = engine
  const observed: Observed = {
    ...names,
    limits: limits.all.map(({ name, key, identity, rateResolver }) => ({
      name,
      isGlobal: key.isGlobal,
      scale: () => identity.scale?.() ?? 1,
      slotsInUse: () => (rateResolver.isConcurrent ? engine.slots?.countInUse(name) : undefined),
      peek: () => getLimitStatus(limits.getByName(name), engine).catch(() => undefined),
    })),
    waiting: () => engine.queueSize,
    storeStats: () => (reportsStore ? store.stats() : undefined),
  }
  const observer = createObserver(Object.defineProperty(observed, ENGINE, { value: engine }))
  const remove = observers.add(observer)
  const stopObservingStore =
    store.shared && reportsStore
      ? store.observe?.({
          roundTrip: (ms) => observers.callSafely(() => observer.roundTrip?.(ms)),
          storeFailed: () => observers.callSafely(() => observer.storeFailed?.()),
        })
      : undefined
  return () => {
    remove()
    stopObservingStore?.()
  }
}

async function getLimitStatus<Subject>(
  limit: Limit<Subject>,
  engine: Engine<Subject>,
): Promise<LimitDecision | undefined> {
  const { key, rateResolver } = limit
  if (!key.isGlobal || rateResolver.fixed === undefined) return undefined
  // A priority above 0, so that a reserve counts as part of the balance.
  const bucketRequest = limit.createRequest(
    key.encodeKnown('') ?? '',
    limit.getCostSpec(rateResolver.fixed, 0, 1),
  )
  return toLimitDecisions(await engine.inspect([bucketRequest]))[0]
}
