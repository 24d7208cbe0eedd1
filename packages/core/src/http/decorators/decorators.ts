import { invalidOption } from '../../options/errors.js'
import type { Adapter } from '../adapter.js'
import { HttpLimiter } from '../http-limiter.js'
import { type HttpControls, createHttpControls } from '../controls.js'
import { rejectMountedFields } from './mounted-fields.js'
import { copyMetadata, copyProperties } from './metadata.js'
import { NEST_ADVICE, rejectUnsupportedNestHandler } from './nest-handlers.js'
import type { HttpLimiterOptions } from '../options.js'

type Method = (this: unknown, ...args: unknown[]) => unknown
type Call = (args: unknown[]) => unknown
type Class = new (...args: unknown[]) => object

/** The class and name of a method, which only `experimentalDecorators` provides. */
interface Member {
  readonly owner: object
  readonly name: string | symbol
}

/** Works on a class or a method, as a standard decorator and under `experimentalDecorators`. */
export interface Decorator {
  <Target>(target: Target, context: ClassDecoratorContext | ClassMethodDecoratorContext): Target
  <Descriptor extends PropertyDescriptor>(
    prototype: object,
    name: string | symbol,
    descriptor: Descriptor,
  ): Descriptor
  <Target extends abstract new (...args: never[]) => unknown>(target: Target): Target
}

/** How a framework calls its handlers. */
export interface HandlerStyle<Request extends object, Response> {
  readonly adapter: Adapter<Request, Response>
  /** Returns the request if `args` are a handler's arguments. */
  requestIn(args: readonly unknown[]): Request | undefined
  /**
   * Runs the limiter on a handler's arguments, then `proceed` if the request is allowed. Returns what the framework
   * expects.
   */
  intercept(
    httpLimiter: HttpLimiter<Request, Response>,
    args: readonly unknown[],
    proceed: () => unknown,
  ): unknown
}

const exempt = new WeakSet<object>()

/** Exempts a method from the limit of its class. */
export function SkipRateLimit(): Decorator {
  return createDecorator('SkipRateLimit', (method) => (exempt.add(method), method), undefined)
}

export function createRateLimitDecorator<Request extends object, Response>(
  style: HandlerStyle<Request, Response>,
  options: HttpLimiterOptions<Request>,
): Decorator & HttpControls<Request> {
  const httpLimiter = new HttpLimiter(style.adapter, options)
  const limitMethod = (method: Method, declared?: Member): Method => {
    if (declared) rejectUnsupportedNestHandler(declared.owner, declared.name, method)
    return wrapMethod(method, (args, call) => {
      if (style.requestIn(args) !== undefined) return style.intercept(httpLimiter, args, () => call(args))
      throw invalidOption(
        'RateLimit',
        method.name,
        `The method must be called with the framework's handler arguments. ${NEST_ADVICE}`,
      )
    })
  }

  // Methods call each other, with and without the request. Only the first that a request reaches is a handler.
  const entered = new WeakSet<Request>()
  const limitMember = (method: Method): Method =>
    wrapMethod(method, (args, call) => {
      const request = style.requestIn(args)
      if (request === undefined || entered.has(request)) return call(args)
      entered.add(request)
      if (exempt.has(method)) return callExempt(call, args, () => entered.delete(request))
      return style.intercept(httpLimiter, args, () => call(args))
    })

  const decorate = createDecorator('RateLimit', limitMethod, (target, context) =>
    limitClass(target, limitMember, context),
  )
  return Object.assign(decorate, createHttpControls(httpLimiter))
}

/**
 * An exempt method may be middleware or a hook, and must not exempt the handler after it. So its turn ends when it
 * calls `next` or `done`, or when its promise settles.
 */
function callExempt(call: Call, args: unknown[], endTurn: () => void): unknown {
  const wrapNext =
    (next: Method): Method =>
    (...given) => {
      endTurn()
      return next(...given)
    }
  const result = call(args.map((arg) => (typeof arg === 'function' ? wrapNext(arg as Method) : arg)))
  return result instanceof Promise ? result.finally(endTurn) : result
}

/** Distinguishes standard from experimental decorators by their arguments. */
function createDecorator(
  name: string,
  onMethod: (method: Method, declared?: Member) => Method,
  onClass: ((target: Class, context?: ClassDecoratorContext) => Class) | undefined,
): Decorator {
  return ((
    target: unknown,
    context?: string | symbol | DecoratorContext,
    descriptor?: PropertyDescriptor,
  ) => {
    const kind = typeof context === 'object' ? context.kind : context === undefined ? 'class' : 'member'
    if (kind === 'class' && onClass)
      return onClass(target as Class, context as ClassDecoratorContext | undefined)
    if (kind === 'method') return onMethod(target as Method)
    if (typeof descriptor?.value === 'function') {
      const declared = { owner: (target as object).constructor, name: context as string | symbol }
      return { ...descriptor, value: onMethod(descriptor.value as Method, declared) }
    }
    const member = typeof context === 'object' ? context.name : context
    throw invalidOption(name, member ?? target, `Put it on a method${onClass ? ' or a class' : ''}.`)
  }) as Decorator
}

/** The wrapper keeps what other decorators put on the method, such as its route and its guards. */
function wrapMethod(method: Method, around: (args: unknown[], call: Call) => unknown): Method {
  function wrapped(this: unknown, ...args: unknown[]): unknown {
    return around(args, (given) => method.apply(this, given))
  }
  if (exempt.has(method)) exempt.add(wrapped)
  copyProperties(method, wrapped)
  copyMetadata(method, wrapped)
  return wrapped
}

function limitClass(
  target: Class,
  limit: (method: Method) => Method,
  context?: ClassDecoratorContext,
): Class {
  const prototype = target.prototype as Record<string | symbol, unknown>
  const limitAll = (owner: object, methods: Map<string | symbol, Method>): void => {
    for (const [key, method] of methods) {
      Reflect.defineProperty(owner, key, { value: limit(method), writable: true, configurable: true })
    }
  }
  const members = listMethods(prototype, Object.prototype)
  for (const [name, method] of members)
    if (!exempt.has(method)) rejectUnsupportedNestHandler(target, name, method)
  /** Set while the first instance is being constructed. */
  let called: Set<Method> | undefined
  const trackCalls = (method: Method): Method =>
    wrapMethod(method, (args, call) => (called?.add(method), call(args)))
  limitAll(prototype, new Map([...members].map(([key, method]) => [key, trackCalls(method)])))
  limitAll(target, listMethods(target, Function.prototype))
  // A standard decorator runs before the static fields are set.
  context?.addInitializer(function () {
    limitAll(this, listMethods(this, Function.prototype))
  })

  // Arrow functions in fields exist only once an instance does. A bound copy of a method is limited already.
  let isChecked = false
  const limited = class extends target {
    constructor(...args: unknown[]) {
      called = isChecked ? undefined : new Set()
      super(...args)
      const own = [...listMethods(this, Object.getPrototypeOf(this) as object)]
      const fields = new Map(own.filter(([key]) => !(key in prototype)))
      if (called !== undefined) {
        const names = [...fields].flatMap(([key, field]) => (exempt.has(field) ? [] : key))
        rejectMountedFields(names, { target, functions: [...members.values(), ...fields.values()], called })
      }
      ;[isChecked, called] = [true, undefined]
      limitAll(this, fields)
    }
  }
  copyMetadata(target, limited)
  return Object.defineProperty(limited, 'name', { value: target.name })
}

/** Excludes a router, a client or a class that is stored in a field. */
function isPlainArrow(value: Method): boolean {
  return !Object.hasOwn(value, 'prototype') && Object.keys(value).length === 0
}

/** The functions of `owner` and of its prototypes short of `end`. The nearest of each name wins. */
function listMethods(owner: object, end: object): Map<string | symbol, Method> {
  const seen = new Set<string | symbol>(['constructor'])
  const methods = new Map<string | symbol, Method>()
  for (
    let level: object | null = owner;
    level !== null && level !== end;
    level = Reflect.getPrototypeOf(level)
  ) {
    for (const key of Reflect.ownKeys(level)) {
      const { value, enumerable } = Reflect.getOwnPropertyDescriptor(
        level,
        key,
      ) as TypedPropertyDescriptor<unknown>
      const isMethod = typeof value === 'function' && (!enumerable || isPlainArrow(value as Method))
      if (isMethod && !seen.has(key)) methods.set(key, value as Method)
      seen.add(key)
    }
  }
  return methods
}
