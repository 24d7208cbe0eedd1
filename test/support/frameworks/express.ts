import { createServer } from 'node:http'
import { rateLimit } from '@spillway/express'
import cors from 'cors'

const proxyTrust = { none: false, loopback: 'loopback', all: true }

export const expressDriver = (express) => (plan) => {
  const app = express()
  app.set('env', 'test')
  app.set('trust proxy', proxyTrust[plan.trust])
  const limiterFor = plan.limiterFactory(rateLimit)

  app.use((req, _res, next) => {
    plan.before(req, req)
    next()
  })
  if (plan.cors === 'first') app.use(cors())
  for (const options of plan.limits) app.use(limiterFor(options))
  if (plan.cors === 'last') app.use(cors())

  for (const route of plan.routes) {
    const router = express.Router()
    router[route.method.toLowerCase()](route.path, ...route.limits.map(limiterFor), (req, res, next) => {
      route
        .run(req, req.rateLimit)
        .then(({ status, headers, body }) => res.status(status).set(headers).send(body), next)
    })
    app.use(route.prefix || '/', router)
  }
  app.use((error, _req, _res, next) => {
    plan.onError(error)
    next(error)
  })
  return { native: app, server: createServer(app) }
}
