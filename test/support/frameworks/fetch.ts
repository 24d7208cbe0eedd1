import { createServer } from 'node:http'
import { getRequestListener } from '@hono/node-server'
import { rateLimit } from '@spillway/fetch'
import { fieldsOf, responseOf, routeFor } from './bare.js'

export const address = (_request, { incoming }) => incoming.socket.remoteAddress

/** With the runtime's own `Request` and `Response`. */
export const fetchListener = (fetch) => getRequestListener(fetch, { overrideGlobalObjects: false })
export const fetchServer = (fetch) => createServer(fetchListener(fetch))

const cors = (handler) => async (request, env) => {
  const response =
    request.method === 'OPTIONS' ? new Response(null, { status: 204 }) : await handler(request, env)
  response.headers.set('access-control-allow-origin', '*')
  return response
}

const within = (wrappers, handler) => wrappers.reduceRight((inner, wrap) => wrap(inner), handler)

export const fetchDriver = () => (plan) => {
  const limiterFor = plan.limiterFactory((options) => rateLimit({ address, ...options }))
  const appWide = plan.limits.map(limiterFor)
  const routes = plan.routes.map((route) => {
    const own = route.limits.map(limiterFor)
    const decisionOn = (request) => [...appWide, ...own].at(-1)?.decision(request)
    const handle = within(own, async (request) => responseOf(await route.run(request, decisionOn(request))))
    return { ...route, handle }
  })
  const app = within(
    [...(plan.cors === 'first' ? [cors] : []), ...appWide, ...(plan.cors === 'last' ? [cors] : [])],
    (request, env) => routeFor(routes, request)?.handle(request, env) ?? new Response(null, { status: 404 }),
  )

  const server = fetchServer(async (request, env) => {
    Object.assign(request, { query: fieldsOf(request).query })
    Object.assign(request.headers, env.incoming.headers)
    plan.before(request, env.incoming)
    for (const [name, value] of Object.entries(env.incoming.headers))
      if (!request.headers.keys().some((known) => known === name)) request.headers.set(name, value)
    try {
      return await app(request, env)
    } catch (error) {
      plan.onError(error)
      return new Response(null, { status: error.status ?? 500 })
    }
  })
  return { native: app, server }
}
