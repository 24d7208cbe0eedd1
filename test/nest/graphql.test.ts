import { ApolloDriver } from '@nestjs/apollo'
import { ExpressAdapter } from '@nestjs/platform-express'
import {
  Args,
  Field,
  GqlExecutionContext,
  GraphQLModule,
  Int,
  ObjectType,
  Query,
  ResolveField,
  Resolver,
  Subscription,
} from '@nestjs/graphql'
import { RateLimit, RateLimitDecision, SkipRateLimit } from '@spillway/nest'
import { createClient } from 'graphql-ws'
import { expect, it, onTestFinished } from 'vitest'
import { WebSocket } from 'ws'
import { serveNest } from './apps.js'

@ObjectType()
class Book {
  @Field(() => Int) id: number
}

@Resolver(() => Book)
class Books {
  @Query(() => Book, { nullable: true }) book() {
    return { id: 1 }
  }

  @Query(() => Int, { nullable: true })
  @SkipRateLimit()
  @RateLimit({
    rate: '10/day',
    cost: (req) => GqlExecutionContext.create(req.executionContext).getArgs().first,
  })
  search(@Args('first', { type: () => Int }) _first: number, @RateLimitDecision() decision) {
    return decision.remaining
  }

  @ResolveField(() => String) title() {
    return 'Dams'
  }

  @Subscription(() => Int) async *ticks() {
    yield { ticks: 1 }
  }
}

async function serve(limit, providers = [Books]) {
  const options = {
    driver: ApolloDriver,
    autoSchemaFile: true,
    fieldResolverEnhancers: ['guards'],
    subscriptions: { 'graphql-ws': true },
  }
  const app = await serveNest(ExpressAdapter, limit, { imports: [GraphQLModule.forRoot(options)], providers })
  return { ...app, ask: (query) => app.send({ method: 'POST', path: '/graphql' }).send({ query }) }
}

it('charges each root field, aliases included, and no nested one', async () => {
  const app = await serve({ rate: '2/min', clock: () => 0 })
  const { body, headers } = await app.ask('{ a: book { title } b: book { title } c: book { title } }')
  expect(body.data).toEqual({ a: { title: 'Dams' }, b: { title: 'Dams' }, c: null })
  expect(body.errors).toMatchObject([
    {
      message: 'Too many requests',
      path: ['c'],
      extensions: { code: 'TOO_MANY_REQUESTS', retryAfterMs: 30_000 },
    },
  ])
  expect(headers.ratelimit).toBe('"default";a=0;w=30')
})

it("takes a cost from a field's arguments, and gives each field its own decision", async () => {
  const app = await serve({})
  const { body } = await app.ask('{ a: search(first: 4) b: search(first: 7) c: search(first: 5) }')
  expect(body.data).toEqual({ a: 6, b: null, c: 1 })
})

it('keys by field', async () => {
  const app = await serve({ rate: '1/day', key: 'route' })
  await app.ask('{ book { id } }')
  expect(app.service().peek('GRAPHQL Query.book').allowed).toBe(false)
})

it('charges a subscription to the address of its socket', async () => {
  const app = await serve({ rate: '1/day' })
  const client = createClient({ url: `${app.url}/graphql`, webSocketImpl: WebSocket })
  onTestFinished(() => client.dispose())
  const subscribe = () => Array.fromAsync(client.iterate({ query: 'subscription { ticks }' }))
  expect(await subscribe()).toEqual([{ data: { ticks: 1 } }])
  expect(await subscribe()).toMatchObject([{ errors: [{ extensions: { code: 'TOO_MANY_REQUESTS' } }] }])
  expect(app.service().peek('127.0.0.1').allowed).toBe(false)
})

it('refuses to start with a limit on a nested field', async () => {
  class Nested {
    @RateLimit() author() {}
  }
  await expect(serve({}, [Books, Nested])).rejects.toThrow('Nested.author')
})

it('limits a resolver that a factory makes', async () => {
  const app = await serve({}, [{ provide: Books, useFactory: () => new Books() }])
  expect((await app.ask('{ search(first: 4) }')).body.data).toEqual({ search: 6 })
})
