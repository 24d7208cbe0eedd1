import { Catch, Controller, Module, Req, RequestMapping, RequestMethod, Res } from '@nestjs/common'
import { BaseExceptionFilter, NestFactory } from '@nestjs/core'
import { ExpressAdapter } from '@nestjs/platform-express'
import { RateLimit, RateLimitException, RateLimitService, SpillwayModule } from '@spillway/nest'

const proxyTrust = { none: false, loopback: 'loopback', all: true }

/** Applies a method's decorators as if they were written above it, from the top down. */
export function decorate(owner, name, ...decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(owner.prototype, name)
  Object.defineProperty(
    owner.prototype,
    name,
    Reflect.decorate(decorators, owner.prototype, name, descriptor),
  )
}

export function platformOf(Adapter, { trust = 'none', ...options } = {}) {
  if (Adapter === ExpressAdapter) {
    const platform = new Adapter()
    platform.set('trust proxy', proxyTrust[trust])
    return platform
  }
  // Route as Express does, so that one test of URL spellings fits all.
  const routerOptions = { caseSensitive: false, ignoreTrailingSlash: true }
  return new Adapter({ trustProxy: proxyTrust[trust], routerOptions, ...options })
}

export function createNestApp(platform, metadata, options) {
  class AppModule {}
  Module(metadata)(AppModule)
  return NestFactory.create(AppModule, platform, { logger: false, abortOnError: false, ...options })
}

export async function serverOf(app) {
  await app.init()
  await app.getHttpAdapter().getInstance().ready?.()
  return app.getHttpServer()
}

/** The first limit is the module's, the other app-wide ones the controller's, and a route's its method's. */
export const nestDriver = (Adapter) => async (plan) => {
  const [first, ...others] = plan.limits
  const decorators = new Map()
  const decoratorFor = (place) => (options) =>
    decorators.getOrInsertComputed(options, () => ({ place, decorator: RateLimit(plan.withClock(options)) }))
      .decorator

  class Routes {}
  Reflect.decorate([Controller(), ...others.map(decoratorFor('Routes'))], Routes)
  for (const [index, route] of plan.routes.entries()) {
    const name = `route${index}`
    Routes.prototype[name] = async (req, res) => {
      const { status, headers, body } = await route.run(req, req.rateLimit)
      for (const [header, value] of Object.entries(headers)) res.header(header, value)
      res.status(status).send(body)
    }
    Req()(Routes.prototype, name, 0)
    Res()(Routes.prototype, name, 1)
    const mapping = RequestMapping({ path: route.prefix + route.path, method: RequestMethod[route.method] })
    const own = route.limits.filter((options) => options !== first)
    decorate(Routes, name, mapping, ...own.map(decoratorFor(`Routes.${name}`)))
  }

  const platform = platformOf(Adapter, plan)
  const imports = [SpillwayModule.forRoot(first ? plan.withClock(first) : { global: false })]
  const app = await createNestApp(platform, { imports, controllers: [Routes] }, { bodyParser: false })
  const service = app.get(RateLimitService)
  if (first) plan.limiters.set(first, service)
  for (const [options, { place }] of decorators) plan.limiters.set(options, service.route(place))

  if (Adapter === ExpressAdapter) app.use((req, _res, next) => (plan.before(req, req), next()))
  else platform.getInstance().addHook('onRequest', async (request) => void plan.before(request, request.raw))
  if (plan.cors) app.enableCors()

  class Errors extends BaseExceptionFilter {
    catch(error, host) {
      if (error.status !== 404) plan.onError(error)
      super.catch(Object.assign(error, { statusCode: error.status }), host)
    }
  }
  const notRefusals = { [Symbol.hasInstance]: (error) => !(error instanceof RateLimitException) }
  Catch(notRefusals)(Errors)
  app.useGlobalFilters(new Errors(platform))
  return { native: app, server: await serverOf(app) }
}
