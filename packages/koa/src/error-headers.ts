import { isKeptOnError } from '@spillway/core/adapter'
import type { Context } from 'koa'

/** Registered, so that the CommonJS and ES module builds do not wrap each other. */
const KEEPS_HEADERS = Symbol.for('spillway.keepsHeaders')

interface ErrorHandling {
  onerror: ((this: Context, error: unknown) => void) & { [KEEPS_HEADERS]?: true }
}

/**
 * Koa's error handler removes every header, then sets the error's own. Apps reuse and freeze errors, so ours
 * are not written on the error: the handler is kept from removing them. It is wrapped once, on `app.context`,
 * unless this request has one of its own.
 */
export function keepLimitHeadersOnError(ctx: Context): void {
  const { onerror } = ctx as ErrorHandling
  if (onerror[KEEPS_HEADERS] !== true) wrapErrorHandler(ctx, onerror)
}

function wrapErrorHandler(ctx: Context, onerror: ErrorHandling['onerror']): void {
  const owner = (Object.hasOwn(ctx, 'onerror') ? ctx : Object.getPrototypeOf(ctx)) as ErrorHandling
  owner.onerror = function (error) {
    if (error !== null && error !== undefined) protectLimitHeaders(this)
    onerror.call(this, error)
  }
  owner.onerror[KEEPS_HEADERS] = true
}

function protectLimitHeaders(ctx: Context): void {
  const remove = ctx.res.removeHeader.bind(ctx.res)
  ctx.res.removeHeader = (name) => {
    if (!isKeptOnError(name, ctx)) remove(name)
  }
}
