import { createAdaptorServer } from '@hono/node-server'
import byDefault, { cache, queue, rateLimit, respond } from '@spillway/hono'
import { Hono } from 'hono'

type Env = { Variables: { user: string } }

export function build() {
  const app = new Hono<Env>()
  app.use(byDefault())
  const onLimit = [cache({ when: (c) => c.req.path === '/news' }), queue({ maxWait: 0 })]
  app.get('/', rateLimit<Env>({ rate: '1/h', key: (c) => c.get('user') ?? 'anyone', onLimit }), (c) => {
    const remaining: number = c.get('rateLimit').remaining
    return c.json({ remaining })
  })
  return createAdaptorServer({ fetch: app.fetch, overrideGlobalObjects: false })
}

export const later = () =>
  rateLimit({ onLimit: respond((c, _next, decision) => c.json(decision.retryAfterMs, 429)) })

// @ts-expect-error Option functions get Hono's context, not `any`.
export const misconfigured = () => rateLimit({ key: (c) => c.nonsense })
