import { createServer } from 'node:http'
import cors from '@koa/cors'
import Router from '@koa/router'
import { rateLimit } from '@spillway/koa'

// Koa counts hops and cannot name a proxy's address.
const proxyTrust = { none: {}, loopback: { proxy: true, maxIpsCount: 1 }, all: { proxy: true } }

export const koaDriver = (Koa) => (plan) => {
  const app = new Koa(proxyTrust[plan.trust])
  const limiterFor = plan.limiterFactory(rateLimit)

  app.use((ctx, next) => {
    plan.before(ctx, ctx.req)
    return next()
  })
  if (plan.cors === 'first') app.use(cors())
  for (const options of plan.limits) app.use(limiterFor(options))
  if (plan.cors === 'last') app.use(cors())

  for (const route of plan.routes) {
    const router = new Router({ prefix: route.prefix })
    router[route.method.toLowerCase()](route.path, ...route.limits.map(limiterFor), async (ctx) => {
      const { status, headers, body } = await route.run(ctx, ctx.state.rateLimit)
      ctx.status = status
      ctx.set(headers)
      ctx.body = body
    })
    app.use(router.routes())
  }
  app.on('error', plan.onError)
  return { native: app, server: createServer(app.callback()) }
}
