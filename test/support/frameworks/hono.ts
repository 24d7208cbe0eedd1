import { rateLimit } from '@spillway/hono'
import { cors } from 'hono/cors'
import { fieldsOf, responseOf } from './bare.js'
import { fetchServer } from './fetch.js'

export const honoDriver = (Hono) => (plan) => {
  // Route as Express and Koa do, so that one test of URL spellings fits all.
  const getPath = ({ url }) =>
    decodeURI(new URL(url).pathname)
      .toLowerCase()
      .replace(/(?<=.)\/$/, '')
  const app = new Hono({ getPath })
  const limiterFor = plan.limiterFactory(rateLimit)

  app.use((c, next) => {
    Object.assign(c, fieldsOf(c.env.incoming))
    plan.before(c, c.env.incoming)
    return next()
  })
  if (plan.cors === 'first') app.use(cors())
  for (const options of plan.limits) app.use(limiterFor(options))
  if (plan.cors === 'last') app.use(cors())

  for (const route of plan.routes) {
    const handle = async (c) => responseOf(await route.run(c, c.get('rateLimit')))
    app.route(
      route.prefix || '/',
      new Hono().on(route.method, route.path, ...route.limits.map(limiterFor), handle),
    )
  }
  app.onError((error, c) => {
    plan.onError(error)
    return c.text('Failed', error.status ?? 500)
  })
  return { native: app, server: fetchServer(app.fetch) }
}
