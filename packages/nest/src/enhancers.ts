// Nest runs global guards, then class guards, then method guards. These are Spillway's class and method enhancers.
import type { CanActivate, ExecutionContext } from '@nestjs/common'
import { SpillwayError } from '@spillway/core'
import type { MaybePromise } from '@spillway/core/adapter'

export const GUARDS = '__guards__'
export const INTERCEPTORS = '__interceptors__'
export const FILTERS = '__exceptionFilters__'

/** Set by `ModuleGuard`: the limits to run after the app's guards have passed. */
export const REST: unique symbol = Symbol.for('spillway.afterGuards')

export interface Entered {
  [REST]?: () => MaybePromise<boolean>
}

/** Without the module, a decorator would silently limit nothing. */
export class RequiresModule implements CanActivate {
  canActivate(context: ExecutionContext): boolean {
    if ((context as Entered)[REST] !== undefined) return true
    // A microservice's message is never limited, and a hybrid app runs it without the module's guard.
    if (context.getType() === 'rpc') return true
    const handler = `${context.getClass().name}.${context.getHandler().name}`
    throw new SpillwayError(
      'SPILLWAY_INVALID_OPTION',
      'RateLimit',
      handler,
      'Import SpillwayModule.forRoot() in the app.',
    )
  }
}

export class AfterGuards implements CanActivate {
  canActivate(context: ExecutionContext & Entered): MaybePromise<boolean> {
    return context[REST]?.() ?? true
  }
}

/** Inserts an enhancer first or last on a class or a method, replacing any of the same kind from an earlier app. */
export function insertEnhancer(
  kind: string,
  enhancer: object,
  where: 'first' | 'last',
  target: object,
): void {
  const present = (Reflect.getMetadata(kind, target) ?? []) as (object | undefined)[]
  const others = present.filter((other) => other?.constructor !== enhancer.constructor)
  Reflect.defineMetadata(kind, where === 'first' ? [enhancer, ...others] : [...others, enhancer], target)
}
