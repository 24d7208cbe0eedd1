// The decorators only set metadata, on the class rather than on the method's function, which another decorator may
// replace.
import { createParamDecorator, type Type } from '@nestjs/common'
import { SpillwayError } from '@spillway/core'
import { checkHttpOptions, type HttpLimiterOptions } from '@spillway/core/adapter'
import { type NestRequest, OPERATION } from './adapter.js'
import { GUARDS, insertEnhancer, RequiresModule } from './enhancers.js'

export interface RateLimitOptions<Request = NestRequest> extends HttpLimiterOptions<Request> {
  /** Decide after the app's guards, for a key that comes from authentication. Requests that they refuse do not count. */
  afterGuards?: boolean | undefined
}

export type Decorator = ClassDecorator & MethodDecorator

export interface Declaration {
  readonly options: RateLimitOptions
}

/** The decorators declared on one class or method. */
export interface Declared {
  readonly limits: readonly Declaration[]
  readonly skips: boolean
}

const DECLARED = 'spillway:declared'

/** Adds a limit to a controller, resolver or gateway, or to one of its handlers. */
export function RateLimit<Request = NestRequest>(options: RateLimitOptions<Request> = {}): Decorator {
  checkHttpOptions(options, 'RateLimit', ['afterGuards'])
  const declaration = { options } as Declaration
  return (target: object, name?: string | symbol, descriptor?: PropertyDescriptor) => {
    const handler = name === undefined ? target : (descriptor?.value as unknown)
    if (typeof handler !== 'function')
      throw new SpillwayError('SPILLWAY_INVALID_OPTION', 'RateLimit', name, 'Put it on a method or a class.')
    insertEnhancer(GUARDS, new RequiresModule(), 'last', handler)
    // Decorators run from the bottom up, and limits from the top down.
    addDeclaration(target, name, ({ limits }) => ({ limits: [declaration, ...limits] }))
  }
}

/** Lifts the module's limit, and on a handler its class's too. A `@RateLimit` beside it still applies. */
export function SkipRateLimit(): Decorator {
  return (target: object, name?: string | symbol) => addDeclaration(target, name, () => ({ skips: true }))
}

/** Gives a handler the decision of the last limit that its call passed through. */
export const RateLimitDecision: () => ParameterDecorator = createParamDecorator((_, context) => {
  const args = context.getArgs<(Partial<NestRequest> | undefined)[]>()
  const request =
    context.getType() === 'http' ? args[0] : args.findLast((arg) => OPERATION in (Object(arg) as object))
  return request?.rateLimit
})

export function getDeclarations(target: Type | object, name?: string | symbol): Declared {
  return (
    (Reflect.getOwnMetadata(DECLARED, target, name!) as Declared | undefined) ?? { limits: [], skips: false }
  )
}

function addDeclaration(
  target: object,
  name: string | symbol | undefined,
  change: (old: Declared) => Partial<Declared>,
): void {
  const old = getDeclarations(target, name)
  Reflect.defineMetadata(DECLARED, { ...old, ...change(old) }, target, name!)
}
