import { createServer } from 'node:http'
import Router from '@koa/router'
import { queue, RateLimit, SkipRateLimit } from '@spillway/koa'
import type { Context, default as Koa, Next } from 'koa'
import { defineControllers } from './controllers.js'

export function build(create: typeof Koa, clock: () => number) {
  const queued = RateLimit({ rate: '1/10ms', clock, onLimit: queue({ maxWait: '20s', maxPerKey: 1 }) })
  const controllers = defineControllers<[Context, Next]>({
    limit: (rate) => RateLimit({ rate }),
    queued,
    SkipRateLimit,
    send: ([ctx], text) => (ctx.body = text),
    next: ([, next]) => next(),
  })
  const router = new Router()
  for (const [name, handler] of Object.entries(controllers.handlers)) {
    router.get(`/${name}`, handler)
    router.get(`/middleware/${name}`, controllers.middleware, handler)
  }
  const app = new create().use(router.routes())
  app.silent = true
  return { ...controllers, queued, server: createServer(app.callback()) }
}
