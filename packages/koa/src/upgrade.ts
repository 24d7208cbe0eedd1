import type { IncomingMessage } from 'node:http'
import type { Duplex } from 'node:stream'
import { type HttpLimiter, checkUpgrade } from '@spillway/core/adapter'
import type Koa from 'koa'
import type { Context } from 'koa'
import { runLimiter } from './adapter.js'

/** Runs the request through the app with the limiter as its only middleware. */
export async function limitUpgrade(
  httpLimiter: HttpLimiter<Context, Context>,
  request: IncomingMessage,
  socket: Duplex,
  given: object | undefined,
): Promise<boolean> {
  // eslint-disable-next-line no-restricted-syntax -- nothing else needs Koa itself, which a bundle may not hold.
  const app = given ?? new (await import('koa')).default()
  return checkUpgrade(request, socket, (response, proceed) => {
    const limit = (ctx: Context): Promise<unknown> =>
      runLimiter(httpLimiter, ctx, () => {
        ctx.respond = false
        proceed()
        return Promise.resolve()
      })
    const bare = Object.create(app, { middleware: { value: [limit] } }) as Koa
    void bare.callback()(request, response)
  })
}
