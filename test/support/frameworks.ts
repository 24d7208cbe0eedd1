import { ExpressAdapter } from '@nestjs/platform-express'
import { FastifyAdapter } from '@nestjs/platform-fastify'
import express5 from 'express'
import express4 from 'express4'
import Fastify from 'fastify'
import { Hono as Hono5 } from 'hono'
import { Hono as Hono4 } from 'hono4'
import Koa3 from 'koa'
import Koa2 from 'koa2'
import { expressDriver } from './frameworks/express.js'
import { fastifyDriver } from './frameworks/fastify.js'
import { fetchDriver } from './frameworks/fetch.js'
import { honoDriver } from './frameworks/hono.js'
import { koaDriver } from './frameworks/koa.js'
import { nestDriver } from './frameworks/nest.js'
import { nodeDriver } from './frameworks/node.js'
import { serveWith } from './serve.js'

/** How a framework behaves, unless it says otherwise. */
const USUAL = {
  hasProxySetting: true,
  hasRoutes: true,
  hasErrorHandler: true,
  /** Its limiter sees requests before they are routed or parsed, and keeps counts of its own. */
  isMiddleware: true,
  /** Its handlers write to Node's response, rather than return a `Response`. */
  writesResponses: true,
}
const HONO = { hasProxySetting: false, writesResponses: false }
const NEST = { isMiddleware: false }
const BARE = { hasProxySetting: false, hasRoutes: false }

const framework = (name, create, driver, traits) => ({
  name,
  create,
  ...USUAL,
  ...traits,
  serve: serveWith(driver(create), { ...USUAL, ...traits }),
})

export const expressVersions = [
  framework('Express 4', express4, expressDriver),
  framework('Express 5', express5, expressDriver),
]
export const koaVersions = [framework('Koa 2', Koa2, koaDriver), framework('Koa 3', Koa3, koaDriver)]
export const fastify = framework('Fastify 5', Fastify, fastifyDriver)
export const honoVersions = [
  framework('Hono 4', Hono4, honoDriver, HONO),
  framework('Hono 5', Hono5, honoDriver, HONO),
]
export const nestPlatforms = [
  framework('Nest on Express', ExpressAdapter, nestDriver, NEST),
  framework('Nest on Fastify', FastifyAdapter, nestDriver, NEST),
]

/** Those that have `@RateLimit` for plain classes. */
export const withDecorators = [...expressVersions, ...koaVersions, fastify]

/** For `describe.each(frameworks)('$name', ({ serve }) => …)`. `create` is the framework's own export. */
export const frameworks = [
  ...withDecorators,
  ...honoVersions,
  ...nestPlatforms,
  framework('node:http', undefined, nodeDriver, BARE),
  framework('fetch', undefined, fetchDriver, { ...BARE, writesResponses: false, hasErrorHandler: false }),
]
