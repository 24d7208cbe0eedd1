import cors from '@fastify/cors'
import { rateLimit } from '@spillway/fastify'

const proxyTrust = { none: false, loopback: 'loopback', all: true }

export const fastifyDriver = (Fastify) => async (plan) => {
  const app = Fastify({
    trustProxy: proxyTrust[plan.trust],
    // Route as Express and Koa do, so that one test of URL spellings fits all.
    routerOptions: { caseSensitive: false, ignoreTrailingSlash: true },
  })
  const limiterFor = plan.limiterFactory((options) => app.rateLimit(options))
  const [first, ...others] = plan.limits

  app.addHook('onRequest', async (request) => {
    plan.before(request, request.raw)
  })
  app.addHook('onError', async (_request, _reply, error) => {
    plan.onError(error)
  })
  if (plan.cors === 'first') await app.register(cors)
  await app.register(rateLimit, first ? plan.withClock(first) : { global: false })
  if (first) plan.limiters.set(first, app.rateLimit)
  // The plugin's own limiter is mounted already, and `app.rateLimit` is no hook.
  const hooksFor = (limits) => limits.filter((options) => options !== first).map(limiterFor)
  for (const hook of hooksFor(others)) app.addHook('onRequest', hook)
  if (plan.cors === 'last') await app.register(cors)

  for (const route of plan.routes) {
    app.route({
      method: route.method,
      url: route.prefix + route.path,
      onRequest: hooksFor(route.limits),
      async handler(request, reply) {
        const { status, headers, body } = await route.run(request, request.rateLimit)
        return reply.code(status).headers(headers).send(body)
      },
    })
  }
  await app.ready()
  return { native: app, server: app.server }
}
