// The RateLimit fields of a Hono app on Node are the same with and without Node's bindings.
import { createServer } from 'node:http'
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response'
import { rateLimit } from '@spillway/hono'
import { HTTPException } from 'hono/http-exception'
import { describe, expect, it } from 'vitest'
import { honoVersions } from '../support/frameworks.js'
import { fetchServer } from '../support/frameworks/fetch.js'
import { listen } from '../support/serve.js'

const EXPECTED_FIELD = '"default";a=0;w=60'
const createLimiter = (options) => rateLimit({ rate: '1/min', key: 'global', clock: () => 0, ...options })

describe.each(honoVersions)('$name', ({ create: Hono }) => {
  describe.each([
    ['with bindings', (app) => app.fetch],
    ['without bindings', (app) => (request) => app.fetch(request)],
  ])('%s', (_, getFetch) => {
    const serveApp = (app) => listen(fetchServer(getFetch(app)))

    it("replaces an upstream's fields", async () => {
      const headers = { ratelimit: '"upstream";a=4999', 'ratelimit-policy': '"upstream";q=5000' }
      const upstream = await listen(createServer((_, response) => response.writeHead(200, headers).end()))
      const client = await serveApp(new Hono().use(createLimiter()).get('/', () => fetch(upstream.url)))
      expect((await client.send()).headers).toMatchObject({
        ratelimit: EXPECTED_FIELD,
        'ratelimit-policy': expect.stringContaining('"default"'),
      })
    })

    it('lets outer middleware read and remove the fields', async () => {
      const fields = []
      const app = new Hono().use(async (c, next) => {
        await next()
        fields.push(c.res.headers.get('ratelimit'))
        c.header('ratelimit', undefined)
      })
      const client = await serveApp(app.use(createLimiter()).get('/', (c) => c.text('ok')))
      const responses = await client.sendAll(2)
      expect(fields).toEqual([EXPECTED_FIELD, EXPECTED_FIELD])
      expect(responses.map(({ status, headers }) => [status, headers.ratelimit])).toEqual([
        [200, undefined],
        [429, undefined],
      ])
    })

    it('counts an HTTPException by its status, and adds the fields to its response', async () => {
      const app = new Hono().use(createLimiter({ refundWhen: (status) => status === 404 }))
      app.get('/:status', (c) => {
        const res = new Response('no', { headers: { ratelimit: '"upstream";a=4999' } })
        throw new HTTPException(Number(c.req.param('status')), { res })
      })
      const responses = await (await serveApp(app)).sendAll(['/404', '/401', '/401'])
      expect(responses.map(({ status }) => status)).toEqual([404, 401, 429])
      expect(responses[1].headers.ratelimit).toBe(EXPECTED_FIELD)
    })
  })

  it.each([
    ['before it returns', (write) => write()],
    ['after it returns', (write) => setTimeout(write, 5)],
  ])('sends the fields of a route that writes to outgoing %s', async (_, schedule) => {
    const app = new Hono().use(createLimiter()).get('/', (c) => {
      schedule(() => c.env.outgoing.end('ok'))
      return RESPONSE_ALREADY_SENT
    })
    const client = await listen(fetchServer(app.fetch))
    expect((await client.send()).headers.ratelimit).toBe(EXPECTED_FIELD)
  })
})
