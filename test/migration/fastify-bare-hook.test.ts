import peer from '@fastify/rate-limit'
import { rateLimit } from '@spillway/fastify'
import Fastify from 'fastify'
import { expect, it } from 'vitest'

it.each([
  ['@fastify/rate-limit', peer, { max: 2, timeWindow: '1 hour', global: false }],
  ['Spillway', rateLimit, { rate: '2/h', global: false }],
  ['Spillway, once, where it is global too', rateLimit, { rate: '2/h' }],
])("a bare app.rateLimit() applies the plugin's limit: %s", async (_, plugin, options) => {
  const app = Fastify()
  await app.register(plugin, options)
  app.setNotFoundHandler({ preHandler: app.rateLimit() }, (request, reply) => reply.code(404).send())
  const statuses = []
  for (const path of ['/a', '/b', '/c']) statuses.push((await app.inject(path)).statusCode)
  expect(statuses).toEqual([404, 404, 429])
})
