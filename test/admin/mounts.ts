// Servers that have the dashboard under a prefix, as the manual mounts it.
import { createServer } from 'node:http'
import Router from '@koa/router'
import { All, Controller, Req, Res } from '@nestjs/common'
import { ExpressAdapter } from '@nestjs/platform-express'
import { FastifyAdapter } from '@nestjs/platform-fastify'
import express from 'express'
import express4 from 'express4'
import Fastify from 'fastify'
import { Hono } from 'hono'
import Koa from 'koa'
import { onTestFinished } from 'vitest'
import { fetchServer } from '../support/frameworks/fetch.js'
import { createNestApp } from '../support/frameworks/nest.js'

export const PATH = '/staff/limits'

const onExpress = (create) => (board) =>
  createServer(create().use(create.json()).use('/staff', create.Router().use('/limits', board)))

async function onNest(platform, handle) {
  class Limits {
    all(request, response) {
      return handle(request, response)
    }
  }
  Req()(Limits.prototype, 'all', 0)
  Res()(Limits.prototype, 'all', 1)
  Reflect.decorate([All()], Limits.prototype, 'all', Object.getOwnPropertyDescriptor(Limits.prototype, 'all'))
  Controller(PATH)(Limits)
  const app = await createNestApp(platform, { controllers: [Limits] })
  onTestFinished(() => app.close())
  await app.init()
  await app.getHttpAdapter().getInstance().ready?.()
  return app.getHttpServer()
}

export const MOUNTS = {
  'Express 5': onExpress(express),
  'Express 4': onExpress(express4),
  Koa(board) {
    const app = new Koa().use(new Router({ prefix: '/staff' }).all('/limits', board.koa).routes())
    return createServer(app.on('error', () => {}).callback())
  },
  async Fastify(board) {
    const app = Fastify().register(async (staff) => staff.all('/limits', board.fastify), { prefix: '/staff' })
    await app.ready()
    return app.server
  },
  Hono: (board) =>
    fetchServer(
      new Hono()
        .basePath('/staff')
        .all('/limits', board.hono)
        .onError((_, c) => c.text('', 500)).fetch,
    ),
  fetch: (board) => fetchServer(board.fetch),
  'node:http': (board) => createServer(board),
  'Nest on Express': (board) => onNest(new ExpressAdapter(), board),
  'Nest on Fastify': (board) => onNest(new FastifyAdapter(), board.fastify),
}
