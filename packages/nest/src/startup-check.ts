// Nest never calls the factory of a provider with a request-scoped dependency at start-up, so nothing would be limited.
import type { FactoryProvider, OnModuleInit } from '@nestjs/common'
import { ModulesContainer } from '@nestjs/core'
import { SpillwayError } from '@spillway/core'

const SCOPE_FIX =
  'It is request-scoped, or depends on a provider that is, and the limits are created once, at start-up. ' +
  'Inject singletons only, and read per-request values in an option function, such as key: (req) => req.user.id.'

/** A singleton that fails `app.init()` if the provider `optionsToken` is request-scoped. */
export function createStartupCheck(optionsToken: symbol): FactoryProvider<OnModuleInit> {
  return {
    provide: Symbol('SpillwayStartupCheck'),
    inject: [ModulesContainer],
    useFactory: (modules: ModulesContainer) => ({
      onModuleInit() {
        for (const { providers } of modules.values()) {
          const options = providers.get(optionsToken)
          if (options === undefined || options.isDependencyTreeStatic()) continue
          const scoped = options.getCtorMetadata().find((dependency) => !dependency.isDependencyTreeStatic())
          throw new SpillwayError('SPILLWAY_INVALID_OPTION', 'inject', String(scoped?.name), SCOPE_FIX)
        }
      },
    }),
  }
}
