import { createServer } from 'node:http'
import byDefault, { cache, pass, queue, RateLimit, rateLimit, respond, SkipRateLimit } from '@spillway/koa'
import Koa, { type Context } from 'koa'

export function build() {
  const app = new Koa()
  app.use(byDefault())
  app.use(rateLimit({ rate: '1/h', key: (ctx) => ctx.hostname }))
  app.use((ctx) => {
    const remaining: number | undefined = ctx.state.rateLimit?.remaining
    ctx.body = { remaining }
  })
  return createServer(app.callback())
}

// @ts-expect-error Option functions get Koa's context, not `any`.
export const misconfigured = () => rateLimit({ key: (ctx) => ctx.request.nonsense })

const onLimit = [
  cache({ maxBytes: '1MiB', when: (ctx) => ctx.method === 'GET' }),
  queue({ maxWait: '2s', when: async (_ctx, decision) => decision.retryAfterMs < 500 }),
  pass({ when: (ctx) => ctx.hostname === 'localhost' }),
  respond((ctx, _next, decision) => (ctx.body = [ctx.hostname, decision.retryAfterMs])),
]

@RateLimit({ onLimit, priority: (ctx) => ctx.hostname.length })
export class Controller {
  @SkipRateLimit()
  @RateLimit({ rate: '5/min' })
  list(ctx: Context) {
    ctx.body = ctx.state.rateLimit
  }
}

// @ts-expect-error A handler gets the framework's arguments, not `any`.
export const badHandler = () => respond((ctx) => ctx.response.nonsense)

// @ts-expect-error So does `when`.
export const badCondition = () => queue({ when: (ctx) => ctx.request.nonsense })
