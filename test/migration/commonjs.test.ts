// These load the built packages, as `require` does for the peers' users.
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { describe, expect, it } from 'vitest'
import { listen } from '../support/serve.js'

const require = createRequire(import.meta.url)
const options = { rate: '1/day' }

const servers = {
  express: (rateLimit) => createServer(require('express')().use(rateLimit(options))),
  koa: (rateLimit) => createServer(new (require('koa'))().use(rateLimit(options)).callback()),
  fastify: async (rateLimit) => (await require('fastify')().register(rateLimit, options).ready()).server,
}

describe.each(Object.entries(servers))("require('spillway/%s')", (name, serverWith) => {
  const loaded = require(`spillway/${name}`)

  it('is the limiter itself', async () => {
    const app = await listen(await serverWith(loaded))
    expect(await app.statuses(2)).toEqual([404, 429])
  })

  it('has every export of the ES module', async () => {
    expect(Object.keys(loaded)).toEqual(
      expect.arrayContaining(Object.keys(await import(`@spillway/${name}`))),
    )
    expect([loaded.rateLimit, loaded.default]).toEqual([loaded, loaded])
  })
})
