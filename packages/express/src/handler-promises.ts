// Express does not give a middleware the promise of the handlers after it. Only its router's layers see that.
import type { ServerResponse } from 'node:http'
import { getHandlerRun } from '@spillway/core/adapter'
import type { Request } from 'express'

type Handler = (request: unknown, response: ServerResponse, next: unknown) => unknown

interface Layer {
  handle: Handler
}

/** Express 4 keeps its router in `_router`, and 5 in `router`. */
type App = Partial<Record<'_router' | 'router', { readonly stack?: readonly Layer[] }>>

/** Registered, so that the CommonJS and ES module builds wrap a prototype once between them. */
const IS_WRAPPED = Symbol.for('spillway.followsHandlers')
/** In Express 5 and in Express 4. */
const DISPATCH_METHODS = ['handleRequest', 'handle_request']

/** From now on, every layer of the request's copy of Express reports its handler's promise, for requests that hold a slot. */
export function followHandlerPromises(request: Request): void {
  const app = request.app as unknown as App | undefined
  const layer = (app?._router ?? app?.router)?.stack?.[0]
  if (layer === undefined || IS_WRAPPED in layer) return
  const prototype = Object.getPrototypeOf(layer) as Record<string | symbol, unknown>
  prototype[IS_WRAPPED] = true
  for (const name of DISPATCH_METHODS.filter((each) => each in prototype)) {
    const dispatch = prototype[name] as Handler
    prototype[name] = function (this: Layer, ...args: Parameters<Handler>): unknown {
      const run = getHandlerRun(args[1])
      const { handle } = this
      // A handler with four parameters is for errors, and is not called here.
      if (run === undefined || handle.length > 3) return dispatch.apply(this, args)
      // The layer reads `handle` and calls it at once, so no other code sees the replacement.
      this.handle = (...handlerArgs) => {
        this.handle = handle
        return run.call(() => handle(...handlerArgs))
      }
      return dispatch.apply(this, args)
    }
  }
}
