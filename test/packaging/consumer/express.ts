import { createServer } from 'node:http'
import byDefault, {
  cache,
  pass,
  queue,
  RateLimit,
  rateLimit,
  type RateLimitMiddleware,
  type RateLimitOptions,
  respond,
  SkipRateLimit,
  SpillwayError,
} from '@spillway/express'
import express, { type Request, type Response } from 'express'

export function build() {
  const app = express()
  app.use(byDefault())
  app.get('/', rateLimit({ rate: '1/h', key: (req) => req.hostname }), (req, res) => {
    const remaining: number | undefined = req.rateLimit?.remaining
    res.json({ remaining })
  })
  return createServer(app)
}

// @ts-expect-error Option functions get Express's request, not `any`.
export const misconfigured = () => rateLimit({ key: (req) => req.nonsense })

const onLimit = [
  cache({ maxBytes: '1MiB', when: (req) => req.method === 'GET' }),
  queue({ maxWait: '2s', when: async (_req, decision) => decision.retryAfterMs < 500 }),
  pass({ when: (req) => req.hostname === 'localhost' }),
  respond((req, res, _next, decision) => res.json([req.hostname, decision.retryAfterMs])),
]

@RateLimit({ onLimit, priority: (req) => req.hostname.length })
export class Controller {
  @SkipRateLimit()
  @RateLimit({ rate: '5/min' })
  list(req: Request, res: Response) {
    res.json(req.rateLimit)
  }
}

// @ts-expect-error A handler gets the framework's arguments, not `any`.
export const badHandler = () => respond((_req, res) => res.nonsense)

// @ts-expect-error So does `when`.
export const badCondition = () => queue({ when: (req) => req.nonsense })

export const typed = (options: RateLimitOptions): RateLimitMiddleware => rateLimit(options)
export const isOurs = (error: unknown): error is SpillwayError => error instanceof SpillwayError
