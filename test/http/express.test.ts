import { createServer } from 'node:http'
import defaultExport, { rateLimit } from '@spillway/express'
import { describe, expect, it, vi } from 'vitest'
import { forwardedFor } from '../support/client.js'
import { expressVersions } from '../support/frameworks.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'

const ok = (_req, res) => res.send('ok')

it('exports rateLimit by name and as the default', () => {
  expect(defaultExport).toBe(rateLimit)
})

describe.each(expressVersions)('$name', ({ create: express, serve }) => {
  const start = (app) => listen(createServer(app))

  it('needs no options', async () => {
    const client = await start(express().use(rateLimit()).get('/', ok))
    await client.send().expect(200).expect('ratelimit-policy', '"default";q=100;w=60')
  })

  it('goes on to the next middleware without waiting for a promise', async () => {
    const limiter = rateLimit({ key: (req) => req.method })
    const client = await start(
      express().use((req, res) => {
        const next = vi.fn()
        limiter(req, res, next)
        res.json(next.mock.calls.length)
      }),
    )
    await client.send().expect('1')
  })

  it('charges once when a limiter is on the app, a sub-app and a router', async () => {
    const limiter = rateLimit({ rate: '2/day' })
    const router = express.Router().use(limiter).get('/', ok)
    const client = await start(express().use(limiter, express().use(limiter, router)))
    expect(await client.statuses(3)).toEqual([200, 200, 429])
  })

  it('says where to mount a route key that has no route yet', async () => {
    const app = await serve({ key: 'route' })
    await app.send().expect(500)
    expect(app.errors).toMatchObject([
      { code: 'SPILLWAY_NO_ROUTE', message: expect.stringMatching(/mount/i) },
    ])
  })

  it('does not take a route that passed the request on for the one that will answer', async () => {
    const app = express().set('env', 'test')
    app.all(/.*/, (_req, _res, next) => next())
    app
      .use(rateLimit({ rate: '1/day', key: 'route' }))
      .get('/a', ok)
      .get('/b', ok)
    expect(await (await start(app)).statuses(['/a', '/b'])).toEqual([500, 500])
  })

  it('keys routes that are patterns or lists of paths', async () => {
    const limiter = rateLimit({ rate: '1/day', key: 'route' })
    const app = express()
      .get(/^\/a\d$/, limiter, ok)
      .get(/^\/b\d$/, limiter, ok)
      .get(['/c', '/d'], limiter, ok)
    const client = await start(app)
    expect(await client.statuses(['/a1', '/a2', '/b1', '/c', '/d'])).toEqual([200, 429, 200, 200, 429])
  })

  it.each([2, '127.0.0.1, 192.0.2.0/24', (_address, hop) => hop < 2])(
    'follows "trust proxy" of %s',
    async (trust) => {
      const app = express().set('trust proxy', trust).use(rateLimit())
      const client = await start(app.get('/', (req, res) => res.send(req.rateLimit.limits[0].key)))
      await client.send(forwardedFor('198.51.100.1, 203.0.113.7, 192.0.2.1')).expect('203.0.113.7')
    },
  )

  it('sees that a "trust proxy" function trusts every hop', async () => {
    captureWarnings()
    const app = express()
      .set('trust proxy', () => true)
      .use(rateLimit({ rate: '1/day' }))
    const requests = [1, 2].map((host) => forwardedFor(`198.51.100.${host}, 203.0.113.7`))
    expect(await (await start(app.get('/', ok))).statuses(requests)).toEqual([200, 429])
  })

  it('lets a response that was sent during an asynchronous decision stand', async () => {
    const limiter = rateLimit({ rate: '1/day', key: async () => 'a' })
    const errors = []
    const timeOut = (_req, res, next) => {
      next()
      res.status(504).end()
    }
    const record = (error, _req, _res, next) => {
      errors.push(error)
      next()
    }
    const client = await start(express().use(timeOut, limiter, () => {}, record))
    expect(await client.statuses(2)).toEqual([504, 504])
    expect(errors).toEqual([])
  })
})
