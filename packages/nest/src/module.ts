import type { DynamicModule, FactoryProvider, ModuleMetadata, Provider, Type } from '@nestjs/common'
import { ApplicationConfig, HttpAdapterHost, ModulesContainer } from '@nestjs/core'
import { SpillwayError } from '@spillway/core'
import {
  checkFunction,
  checkHttpOptions,
  checkOptionNames,
  type HttpControls,
  type RouteOption,
} from '@spillway/core/adapter'
import type { NestRequest } from './adapter.js'
import { recordHandshakes } from './connections.js'
import { AfterGuards, FILTERS, GUARDS, INTERCEPTORS, insertEnhancer } from './enhancers.js'
import { followHandlerPromises } from './handler-promises.js'
import { recordGraphqlSources } from './graphql-context.js'
import { listClasses, listHandlers } from './handlers.js'
import { ModuleGuard } from './module-guard.js'
import { ProducerInterceptor, returnsObservable } from './observable-producer.js'
import { Plans, type SpillwayOptions } from './plans.js'
import { RefusalFilter } from './refusal.js'
import { createStartupCheck } from './startup-check.js'

export interface SpillwayAsyncOptions<Request = NestRequest> {
  imports?: ModuleMetadata['imports']
  inject?: FactoryProvider['inject']
  useFactory: (...dependencies: never[]) => SpillwayOptions<Request> | Promise<SpillwayOptions<Request>>
}

/* eslint-disable @typescript-eslint/no-extraneous-class, @typescript-eslint/no-unsafe-declaration-merging -- Nest's tokens are classes. */

/** The controls of the module's limit. Its counts, events and metrics take in the decorators' limits too. */
export interface RateLimitService extends HttpControls<NestRequest, RouteOption> {
  /** The controls of a decorator's limit, by where it is written: `'Reports'` or `'Reports.create'`. */
  route(name: string): HttpControls<NestRequest>
}

export abstract class RateLimitService {}

export class SpillwayModule {
  /** Limits every handler of the app: by default, 100 a minute for each client address. */
  static forRoot<Request = NestRequest>(options: SpillwayOptions<Request> = {}): DynamicModule {
    return createModule({ provide: OPTIONS, useFactory: () => options })
  }

  static forRootAsync<Request = NestRequest>(options: SpillwayAsyncOptions<Request>): DynamicModule {
    checkOptionNames(options, ['imports', 'inject', 'useFactory'], 'forRootAsync')
    const { imports = [], inject = [], useFactory } = options
    checkFunction(useFactory, 'useFactory')
    return {
      ...createModule({ provide: OPTIONS, inject, useFactory: useFactory as FactoryProvider['useFactory'] }),
      imports,
    }
  }
}

/* eslint-enable */

const OPTIONS = Symbol('SpillwayOptions')
const refusalFilter = new RefusalFilter()

function createModule(options: Provider): DynamicModule {
  const inject = [OPTIONS, ModulesContainer, ApplicationConfig, HttpAdapterHost]
  const service = { provide: RateLimitService, inject, useFactory: install }
  const providers = [options, service, createStartupCheck(OPTIONS)]
  return { module: SpillwayModule, global: true, providers, exports: [RateLimitService] }
}

/**
 * Runs during provider instantiation, before the app's global guards and filters are added and its routes are bound.
 */
function install(
  options: SpillwayOptions,
  modules: ModulesContainer,
  config: ApplicationConfig,
  host: HttpAdapterHost,
): RateLimitService & { onModuleInit(): void; onModuleDestroy(): Promise<void> } {
  checkHttpOptions(options, 'SpillwayModule', ['global', 'afterGuards'])
  if (config.getGlobalGuards().some((other) => other instanceof ModuleGuard)) {
    const fix = 'The app has it already. Import it once, and add limits with @RateLimit.'
    throw new SpillwayError('SPILLWAY_CONFLICTING_OPTIONS', 'imports', 'SpillwayModule', fix)
  }
  const plans = new Plans(options)
  const guard = new ModuleGuard(plans, host)
  config.addGlobalGuard(guard)
  config.addGlobalFilter(refusalFilter)

  let knownClasses = new Set<Type>()
  // Runs again later, for the classes of the instances that factories return.
  const registerHandlers = (): void => {
    const classes = listClasses(modules).difference(knownClasses)
    knownClasses = knownClasses.union(classes)
    for (const handler of classes.values().flatMap(listHandlers)) {
      if (plans.add(handler).after.length > 0)
        insertEnhancer(GUARDS, new AfterGuards(), 'last', handler.method)
      const { owner, name, method, kinds } = handler
      if (
        plans.hasSlots &&
        kinds.includes('http') &&
        returnsObservable(owner.prototype as object, name, method)
      )
        insertEnhancer(INTERCEPTORS, new ProducerInterceptor(), 'last', method)
      if (!kinds.includes('ws')) continue
      // Global filters do not cover gateways, and nor do Nest 11's global guards.
      insertEnhancer(GUARDS, guard, 'first', handler.owner)
      insertEnhancer(FILTERS, refusalFilter, 'first', handler.owner)
    }
  }
  registerHandlers()
  recordHandshakes(config)
  // An app with no HTTP server has no adapter.
  if (plans.hasSlots && (host.httpAdapter as object | null)) followHandlerPromises(host.httpAdapter)
  const { registry } = plans
  // Waiters are rejected before Nest waits for the server's connections to close.
  return {
    ...registry.controls(),
    route: (name) => registry.getRouteControls(name),
    onModuleInit() {
      registerHandlers()
      recordGraphqlSources(modules, host)
    },
    onModuleDestroy: () => registry.close(),
  }
}
