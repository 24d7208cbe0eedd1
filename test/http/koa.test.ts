import { createServer } from 'node:http'
import Router from '@koa/router'
import defaultExport, { rateLimit } from '@spillway/koa'
import { describe, expect, it } from 'vitest'
import { forwardedFor, withHeader } from '../support/client.js'
import { quotas } from '../support/fields.js'
import { koaVersions } from '../support/frameworks.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'

const showKey = (ctx) => {
  ctx.body = ctx.state.rateLimit.limits[0].key
}

it('exports rateLimit by name and as the default', () => {
  expect(defaultExport).toBe(rateLimit)
})

describe.each(koaVersions)('$name', ({ create: Koa, serve }) => {
  function start(middleware, settings) {
    const app = Object.assign(new Koa(settings), { silent: true })
    for (const each of middleware) app.use(each)
    return listen(createServer(app.callback()))
  }

  it('needs no options', async () => {
    const client = await start([rateLimit(), showKey])
    await client.send().expect(200).expect('ratelimit-policy', '"default";q=100;w=60')
  })

  it('gives option functions the context', async () => {
    const authenticate = (ctx, next) => {
      ctx.state.user = 'alice'
      return next()
    }
    const client = await start([authenticate, rateLimit({ key: (ctx) => ctx.state.user }), showKey])
    await client.send().expect('alice')
  })

  it('shows a refusal to the middleware above it', async () => {
    const seen = []
    const log = async (ctx, next) => {
      await next()
      seen.push([ctx.status, ctx.state.rateLimit.allowed])
    }
    await (await start([log, rateLimit({ rate: '1/day' }), showKey])).sendAll(2)
    expect(seen).toEqual([
      [200, true],
      [429, false],
    ])
  })

  it('charges once when a limiter is on the app and a router', async () => {
    const limiter = rateLimit({ rate: '2/day' })
    const client = await start([limiter, new Router().use(limiter).get('/', showKey).routes()])
    expect(await client.statuses(3)).toEqual([200, 200, 429])
  })

  it.each([
    ['ctx.throw', [rateLimit(), (ctx) => ctx.throw(403)], 403],
    [
      'an error from the middleware above',
      [(ctx, next) => next().then(() => ctx.throw(403)), rateLimit()],
      403,
    ],
    ['a thrown value that is no error', [rateLimit(), () => Promise.reject('broken')], 500],
  ])('keeps the headers through %s', async (_case, middleware, status) => {
    const client = await start(middleware)
    expect(quotas(await client.send().expect(status))).toMatchObject([{ name: 'default', a: 99 }])
  })

  it('says where to mount a route key that has no route yet', async () => {
    const app = await serve({ key: 'route' })
    await app.send().expect(500)
    expect(app.errors).toMatchObject([
      { code: 'SPILLWAY_NO_ROUTE', message: expect.stringMatching(/mount/i) },
    ])
  })

  it('keys by route from router.use, behind a route that passes every request on', async () => {
    const router = new Router().all('/{*rest}', (_ctx, next) => next())
    router
      .use(rateLimit({ key: 'route' }))
      .get('/a/:id', showKey)
      .get('/b', showKey)
    const responses = await (await start([router.routes()])).sendAll(['/a/1', '/b'])
    expect(responses.map(({ text }) => text)).toEqual(['GET /a/:id', 'GET /b'])
  })

  it('follows maxIpsCount', async () => {
    const client = await start([rateLimit(), showKey], { proxy: true, maxIpsCount: 2 })
    await client.send(forwardedFor('198.51.100.1, 203.0.113.7, 192.0.2.1')).expect('203.0.113.7')
  })

  it.each([0, 1])('follows proxyIpHeader with a maxIpsCount of %i', async (maxIpsCount) => {
    captureWarnings()
    const client = await start([rateLimit(), showKey], {
      proxy: true,
      proxyIpHeader: 'X-Real-IP',
      maxIpsCount,
    })
    await client
      .send(withHeader('x-real-ip')('203.0.113.7'))
      .set('x-forwarded-for', '198.51.100.1')
      .expect('203.0.113.7')
  })
})
