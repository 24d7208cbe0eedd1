import {
  Catch,
  Controller,
  Get,
  HttpException,
  Inject,
  Injectable,
  Module,
  Param,
  ParseIntPipe,
  Scope,
  UseFilters,
  UseGuards,
  UseInterceptors,
  UsePipes,
} from '@nestjs/common'
import { APP_GUARD, ExternalContextCreator, REQUEST } from '@nestjs/core'
import { GuardsConsumer } from '@nestjs/core/guards/index.js'
import { Test } from '@nestjs/testing'
import { createAdmin } from '@spillway/admin'
import { createLimiter, memoryStore } from '@spillway/core'
import {
  pass,
  queue,
  RateLimit,
  RateLimitDecision,
  RateLimitException,
  RateLimitService,
  SkipRateLimit,
  SpillwayModule,
} from '@spillway/nest'
import { map } from 'rxjs'
import { describe, expect, it, onTestFinished } from 'vitest'
import { clientOf } from '../support/client.js'
import { nestPlatforms } from '../support/frameworks.js'
import { decorate, platformOf } from '../support/frameworks/nest.js'
import { asUser, userOf } from '../support/options.js'
import { serveNest } from './apps.js'
import { waitUntil } from '../support/wait.js'

const rate = '1/day'
const ONLY_DECORATED = { global: false }

@Injectable()
class Auth {
  canActivate(context) {
    const request = context.switchToHttp().getRequest()
    request.user = request.headers['x-user'] && { id: request.headers['x-user'] }
    return Boolean(request.user)
  }
}

@Controller()
class Home {
  @Get() home() {
    return 'home'
  }
}

const orders = (items) =>
  items.length === 0
    ? [[]]
    : items.flatMap((item, at) => orders(items.toSpliced(at, 1)).map((rest) => [item, ...rest]))

describe.each(nestPlatforms)('$name', ({ create: Adapter }) => {
  const serve = (limit, metadata) => serveNest(Adapter, limit, metadata)

  describe.each([
    ['before', {}, [403, 429, 429]],
    ['after', { afterGuards: true, key: (req) => req.user.id }, [403, 200, 429]],
  ])('a limit %s the guards', (_, options, expected) => {
    const requests = (path) => [{}, asUser('a'), asUser('a')].map((request) => ({ ...request, path }))

    it('works in any order among the other decorators', async () => {
      const interceptor = { intercept: (_, next) => next.handle().pipe(map((id) => ({ id }))) }
      class Orders {}
      Controller()(Orders)
      const all = orders(['route', 'guard', 'pipe', 'interceptor', 'limit'])
      for (const [index, order] of all.entries()) {
        const name = `order${index}`
        Orders.prototype[name] = (id) => id
        Param('id')(Orders.prototype, name, 0)
        const decorators = {
          route: Get(`${name}/:id`),
          guard: UseGuards(Auth),
          pipe: UsePipes(new ParseIntPipe()),
          interceptor: UseInterceptors(interceptor),
          limit: RateLimit({ rate, ...options }),
        }
        decorate(Orders, name, ...order.map((kind) => decorators[kind]))
      }
      const app = await serve(ONLY_DECORATED, { controllers: [Orders] })
      for (const index of all.keys()) {
        const responses = await app.sendAll(requests(`/order${index}/7`))
        expect(responses.map(({ status }) => status)).toEqual(expected)
        if (expected[1] === 200) expect(responses[1].body).toEqual({ id: 7 })
      }
    })

    it("keeps its side of the app's global guards", async () => {
      const providers = [{ provide: APP_GUARD, useClass: Auth }]
      const app = await serve({ rate, ...options }, { controllers: [Home], providers })
      expect(await app.statuses(requests('/'))).toEqual(expected)
    })
  })

  it('survives a decorator that replaces the method, and a request-scoped controller', async () => {
    const wrapping = (_prototype, _name, { value }) => ({ value: (...args) => value(...args) })
    @Controller({ scope: Scope.REQUEST })
    class Wrapped {
      @Get() @wrapping @RateLimit({ rate }) answer() {}
    }
    const app = await serve(ONLY_DECORATED, { controllers: [Wrapped] })
    expect(await app.statuses(2)).toEqual([200, 429])
  })

  it("adds a method's limit to its class's and the module's, which a skip lifts", async () => {
    @Controller()
    @RateLimit({ name: 'class', rate: '5/min' })
    class Reports {
      @Get('all') @RateLimit({ name: 'method', rate }) all() {}
      @Get('own') @SkipRateLimit() @RateLimit({ name: 'own', rate }) own() {}
      @Get('free') @SkipRateLimit() free() {}
    }
    @Controller('open')
    @SkipRateLimit()
    class Open {
      @Get() open() {}
    }
    const app = await serve({ name: 'module' }, { controllers: [Reports, Open] })
    const responses = await app.sendAll(['/all', '/own', '/free', '/open'])
    expect(responses.map(({ headers }) => headers['ratelimit-policy']?.match(/\w+(?=";)/g))).toEqual([
      ['module', 'class', 'method'],
      ['own'],
      undefined,
      undefined,
    ])
  })

  it('gives each heir of a controller its limits, with buckets of its own', async () => {
    @RateLimit({ rate: '3/day' })
    class Crud {
      @Get() list() {}
      @Get('export') @RateLimit({ rate }) export() {}
    }
    @Controller('users')
    class Users extends Crud {}
    @Controller('teams')
    class Teams extends Crud {}
    const app = await serve(ONLY_DECORATED, { controllers: [Users, Teams] })
    for (const path of ['/users', '/teams'])
      expect(await app.statuses([`${path}/export`, `${path}/export`, path, path])).toEqual([
        200, 429, 200, 429,
      ])
  })

  it('shares buckets between apps on one store, and between handlers by name or by decorator', async () => {
    const common = RateLimit({ rate })
    @Controller()
    class Routes {
      @Get('a') @RateLimit({ rate }) a() {}
      @Get('b') @RateLimit({ rate }) b() {}
      @Get('c') @RateLimit({ rate, name: 'pair' }) c() {}
      @Get('d') @RateLimit({ rate, name: 'pair' }) d() {}
      @Get('e') @common e() {}
      @Get('f') @common f() {}
    }
    const limit = { name: 'api', store: memoryStore() }
    const [first, second] = [
      await serve(limit, { controllers: [Routes] }),
      await serve(limit, { controllers: [Routes] }),
    ]
    expect(await first.statuses(['/a', '/b', '/c', '/d', '/e', '/f'])).toEqual([200, 200, 200, 429, 200, 429])
    expect(await second.statuses(['/a'])).toEqual([429])
  })

  it('takes its options from other providers', async () => {
    @Module({ providers: [{ provide: 'RATE', useValue: rate }], exports: ['RATE'] })
    class Config {}
    const spillway = SpillwayModule.forRootAsync({
      imports: [Config],
      inject: ['RATE'],
      useFactory: async (given) => ({ rate: given }),
    })
    const app = await serve(null, { imports: [spillway], controllers: [Home] })
    expect(await app.statuses(2)).toEqual([200, 429])
  })

  it('fails at start-up if its options depend on a request-scoped provider', async () => {
    @Injectable({ scope: Scope.REQUEST })
    class Tenant {}
    @Injectable({ scope: Scope.TRANSIENT })
    class Transient {}
    const indirect = { provide: 'Indirect', inject: [Tenant], useFactory: () => ({}) }
    @Module({ providers: [Tenant, Transient, indirect], exports: [Tenant, Transient, 'Indirect'] })
    class Dependencies {}
    @Controller()
    class Routes {
      @Get() list() {}
    }
    function serveWith(...inject) {
      const module = SpillwayModule.forRootAsync({
        imports: [Dependencies],
        inject,
        useFactory: () => ({ rate }),
      })
      return serveNest(Adapter, null, { imports: [module], controllers: [Routes] })
    }
    for (const [token, name] of [
      [Tenant, 'Tenant'],
      ['Indirect', 'Indirect'],
      [REQUEST, 'REQUEST'],
    ]) {
      await expect(serveWith(Transient, token)).rejects.toMatchObject({
        code: 'SPILLWAY_INVALID_OPTION',
        message: expect.stringMatching(`${name}.*request-scoped`),
      })
    }
    const app = await serveWith(Transient)
    expect([(await app.send()).status, (await app.send()).status]).toEqual([200, 429])
  })

  it.each(['rpc', 'rmq'])("does not charge a route's method when it is called over %s", async (type) => {
    @Controller()
    class Orders {
      @Get() @RateLimit({ rate }) list() {
        return 'orders'
      }
    }
    const app = await serveNest(Adapter, { rate }, { controllers: [Orders] })
    const orders = app.app.get(Orders)
    const handleMessage = app.app
      .get(ExternalContextCreator)
      .create(orders, orders.list, 'list', undefined, undefined, undefined, undefined, undefined, type)
    expect([await handleMessage({}, {}), await handleMessage({}, {})]).toEqual(['orders', 'orders'])
    expect([(await app.send()).status, (await app.send()).status]).toEqual([200, 429])
  })

  it('shows a refusal to exception filters, with its headers set', async () => {
    @Catch(HttpException)
    class Envelope {
      catch(error, host) {
        const body = {
          known: error instanceof RateLimitException,
          wait: error.decision.retryAfterMs,
          ...error.getResponse(),
        }
        host.switchToHttp().getResponse().status(error.getStatus()).send(body)
      }
    }
    @Controller('local')
    class Local {
      @Get() @UseFilters(Envelope) local() {}
    }
    const limit = { rate: '1/min', initial: 0, clock: () => 0 }
    const local = await serve(limit, { controllers: [Local] })
    const global = await serve(limit, {
      controllers: [Local, Home],
      prepare: (app) => app.useGlobalFilters(new Envelope()),
    })
    for (const response of [await local.send('/local'), await global.send()]) {
      expect(response).toMatchObject({
        status: 429,
        body: { known: true, wait: 60_000, title: 'Too many requests' },
        headers: { 'retry-after': '60', 'cache-control': 'no-store', ratelimit: '"default";a=0;w=60' },
      })
    }
  })

  it('injects its controls, and the decision', async () => {
    @Controller()
    class Account {
      constructor(@Inject(RateLimitService) private readonly limits) {}
      @Get() @RateLimit({ rate, onLimit: pass() }) use(@RateLimitDecision() decision) {
        return [decision.allowed]
      }
      @Get('pardon') pardon() {
        this.limits.reset('127.0.0.1', { route: 'Account.use' })
      }
    }
    const app = await serve({}, { controllers: [Account] })
    const responses = await app.sendAll(['/', '/', '/pardon', '/'])
    expect(responses.map(({ text }) => text)).toEqual(['[true]', '[false]', '', '[true]'])
    app.service().route('Account.use').update({ rate: '2/day' })
    expect((await app.send()).text).toBe('[true]')
    expect(() => app.service().route('Account.missing')).toThrow('Account.use')
  })

  it('answers its waiters with 503 when the app closes', async () => {
    @Controller()
    class Slow {
      @Get() @RateLimit({ rate, initial: 0, onLimit: queue({ maxWait: '2 days' }) }) slow() {}
    }
    const app = await serve({}, { controllers: [Slow] })
    const waiter = app.send().then()
    await waitUntil(() => expect(app.service().stats().waiting).toBe(1))
    await app.app.close()
    expect((await waiter).status).toBe(503)
  })

  it('works in a testing module', async () => {
    const module = await Test.createTestingModule({
      imports: [SpillwayModule.forRoot({ rate })],
      controllers: [Home],
    }).compile()
    const app = module.createNestApplication(platformOf(Adapter))
    onTestFinished(() => app.close())
    await app.listen(0, '127.0.0.1')
    expect(await clientOf(app.getHttpServer()).statuses(2)).toEqual([200, 429])
  })

  it('fails a decorated handler in an app without the module', async () => {
    @Controller()
    class Orphan {
      @Get() @RateLimit() orphan() {}
    }
    await (await serve(null, { controllers: [Orphan] })).send().expect(500)
  })

  it('refuses to start with a limit on what is no handler, or with the module twice', async () => {
    @Injectable()
    class Mailer {
      @RateLimit() send() {}
    }
    await expect(serve({}, { providers: [Mailer] })).rejects.toThrow("'Mailer.send'. Only a route")
    await expect(serve({}, { imports: [SpillwayModule.forRoot()] })).rejects.toThrow('Import it once')
  })
})

it("passes a microservice's message, which a hybrid app runs without the global guards", async () => {
  @Controller()
  @RateLimit({ rate })
  class Orders {
    @Get() list() {}
    onMessage() {}
  }
  const guards = Reflect.getMetadata('__guards__', Orders)
  const call = (type, method) => new GuardsConsumer().tryActivate(guards, [], new Orders(), method, type)
  expect(await call('rpc', Orders.prototype.onMessage)).toBe(true)
  await expect(call('http', Orders.prototype.list)).rejects.toThrow('Import SpillwayModule')
})

it.each(nestPlatforms)('$name has one line for the routes that share a name', async ({ create: Adapter }) => {
  const working = []
  const work = (route) => new Promise((finish) => working.push({ route, finish }))
  const shared = () => ({ name: 'exports', concurrent: 1, onLimit: queue() })
  @Controller()
  class Exports {
    @Get('a') @RateLimit(shared()) a() {
      return work('a')
    }
    @Get('b') @RateLimit(shared()) b() {
      return work('b')
    }
  }
  const app = await serveNest(Adapter, ONLY_DECORATED, { controllers: [Exports] })
  const responses = []
  for (const route of 'aabaa') {
    responses.push(app.send({ path: `/${route}` }).then())
    await waitUntil(() => expect(app.service().stats().waiting + working.length).toBe(responses.length))
  }
  for (const index of responses.keys()) (await waitUntil(() => working[index].finish))()
  await Promise.all(responses)
  expect(working.map(({ route }) => route).join('')).toBe('aabaa')
})

it('shares rules with another service, for a limit that has its name', async () => {
  const store = memoryStore()
  @Controller()
  class Exports {
    @Get() @RateLimit({ name: 'exports', rate: '5/s', key: userOf }) all() {}
  }
  const app = await serveNest(
    nestPlatforms[0].create,
    { name: 'api', store, key: userOf },
    { controllers: [Exports] },
  )
  const other = createLimiter({ name: 'exports', rate: '5/s', store })
  const [own, others] = [createAdmin(app.service()), createAdmin(other)]
  onTestFinished(() => Promise.all([own.close(), others.close()]))
  await others.block('mallory')
  await own.override('alice', { limit: 'exports', rate: '9/s' })
  await others.overrides()
  await app.send(asUser('mallory')).expect(429)
  expect((await app.send(asUser('alice'))).headers['ratelimit-policy']).toContain('"exports";q=9')
  expect(other.take('alice').remaining).toBeGreaterThan(5)
})
