import type { Decorator } from '@spillway/core/adapter'

/** What differs between the frameworks. `Args` are a handler's arguments. */
interface Dialect<Args extends unknown[]> {
  limit(rate: string): Decorator
  /** Has a queue, and a clock that stands still. */
  queued: Decorator
  SkipRateLimit(): Decorator
  send(args: Args, text: string): unknown
  /** Hands the request on, as middleware or a hook does. */
  next(args: Args): unknown
}

/** Defines the controllers afresh, and returns their handlers by name. */
export function defineControllers<Args extends unknown[]>({
  limit,
  queued,
  SkipRateLimit,
  send,
  next,
}: Dialect<Args>) {
  class Methods {
    readonly #text = 'private'

    @limit('1/h')
    limited(...args: Args) {
      return send(args, this.#text)
    }

    free(...args: Args) {
      return send(args, 'free')
    }

    @queued
    async waiting(...args: Args) {
      return send(args, 'waited')
    }

    @limit('1/h')
    async failing(...args: Args) {
      throw new Error(`Failed with ${args.length} arguments`)
    }
  }

  class Base {
    inherited(...args: Args) {
      return send(args, 'inherited')
    }
  }

  @limit('2/h')
  class Whole extends Base {
    static staticArrow = (...args: Args) => send(args, 'staticArrow')

    arrow = (...args: Args) => send(args, this.shout('arrow'))

    constructor(private readonly text: string) {
      super()
      this.bound = this.bound.bind(this)
    }

    static staticMethod(...args: Args) {
      return send(args, 'staticMethod')
    }

    method(...args: Args) {
      return this.inherited(...args)
    }

    bound(...args: Args) {
      return send(args, this.text)
    }

    @limit('1/h')
    tighter(...args: Args) {
      return send(args, 'tighter')
    }

    @SkipRateLimit()
    async skipped(...args: Args) {
      await Promise.resolve()
      return this.inherited(...args)
    }

    @SkipRateLimit()
    @limit('3/h')
    own(...args: Args) {
      return send(args, 'own')
    }

    @SkipRateLimit()
    middleware(...args: Args) {
      return next(args)
    }

    shout(text: string) {
      return text.toUpperCase()
    }
  }

  const methods = new Methods()
  const whole = new Whole('bound')
  type Handler = (...args: Args) => unknown
  const handlers: Record<string, Handler> = {
    limited: methods.limited.bind(methods),
    free: methods.free.bind(methods),
    waiting: methods.waiting.bind(methods),
    failing: methods.failing.bind(methods),
    method: whole.method.bind(whole),
    inherited: whole.inherited.bind(whole),
    arrow: whole.arrow,
    bound: whole.bound,
    staticMethod: Whole.staticMethod,
    staticArrow: Whole.staticArrow,
    tighter: whole.tighter.bind(whole),
    skipped: whole.skipped.bind(whole),
    own: whole.own.bind(whole),
  }
  const middleware: Handler = whole.middleware.bind(whole)
  return { handlers, middleware, methods, whole }
}
