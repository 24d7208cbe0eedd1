import 'reflect-metadata'
import { Controller, Get, Module, Param, Req, Res, UseGuards } from '@nestjs/common'
import { NestFactory } from '@nestjs/core'
import { RateLimit, rateLimit, SkipRateLimit } from '@spillway/express'
import { RateLimit as FastifyRateLimit } from '@spillway/fastify'
import { RateLimit as KoaRateLimit } from '@spillway/koa'
import { describe, expect, it, onTestFinished } from 'vitest'

const limit = () => RateLimit({ rate: '1/h' })
const route = () => Get('secret')
const controller = () => Controller()
const auth = () =>
  UseGuards({ canActivate: (context) => 'authorization' in context.switchToHttp().getRequest().headers })

const orders = (items) =>
  items.length === 0
    ? [[]]
    : items.flatMap((first) => orders(items.filter((item) => item !== first)).map((rest) => [first, ...rest]))
const named = (lists) => lists.map((list) => [list.map((make) => `@${make.name}`).join(' '), list])

/** Applies decorators, listed from the top, as code compiled under `experimentalDecorators` does. */
function define({ onClass = [controller], onMethod, parameters = [Req(), Res()] }) {
  class Secrets {
    read(req, res) {
      return res ? void res.send('secret') : 'secret'
    }
  }
  const { prototype } = Secrets
  parameters.forEach((decorate, index) => decorate(prototype, 'read', index))
  const made = (list) => list.map((make) => make())
  const descriptor = Object.getOwnPropertyDescriptor(prototype, 'read')
  Object.defineProperty(prototype, 'read', Reflect.decorate(made(onMethod), prototype, 'read', descriptor))
  return Reflect.decorate(made(onClass), Secrets)
}

/** The statuses of a stranger's request, and then of a user's two. */
async function statuses(Secrets, configure?) {
  class App {
    configure = configure
  }
  Module({ controllers: [Secrets] })(App)
  const app = await NestFactory.create(App, { logger: false, abortOnError: false })
  onTestFinished(() => app.close())
  await app.listen(0, '127.0.0.1')
  const seen = []
  for (const headers of [{}, { authorization: 'user' }, { authorization: 'user' }]) {
    const response = await fetch(`${await app.getUrl()}/secret`, { headers })
    await response.text()
    seen.push(response.status)
  }
  return seen
}

describe('on Nest', () => {
  it.each(named(orders([limit, route, auth])))('keeps the route and the guard: %s', async (_, onMethod) => {
    expect(await statuses(define({ onMethod }))).toEqual([403, 200, 429])
  })

  it.each(named(orders([limit, controller, auth])))("keeps a class's guard: %s", async (_, onClass) => {
    expect(await statuses(define({ onClass, onMethod: [route] }))).toEqual([403, 200, 429])
  })

  it("keeps a method's guard under a class's limit", async () => {
    const Secrets = define({ onClass: [controller, limit], onMethod: [route, auth] })
    expect(await statuses(Secrets)).toEqual([403, 200, 429])
  })

  it.each(named(orders([SkipRateLimit, route, auth])))('guards an exempt method: %s', async (_, onMethod) => {
    const Secrets = define({ onClass: [limit, controller], onMethod, parameters: [] })
    expect(await statuses(Secrets)).toEqual([403, 200, 200])
  })

  it.each([
    ['no parameters', { onMethod: [limit, route], parameters: [] }],
    ['other parameters', { onMethod: [route, limit], parameters: [Param('id')] }],
    ['passthrough', { onMethod: [route, limit], parameters: [Req(), Res({ passthrough: true })] }],
    ['a limit above @Controller', { onClass: [limit, controller], onMethod: [route], parameters: [] }],
    ['a limit below @Controller', { onClass: [controller, limit], onMethod: [route], parameters: [] }],
  ])('throws at start-up for a handler that it cannot limit: %s', (_, shape) => {
    expect(() => define(shape)).toThrow('spillway/nest')
  })

  it('fails closed where nothing shows at start-up that a method is a route', async () => {
    const Secrets = define({ onMethod: [route, limit, auth], parameters: [] })
    expect(await statuses(Secrets)).toEqual([403, 500, 500])
  })

  it('limits any handler as middleware, as the error advises', async () => {
    const Secrets = define({ onMethod: [route, auth], parameters: [] })
    const configure = (consumer) => consumer.apply(rateLimit({ rate: '2/h' })).forRoutes(Secrets)
    expect(await statuses(Secrets, configure)).toEqual([403, 200, 429])
  })
})

it.each([
  ['Express', RateLimit],
  ['Koa', KoaRateLimit],
  ['Fastify', FastifyRateLimit],
])("keeps a method's properties and metadata on %s", (_, Limit) => {
  const roles = Symbol('roles')
  const method = Object.assign(() => {}, { path: '/', [roles]: ['admin'] })
  Reflect.defineMetadata('scope', 'write', method)
  const limited = Limit()(method, { kind: 'method' })
  expect([limited.path, limited[roles], Reflect.getMetadata('scope', limited)]).toEqual([
    '/',
    ['admin'],
    'write',
  ])
})
