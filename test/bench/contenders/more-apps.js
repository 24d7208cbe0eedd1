// The one-route app of apps.js on Nest, Hono, a fetch handler and plain Node. Each entry makes an http.Server.
import { createServer } from 'node:http'
import {
  bare,
  body,
  createApp,
  day,
  frameworkNames,
  generousLimit as limit,
  headersOnly,
  policy,
  spillwayOptions,
  state,
} from './apps.js'

const usual = spillwayOptions(limit)

function nest(platform, adapterName) {
  async function serve({ imports = [], guard }) {
    const { Controller, Get, Module } = await import('@nestjs/common')
    const { APP_GUARD, NestFactory } = await import('@nestjs/core')
    class Home {
      home() {
        return body
      }
    }
    class App {}
    Get()(Home.prototype, 'home', Object.getOwnPropertyDescriptor(Home.prototype, 'home'))
    Controller()(Home)
    Module({
      imports,
      controllers: [Home],
      providers: guard ? [{ provide: APP_GUARD, useClass: guard }] : [],
    })(App)
    const adapter = new (await import(platform))[adapterName]()
    const app = await (await NestFactory.create(App, adapter, { logger: false })).init()
    await adapter.getInstance().ready?.()
    return app.getHttpServer()
  }
  class SetsHeaders {
    canActivate(context) {
      const response = context.getArgByIndex(1)
      const set = response.setHeader ?? response.header
      set.call(response, 'ratelimit-policy', policy)
      set.call(response, 'ratelimit', state)
      return true
    }
  }
  return {
    [bare]: () => serve({}),
    [headersOnly]: () => serve({ guard: SetsHeaders }),
    spillway: async (options = usual) =>
      serve({ imports: [(await import('@spillway/nest')).SpillwayModule.forRoot(options)] }),
    async '@nestjs/throttler'() {
      const { ThrottlerGuard, ThrottlerModule } = await import('@nestjs/throttler')
      // It keeps each hit until its window ends, so a short window is its best case.
      return serve({ imports: [ThrottlerModule.forRoot([{ limit, ttl: 10 }])], guard: ThrottlerGuard })
    },
  }
}

const serveFetch = async (fetch) => (await import('@hono/node-server')).createAdaptorServer({ fetch })

async function serveHono(middleware) {
  const app = new (await import('hono')).Hono()
  if (middleware) app.use(middleware)
  return serveFetch(app.get('/', (c) => c.json(body)).fetch)
}

const hono = {
  [bare]: () => serveHono(),
  [headersOnly]: () =>
    serveHono(async (c, next) => {
      await next()
      c.res.headers.set('ratelimit-policy', policy)
      c.res.headers.set('ratelimit', state)
    }),
  spillway: async (options = usual) => serveHono((await import('@spillway/hono')).rateLimit(options)),
  async 'hono-rate-limiter'() {
    const { rateLimiter } = await import('hono-rate-limiter')
    const keyGenerator = (c) => c.env.incoming.socket.remoteAddress
    return serveHono(rateLimiter({ limit, windowMs: day, standardHeaders: 'draft-7', keyGenerator }))
  },
}

const fetchHandler = {
  [bare]: () => serveFetch(async () => Response.json(body)),
  [headersOnly]: () =>
    serveFetch(async () => {
      const response = Response.json(body)
      response.headers.set('ratelimit-policy', policy)
      response.headers.set('ratelimit', state)
      return response
    }),
  async spillway(options = usual) {
    const { rateLimit } = await import('@spillway/fetch')
    const address = (_request, { incoming }) => incoming.socket.remoteAddress
    return serveFetch(rateLimit({ ...options, address })(async () => Response.json(body)))
  },
}

const send = (res) => res.setHeader('content-type', 'application/json').end(JSON.stringify(body))

const node = {
  [bare]: () => createServer((_req, res) => send(res)),
  [headersOnly]: () =>
    createServer((_req, res) =>
      send(res.setHeader('ratelimit-policy', policy).setHeader('ratelimit', state)),
    ),
  async spillway(options = usual) {
    const limiter = (await import('@spillway/node')).rateLimit(options)
    return createServer((req, res) => limiter(req, res, () => send(res)))
  },
}

export const moreApps = {
  'Nest on Express': nest('@nestjs/platform-express', 'ExpressAdapter'),
  'Nest on Fastify': nest('@nestjs/platform-fastify', 'FastifyAdapter'),
  Hono: hono,
  'A fetch handler': fetchHandler,
  'node:http': node,
}

export const allAdapters = [...frameworkNames, ...Object.keys(moreApps)]

/** The app behind Spillway, on any adapter. */
export function limitedApp(framework, options) {
  return framework in moreApps
    ? moreApps[framework].spillway(spillwayOptions(limit, options))
    : createApp({ framework, name: 'spillway', limit, options })
}
