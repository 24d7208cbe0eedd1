import { queue, RateLimit, SkipRateLimit } from '@spillway/fastify'
import type { default as Fastify, FastifyReply, FastifyRequest } from 'fastify'
import { defineControllers } from './controllers.js'

export async function build(create: typeof Fastify, clock: () => number) {
  const queued = RateLimit({ rate: '1/10ms', clock, onLimit: queue({ maxWait: '20s', maxPerKey: 1 }) })
  const controllers = defineControllers<[FastifyRequest, FastifyReply]>({
    limit: (rate) => RateLimit({ rate }),
    queued,
    SkipRateLimit,
    send: (_args, text) => text,
    next: () => Promise.resolve(),
  })
  const app = create()
  const preHandler = async (request: FastifyRequest, reply: FastifyReply) =>
    controllers.middleware(request, reply)
  for (const [name, handler] of Object.entries(controllers.handlers)) {
    app.get(`/${name}`, handler)
    app.get(`/middleware/${name}`, { preHandler }, handler)
  }
  await app.ready()
  return { ...controllers, queued, server: app.server }
}
