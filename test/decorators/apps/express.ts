import { createServer } from 'node:http'
import { queue, RateLimit, SkipRateLimit } from '@spillway/express'
import type { default as express, NextFunction, Request, Response } from 'express'
import { defineControllers } from './controllers.js'

export function build(create: typeof express, clock: () => number) {
  const queued = RateLimit({ rate: '1/10ms', clock, onLimit: queue({ maxWait: '20s', maxPerKey: 1 }) })
  const controllers = defineControllers<[Request, Response, NextFunction]>({
    limit: (rate) => RateLimit({ rate }),
    queued,
    SkipRateLimit,
    send: ([, res], text) => res.send(text),
    next: ([, , next]) => next(),
  })
  const app = create().set('env', 'test')
  for (const [name, handler] of Object.entries(controllers.handlers)) {
    app.get(`/${name}`, handler)
    app.get(`/middleware/${name}`, controllers.middleware, handler)
  }
  return { ...controllers, queued, server: createServer(app) }
}
