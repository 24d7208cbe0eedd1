import { cache, pass, queue, RateLimit, respond } from '@spillway/express'
import { rateLimit } from '@spillway/fastify'
import express from 'express'
import Fastify from 'fastify'
import supertest from 'supertest'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { frameworks } from '../../../test/support/frameworks.js'
import { exporters } from './exporters.js'

async function fastifyWith(options) {
  const app = Fastify()
  onTestFinished(() => app.close())
  await app.register(rateLimit, options)
  return app
}

describe.each(exporters)('$name', ({ open, keepsStopped }) => {
  it.each(frameworks)('tells the outcomes apart on $name', async ({ serve }) => {
    const asksFor = (step) => ({ when: (request) => request.headers['x-step'] === step })
    const refuse = () => {
      throw new Error('Over the limit.')
    }
    const app = await serve({
      rate: '1/s',
      onLimit: [
        cache(),
        queue({ ...asksFor('queue'), maxWait: '1min' }),
        pass(asksFor('pass')),
        respond(refuse, asksFor('respond')),
      ],
    })
    const { instrument, by, value } = open()
    instrument(app.limiter)
    const step = (name) => ({ headers: { 'x-step': name } })

    await app.sendAll(['/', '/', step('pass'), step('respond'), step('none')])
    const queued = app.statuses([step('queue')])
    await vi.waitFor(async () => expect(await value('queue_depth')).toBe(1), 10_000)
    await app.limiter.reset('127.0.0.1')
    expect(await queued).toEqual([200])

    const outcomes = { allowed: 1, cached: 1, degraded: 2, rejected: 1, queued: 1 }
    expect(await by('outcome', 'requests')).toEqual(outcomes)
    expect(await by('outcome', 'limit_requests')).toEqual(outcomes)
    expect(await by('reason', 'cache_misses')).toEqual({ absent: 4 })
    expect(await value('queue_wait_seconds_count')).toBe(1)
  })

  it("covers Fastify's route limits, declared before it starts or after", async () => {
    const app = await fastifyWith({ name: 'app', rate: '5/day' })
    const { instrument, by, value } = open()
    const own = { config: { rateLimit: { rate: '1/day' } } }
    app.get('/before/:id', own, () => 'ok')
    const stop = instrument(app.rateLimit)
    app.get('/after', own, () => 'ok')
    for (const url of ['/before/1', '/before/2', '/after', '/after', '/after', '/none']) await app.inject(url)

    const rejected = () => by('route', 'requests', { limiter: 'app', outcome: 'rejected' })
    const counts = { 'GET /before/:id': 1, 'GET /after': 2 }
    expect(await rejected()).toEqual(counts)
    expect(await value('requests', { route: undefined, outcome: 'allowed' })).toBe(1)
    expect(await value('keys')).toBe(3)
    stop()
    await app.inject('/after')
    expect(await rejected()).toEqual(keepsStopped ? counts : {})
  })

  it('covers a decorator', async () => {
    const limit = RateLimit({ rate: '1/day' })
    const { instrument, by } = open()
    instrument(limit)
    const Controller = limit(
      class {
        list(_req, res) {
          res.end()
        }
      },
    )
    const client = supertest(express().get('/', new Controller().list))
    await client.get('/').expect(200)
    await client.get('/').expect(429)
    expect(await by('outcome', 'requests')).toEqual({ allowed: 1, rejected: 1 })
  })

  it('has the same series after a thousand distinct keys and URLs', async () => {
    const app = await fastifyWith({ key: (request) => request.headers['x-user'] })
    app.get('/users/:id', { config: { rateLimit: { rate: '1/day' } } }, () => 'ok')
    const { instrument, scrape, value } = open()
    instrument(app.rateLimit)
    const series = async () => (await scrape()).map(({ name, labels }) => JSON.stringify([name, labels]))
    const before = await series()
    for (let id = 0; id < 1000; id++) {
      const url = id % 2 === 0 ? `/users/${id}?page=${id}` : `/missing/${id}`
      await app.inject({ url, headers: { 'x-user': `user${id}` } })
    }
    expect(await value('keys')).toBe(1000)
    expect(await series()).toEqual(before)
  })
})
