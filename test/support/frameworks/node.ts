import { createServer } from 'node:http'
import { rateLimit } from '@spillway/node'
import cors from 'cors'
import { contentOf, fieldsOf, routeFor } from './bare.js'

export const nodeDriver = () => (plan) => {
  const limiterFor = plan.limiterFactory(rateLimit)
  const appWide = [
    ...(plan.cors === 'first' ? [cors()] : []),
    ...plan.limits.map(limiterFor),
    ...(plan.cors === 'last' ? [cors()] : []),
  ]
  const routes = plan.routes.map((route) => ({ ...route, limiters: route.limits.map(limiterFor) }))

  const server = createServer((req, res) => {
    const route = routeFor(routes, req)
    const fail = (error) => {
      plan.onError(error)
      res.writeHead(error.status ?? 500).end()
    }
    async function handle() {
      if (route === undefined) return void res.writeHead(404).end()
      const answer = await route.run(req, req.rateLimit)
      const { headers, body } = contentOf(answer)
      if (!res.headersSent) res.writeHead(answer.status, headers)
      res.end(body)
    }
    const run = ([first, ...rest]) =>
      first ? first(req, res, (error) => (error ? fail(error) : run(rest))) : void handle().catch(fail)
    req.query = fieldsOf(req).query
    plan.before(req, req)
    run([...appWide, ...(route?.limiters ?? [])])
  })
  return { native: server, server }
}
