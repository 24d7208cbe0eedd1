// The same one-route app on each framework, behind each limiter. Every limiter keys by address and sends one
// set of rate-limit headers; the peers have their optional checks off.
import { createServer } from 'node:http'

export const bare = 'no limiter'
export const headersOnly = 'two constant headers'

/** A daily limit that no run reaches, yet refills so slowly that the headers change with each request. */
export const generousLimit = 100_000_000

export const day = 86_400_000
export const body = { hello: 'world' }
export const policy = '"default";q=100000000;w=86400'
export const state = '"default";a=99999999;w=86400'

export const spillwayOptions = (limit, options) => ({ rate: { tokens: limit, per: day }, ...options })
const hitlimitOptions = (limit) => ({ limit, window: day, headers: { legacy: false } })

async function limitersByUrl(adapter, optionsByUrl, unlimited) {
  const limiters = new Map()
  for (const [url, options] of optionsByUrl) {
    limiters.set(url, options ? (await import(adapter)).rateLimit(options) : unlimited)
  }
  return limiters
}

const express = {
  async serve(install, trusted) {
    const app = (await import('express')).default()
    if (trusted) app.set('trust proxy', trusted)
    await install(app)
    app.get('/', (_request, response) => void response.json(body))
    return createServer(app)
  },
  async addNeighbours(app, optionsByUrl) {
    const limiters = await limitersByUrl('@spillway/express', optionsByUrl, (_request, _response, next) =>
      next(),
    )
    app.use((request, response, next) => {
      const limiter = limiters.get(request.url)
      return limiter ? limiter(request, response, () => response.json(body)) : next()
    })
  },
  setHeaders: (app) =>
    app.use((_request, response, next) => {
      response.setHeader('RateLimit-Policy', policy)
      response.setHeader('RateLimit', state)
      next()
    }),
  limiters: {
    async spillway(app, limit, options) {
      const { rateLimit } = await import('@spillway/express')
      app.use(rateLimit(spillwayOptions(limit, options)))
    },
    async 'express-rate-limit'(app, limit, options) {
      const { rateLimit } = await import('express-rate-limit')
      app.use(
        rateLimit({
          limit,
          windowMs: day,
          validate: false,
          standardHeaders: 'draft-7',
          legacyHeaders: false,
          ...options,
        }),
      )
    },
    async hitlimit(app, limit) {
      const { hitlimit } = await import('@joint-ops/hitlimit')
      app.use(hitlimit(hitlimitOptions(limit)))
    },
  },
}

const koa = {
  async serve(install, trusted) {
    const app = new (await import('koa')).default(trusted && { proxy: true, maxIpsCount: 1 })
    await install(app)
    app.use((context) => void (context.body = body))
    return createServer(app.callback())
  },
  async addNeighbours(app, optionsByUrl) {
    const limiters = await limitersByUrl('@spillway/koa', optionsByUrl, (_context, next) => next())
    app.use((context, next) => {
      const limiter = limiters.get(context.url)
      return limiter ? limiter(context, async () => void (context.body = body)) : next()
    })
  },
  setHeaders: (app) =>
    app.use((context, next) => {
      context.res.setHeader('RateLimit-Policy', policy)
      context.res.setHeader('RateLimit', state)
      return next()
    }),
  limiters: {
    async spillway(app, limit, options) {
      const { rateLimit } = await import('@spillway/koa')
      app.use(rateLimit(spillwayOptions(limit, options)))
    },
    async 'koa-ratelimit'(app, limit, options) {
      const { default: rateLimit } = await import('koa-ratelimit')
      app.use(rateLimit({ driver: 'memory', db: new Map(), max: limit, duration: day, ...options }))
    },
  },
}

const fastify = {
  async serve(install, trusted) {
    const app = (await import('fastify')).default({ trustProxy: trusted })
    await install(app)
    app.get('/', (_request, reply) => void reply.send(body))
    await app.ready()
    return app.server
  },
  addNeighbours(app, optionsByUrl) {
    for (const [url, rateLimit] of optionsByUrl) {
      app.get(url, { config: { rateLimit } }, (_request, reply) => void reply.send(body))
    }
  },
  setHeaders: (app) =>
    app.addHook('onRequest', (_request, reply, done) => {
      reply.header('ratelimit-policy', policy).header('ratelimit', state)
      done()
    }),
  limiters: {
    async spillway(app, limit, options) {
      const { rateLimit } = await import('@spillway/fastify')
      await app.register(rateLimit, spillwayOptions(limit, options))
    },
    async '@fastify/rate-limit'(app, limit, options) {
      await app.register(import('@fastify/rate-limit'), { max: limit, timeWindow: day, ...options })
    },
    async hitlimit(app, limit) {
      const { hitlimit } = await import('@joint-ops/hitlimit/fastify')
      await app.register(hitlimit, hitlimitOptions(limit))
    },
  },
}

const frameworks = { Express: express, Koa: koa, Fastify: fastify }

export const frameworkNames = Object.keys(frameworks)

export const limiterNames = (framework) => Object.keys(frameworks[framework].limiters)

/** The usual choice on each framework. */
export const peerOn = { Express: 'express-rate-limit', Koa: 'koa-ratelimit', Fastify: '@fastify/rate-limit' }

/**
 * An http.Server that is not yet listening. `name` is a limiter's, `bare` or `headersOnly`. `options` go to it; a
 * list of them mounts it once for each. `trusted` is the range of the one proxy that the framework should believe.
 * `neighbours` adds routes, as Spillway's options by URL. Every contender's app has them, and only Spillway's limits them.
 */
export function createApp({ framework, name, limit, options, trusted, neighbours }) {
  const { serve, addNeighbours, setHeaders, limiters } = frameworks[framework]
  const install = { [bare]: () => {}, [headersOnly]: setHeaders, ...limiters }[name]
  return serve(async (app) => {
    const routes = Object.entries(neighbours ?? {}).map(([url, own]) => [url, name === 'spillway' && own])
    if (neighbours) await addNeighbours(app, routes)
    for (const each of [options].flat()) await install(app, limit, each)
  }, trusted)
}
