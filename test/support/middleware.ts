import { createServer } from 'node:http'
import * as express from '@spillway/express'
import * as fastifyPlugin from '@spillway/fastify'
import * as koa from '@spillway/koa'
import { expressVersions, fastify, koaVersions } from './frameworks.js'

/**
 * For tests that place the limiter themselves. `build(around, route)` resolves with `{ app, server }`.
 * `around(rateLimit, rawRequest)` runs first for each request, and returns the limiter to run, or a promise of it.
 * `route(rawRequest)` may return a status.
 */
export const bareApps = [
  ...expressVersions.map(({ name, create }) => ({
    name,
    async build(around, route) {
      const app = create().use(async (req, res, next) => {
        const limiter = around(express.rateLimit, req)
        ;(limiter.then ? await limiter : limiter)(req, res, next)
      })
      app.use(async (req, res) => res.status((await route(req)) ?? 200).end())
      return { app, server: createServer(app) }
    },
  })),
  ...koaVersions.map(({ name, create }) => ({
    name,
    async build(around, route) {
      const app = new create().use(async (ctx, next) => {
        const limiter = around(koa.rateLimit, ctx.req)
        await (limiter.then ? await limiter : limiter)(ctx, next)
      })
      app.use(async (ctx) => (ctx.status = (await route(ctx.req)) ?? 200))
      app.silent = true
      return { app, server: createServer(app.callback()) }
    },
  })),
  {
    name: fastify.name,
    async build(around, route) {
      const app = await fastify.create().register(fastifyPlugin.rateLimit, { global: false })
      app.addHook('onRequest', (request, reply, done) => {
        const limiter = around(app.rateLimit, request.raw)
        if (limiter.then) void limiter.then((hook) => hook(request, reply, done))
        else limiter(request, reply, done)
      })
      app.addContentTypeParser('*', (_request, _body, done) => done())
      app.all('/', async (request, reply) => reply.code((await route(request.raw)) ?? 200).send())
      await app.ready()
      return { app, server: app.server }
    },
  },
]
