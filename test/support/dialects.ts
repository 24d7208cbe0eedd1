import * as express from '@spillway/express'
import * as fastify from '@spillway/fastify'
import * as fetch from '@spillway/fetch'
import * as hono from '@spillway/hono'
import * as koa from '@spillway/koa'
import * as nest from '@spillway/nest'
import * as node from '@spillway/node'

const dialects = {
  Express: {
    ...express,
    send: ([, res], status, body) => void res.status(status).json(body),
  },
  Koa: {
    ...koa,
    send: ([ctx], status, body) => void Object.assign(ctx, { status, body }),
  },
  Fastify: {
    ...fastify,
    send: ([, reply], status, body) => reply.code(status).send(body),
  },
  Hono: { ...hono, send: ([c], status, body) => c.json(body, status) },
  Nest: { ...nest, send: ([, res], status, body) => (res.status(status), body) },
  'node:http': {
    ...node,
    send: ([, res], status, body) =>
      void res.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body)),
  },
  fetch: { ...fetch, send: (_, status, body) => Response.json(body, { status }) },
}

/** A framework's own exports, and `send(handlerArguments, status, body)`, which answers in its way. */
export const dialectOf = (frameworkName) => dialects[frameworkName.split(' ')[0]]
