import { ApolloDriver } from '@nestjs/apollo'
import { UseGuards } from '@nestjs/common'
import { GraphQLModule, GraphQLSchemaHost, ResolveField, Resolver, Subscription } from '@nestjs/graphql'
import { MercuriusDriver } from '@nestjs/mercurius'
import { ExpressAdapter } from '@nestjs/platform-express'
import { FastifyAdapter } from '@nestjs/platform-fastify'
import { queue, RateLimit, SkipRateLimit } from '@spillway/nest'
import { parse } from 'graphql'
import { createClient } from 'graphql-ws'
import { describe, expect, it, onTestFinished } from 'vitest'
import { WebSocket } from 'ws'
import { serveNest } from './apps.js'
import { waitUntil } from '../support/wait.js'

const rate = '1/day'
const typeDefs = `
  type Query { plain: Int, field: Int, limited: Int, skipped: Int }
  type Mutation { write: Int }
  type Subscription { ticks: Int, inbox: Int }`

const authenticate = {
  canActivate(context) {
    const { req } = context.getArgByIndex(2)
    req.user = req.headers.token
    return true
  },
}

@Resolver('Query')
class Queries {
  plain() {
    return 1
  }
  @ResolveField() field() {
    return 1
  }
  @SkipRateLimit() @RateLimit({ rate }) limited() {
    return 1
  }
  @SkipRateLimit() skipped() {
    return 1
  }
}

@Resolver('Mutation')
class Mutations {
  write() {
    return 1
  }
}

@Resolver()
class Subscriptions {
  @Subscription('ticks') async *ticks() {
    yield { ticks: 1 }
  }

  @Subscription('inbox')
  @SkipRateLimit()
  @RateLimit({ rate, key: (req) => req.user, afterGuards: true })
  @UseGuards(authenticate)
  async *inbox() {
    yield { inbox: 1 }
  }
}

const apollo = (options, transport = true) => ({
  Adapter: ExpressAdapter,
  options: { driver: ApolloDriver, subscriptions: { 'graphql-ws': transport }, ...options },
})
const mercurius = (subscription, options) => ({
  Adapter: FastifyAdapter,
  options: { driver: MercuriusDriver, subscription, ...options },
})
const createParamsContext = ({ connectionParams }) => ({ req: { headers: connectionParams } })
const sharedContext = {}

const servers = {
  Apollo: apollo(),
  'Apollo with connectionParams as headers': apollo({ context: createParamsContext }),
  'Apollo with extra.request': apollo({ context: ({ req, extra }) => ({ req: req ?? extra.request }) }),
  'Apollo with a graphql-ws context': apollo({}, { context: createParamsContext }),
  'Apollo with a shared context': apollo({}, { context: () => sharedContext }),
  Mercurius: mercurius(true),
  'Mercurius with onConnect': mercurius(
    { onConnect: ({ payload }) => ({ req: { headers: payload } }) },
    { context: () => ({ req: { headers: {} } }) },
  ),
  'Mercurius with a subscription context': mercurius({
    context: (_socket, request) => ({ req: request.raw }),
  }),
}

async function serveGraphql({ Adapter, options }, limit, trust) {
  const imports = [GraphQLModule.forRoot({ typeDefs, ...options })]
  const app = await serveNest(Adapter, limit, {
    imports,
    providers: [Queries, Mutations, Subscriptions],
    trust,
  })
  function connect(headers = {}, connectionParams = {}) {
    class Socket extends WebSocket {
      constructor(url, protocol) {
        super(url, protocol, { headers })
      }
    }
    const client = createClient({
      url: `${app.url}/graphql`,
      webSocketImpl: Socket,
      connectionParams,
      retryAttempts: 0,
    })
    onTestFinished(() => client.dispose())
    return client
  }
  const post = (query) => app.send({ method: 'POST', path: '/graphql' }).send({ query })
  return { ...app, connect, post }
}

/** Resolves with the field's first value, or with the code of its error. */
async function subscribe(client, field = 'ticks') {
  const results = client.iterate({ query: `subscription { ${field} }` })
  const [{ data, errors }] = await Array.fromAsync(results).catch((errors) => [{ errors }])
  return errors ? (errors[0]?.extensions?.code ?? errors) : data[field]
}

describe.each(Object.entries(servers))('%s', (_name, server) => {
  it.each([
    ['the platform', {}, 'loopback'],
    ['trustProxy', { trustProxy: 1 }, 'none'],
  ])('charges a subscription to the address that %s gives', async (_source, limit, trust) => {
    const app = await serveGraphql(server, { rate, ...limit }, trust)
    const subscribeFrom = (address) => subscribe(app.connect({ 'x-forwarded-for': address }))
    const addresses = ['203.0.113.7', '203.0.113.8', '203.0.113.7']
    expect(await Array.fromAsync(addresses, subscribeFrom)).toEqual([1, 1, 'TOO_MANY_REQUESTS'])
    expect(app.service().peek('203.0.113.8').allowed).toBe(false)
  })

  it.each([
    ['x-forwarded-for', undefined],
    ['x-client', { header: 'X-Client', from: 'loopback' }],
  ])('ignores %s in connection parameters', async (header, trustProxy) => {
    const app = await serveGraphql(server, { rate, trustProxy }, 'loopback')
    expect(await subscribe(app.connect({}, { [header]: '203.0.113.7' }))).toBe(1)
    expect(app.service().peek('127.0.0.1').allowed).toBe(false)
  })

  it('removes a queued subscription when its client disconnects', async () => {
    const app = await serveGraphql(server, { rate, initial: 0, onLimit: queue({ maxWait: '9 days' }) })
    const client = app.connect()
    const socket = new Promise((resolve) => client.on('opened', resolve))
    const result = subscribe(client)
    await waitUntil(() => expect(app.service().stats().waiting).toBe(1))
    ;(await socket).terminate()
    await result
    await waitUntil(() => expect(app.service().stats().waiting).toBe(0))
  })

  it("charges every method of a root type's resolver, and sends the headers", async () => {
    const app = await serveGraphql(server, { rate: '3/min', clock: () => 0 })
    expect((await app.post('mutation { write }')).body.data).toEqual({ write: 1 })
    const { body, headers } = await app.post('{ plain field a: plain b: field }')
    expect(body.data).toEqual({ plain: 1, field: 1, a: null, b: null })
    expect(headers.ratelimit).toBe('"default";a=0;w=20')
    expect(app.service().peek('127.0.0.1').allowed).toBe(false)
    expect((await app.post('{ skipped limited a: limited }')).body.data).toEqual({
      skipped: 1,
      limited: 1,
      a: null,
    })
  })
})

describe.each(['Apollo with connectionParams as headers', 'Mercurius with onConnect'])('%s', (name) => {
  it.each([
    ['a connection parameter', 'ticks'],
    ['the user that a guard sets', 'inbox'],
  ])('keys by %s', async (_source, field) => {
    const app = await serveGraphql(servers[name], { rate, key: { header: 'token' } })
    const results = await Array.fromAsync('aba', (token) => subscribe(app.connect({}, { token }), field))
    expect(results).toEqual([1, 1, 'TOO_MANY_REQUESTS'])
  })
})

it("charges a query on Mercurius's WebSocket transport", async () => {
  const app = await serveGraphql(mercurius({ fullWsTransport: true }), { rate })
  const [{ data }] = await Array.fromAsync(app.connect().iterate({ query: '{ plain field }' }))
  expect(data).toEqual({ plain: 1, field: null })
})

it("charges a subscription whose context comes from graphql-ws's onSubscribe", async () => {
  const onSubscribe = (_context, _id, { query }) => ({
    schema: app.app.get(GraphQLSchemaHost).schema,
    document: parse(query),
    contextValue: {},
  })
  const app = await serveGraphql(apollo({}, { onSubscribe }), { rate })
  expect([await subscribe(app.connect()), await subscribe(app.connect())]).toEqual([1, 'TOO_MANY_REQUESTS'])
})
