import byDefault, {
  cache,
  pass,
  queue,
  RateLimit,
  rateLimit,
  respond,
  SkipRateLimit,
} from '@spillway/fastify'
import Fastify, { type FastifyRequest } from 'fastify'

export async function build() {
  const app = Fastify()
  await app.register(byDefault, { rate: '1/h', key: (request) => request.hostname })
  app.get('/', async (request) => {
    const remaining: number | undefined = request.rateLimit?.remaining
    return { remaining }
  })
  app.get('/own', { config: { rateLimit: { rate: '5/min' } } }, async () => 'own')
  app.get('/free', { config: { rateLimit: false } }, async () => 'free')
  app.get('/both', { onRequest: app.rateLimit({ rate: '5/min' }) }, async () => 'both')
  await app.ready()
  return app.server
}

export async function overHttp2() {
  const app = Fastify({ http2: true })
  await app.register(rateLimit, { key: (request) => request.hostname })
  app.get('/', { onRequest: app.rateLimit(), config: { rateLimit: false } }, async (request) =>
    app.rateLimit.decision(request),
  )
}

export const named = () => Fastify().register(rateLimit)

// @ts-expect-error Option functions get Fastify's request, not `any`.
export const misconfigured = () => Fastify().register(rateLimit, { key: (request) => request.nonsense })

const onLimit = [
  cache({ maxBytes: '1MiB', when: (request) => request.method === 'GET' }),
  queue({ maxWait: '2s', when: async (_request, decision) => decision.retryAfterMs < 500 }),
  pass({ when: (request) => request.hostname === 'localhost' }),
  respond((request, reply, decision) => reply.send([request.hostname, decision.retryAfterMs])),
]

@RateLimit({ onLimit, priority: (request) => request.hostname.length })
export class Controller {
  @SkipRateLimit()
  @RateLimit({ rate: '5/min' })
  list(request: FastifyRequest) {
    return request.rateLimit
  }
}

// @ts-expect-error A handler gets the framework's arguments, not `any`.
export const badHandler = () => respond((_request, reply) => reply.nonsense)

// @ts-expect-error So does `when`.
export const badCondition = () => queue({ when: (request) => request.nonsense })
