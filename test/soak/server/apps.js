// The same app on each framework, with a limiter for each of `names`. `optionsFor(name, steps, rawOf)` gives its
// options, and `route(raw)` resolves to the headers and the body of an answer.
// Each resolves to `{ server, limiters, close }`.
import { once } from 'node:events'
import { createServer } from 'node:http'
import { Readable } from 'node:stream'
import { HOST } from '../settings.js'
import { BREAKAGE } from './route.js'

export const nameIn = (url) => url.split('/')[1]

async function listening(listener, limiters, closers = Object.values(limiters)) {
  const server = createServer(listener).listen(0, HOST)
  await once(server, 'listening')
  async function close() {
    for (const closer of closers) await closer.close()
    await once(server.close(), 'close')
  }
  return { server, limiters, close }
}

const limitersOf = (spillway, { names, optionsFor }, rawOf) =>
  Object.fromEntries(names.map((name) => [name, spillway.rateLimit(optionsFor(name, spillway, rawOf))]))

/** Anything printed fails the run. */
function report(error) {
  const isDeparture = ['ERR_STREAM_PREMATURE_CLOSE', 'ECONNRESET', 'EPIPE'].includes(error.code)
  if (!isDeparture && error.message !== BREAKAGE) console.error(error)
}

function send(res, { headers, body }) {
  res.setHeaders(new Map(Object.entries(headers)))
  if (typeof body === 'string') res.end(body)
  else body.pipe(res)
}

function fail(res, error) {
  report(error)
  res.writeHead(500).end()
}

const responseOf = ({ headers, body }) =>
  new Response(typeof body === 'string' ? body : Readable.toWeb(body), { headers })
const failure = (error) => (report(error), new Response(null, { status: 500 }))

export async function express(plan) {
  const { default: createApp } = await import('express')
  const limiters = limitersOf(await import('@spillway/express'), plan, (req) => req)
  const app = createApp()
  for (const name of plan.names)
    app.all(`/${name}/:page`, limiters[name], async (req, res) => send(res, await plan.route(req)))
  app.use((error, _req, res, next) => (res.headersSent ? next(error) : fail(res, error)))
  return listening(app, limiters)
}

export async function koa(plan) {
  const { default: Koa } = await import('koa')
  const limiters = limitersOf(await import('@spillway/koa'), plan, (ctx) => ctx.req)
  const app = new Koa().on('error', report)
  app.use((ctx, next) => limiters[nameIn(ctx.url)](ctx, next))
  app.use(async (ctx) => {
    const { headers, body } = await plan.route(ctx.req)
    ctx.set(headers)
    ctx.body = body
  })
  return listening(app.callback(), limiters)
}

export async function fastify({ names, optionsFor, route }) {
  const { default: createApp } = await import('fastify')
  const spillway = await import('@spillway/fastify')
  const limiters = {}
  const app = createApp()
  for (const name of names) {
    app.register(async (scope) => {
      await scope.register(
        spillway.rateLimit,
        optionsFor(name, spillway, (request) => request.raw),
      )
      limiters[name] = scope.rateLimit
      scope.all(`/${name}/:page`, async (request, reply) => {
        const { headers, body } = await route(request.raw)
        return reply.headers(headers).send(body)
      })
    })
  }
  await app.listen({ port: 0, host: HOST })
  return { server: app.server, limiters, close: () => app.close() }
}

/** A Nest app takes the module once, so each limiter has an app of its own. */
export async function nest({ names, optionsFor, route }) {
  const { All, Controller, Module, Req, Res } = await import('@nestjs/common')
  const { NestFactory } = await import('@nestjs/core')
  const spillway = await import('@spillway/nest')
  const [apps, limiters] = [{}, {}]
  for (const name of names) {
    class Pages {
      async page(req, res) {
        send(res, await route(req))
      }
    }
    const { prototype } = Pages
    Req()(prototype, 'page', 0)
    Res()(prototype, 'page', 1)
    All(':page')(prototype, 'page', Object.getOwnPropertyDescriptor(prototype, 'page'))
    Controller(name)(Pages)
    class App {}
    const imports = [spillway.SpillwayModule.forRoot(optionsFor(name, spillway, (req) => req))]
    Module({ imports, controllers: [Pages] })(App)
    apps[name] = await (await NestFactory.create(App, { logger: false, abortOnError: false })).init()
    limiters[name] = apps[name].get(spillway.RateLimitService)
  }
  const listener = (req, res) => apps[nameIn(req.url)].getHttpAdapter().getInstance()(req, res)
  return listening(listener, limiters, Object.values(apps))
}

export async function hono(plan) {
  const { Hono } = await import('hono')
  const { getRequestListener } = await import('@hono/node-server')
  const limiters = limitersOf(await import('@spillway/hono'), plan, (c) => c.env.incoming)
  const app = new Hono().onError(failure)
  for (const name of plan.names)
    app.all(`/${name}/:page`, limiters[name], async (c) => responseOf(await plan.route(c.env.incoming)))
  return listening(getRequestListener(app.fetch), limiters)
}

export async function fetch(plan) {
  const { getRequestListener } = await import('@hono/node-server')
  const raws = new WeakMap()
  const limiters = limitersOf(await import('@spillway/fetch'), plan, (request) => raws.get(request))
  const handle = async (request) => responseOf(await plan.route(raws.get(request)))
  const handlers = Object.fromEntries(plan.names.map((name) => [name, limiters[name](handle)]))
  function app(request, { incoming }) {
    raws.set(request, incoming)
    return handlers[nameIn(incoming.url)](request).catch(failure)
  }
  return listening(getRequestListener(app, { overrideGlobalObjects: false }), limiters)
}

export async function node(plan) {
  const limiters = limitersOf(await import('@spillway/node'), plan, (req) => req)
  const handle = (req, res) =>
    plan.route(req).then(
      (answer) => send(res, answer),
      (error) => fail(res, error),
    )
  return listening((req, res) => limiters[nameIn(req.url)](req, res, () => handle(req, res)), limiters)
}
