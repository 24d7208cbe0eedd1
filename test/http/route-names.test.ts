import Router from '@koa/router'
import { rateLimit as fastifyLimit } from '@spillway/fastify'
import { rateLimit as koaLimit } from '@spillway/koa'
import Fastify from 'fastify'
import Koa from 'koa'
import request from 'supertest'
import { expect, it } from 'vitest'

it.each([
  ['key: route', { key: 'route', rate: '1/h' }, {}],
  ['a route config', {}, { rateLimit: { rate: '1/h' } }],
  [
    'a route config under shardBy',
    { shardBy: 'a', limits: [{ name: 'a' }, { name: 'b' }] },
    { rateLimit: { rate: '1/h' } },
  ],
])(
  "gives every spelling of a Fastify plugin's root route one bucket, with %s",
  async (_, options, config) => {
    const app = Fastify()
    await app.register(fastifyLimit, options)
    app.register(async (plugin) => plugin.get('/', { config }, () => 'ok'), { prefix: '/p' })
    const statuses = []
    for (const method of ['GET', 'HEAD']) {
      for (const url of ['/p', '/p/']) statuses.push((await app.inject({ method, url })).statusCode)
    }
    expect(statuses).toEqual([200, 429, 429, 429])
    await app.close()
  },
)

it('keeps Koa routes apart behind a route that passes requests on', async () => {
  const router = new Router()
    .use(koaLimit({ key: 'route', rate: '1/h' }))
    .all('/{*rest}', (_, next) => next())
  for (const path of ['/a', '/b']) router.get(path, (ctx) => (ctx.body = 'ok'))
  const app = new Koa().use(router.routes()).callback()
  const statuses = []
  for (const path of ['/a', '/b', '/a']) statuses.push((await request(app).get(path)).status)
  expect(statuses).toEqual([200, 200, 429])
})
