import { createServer } from 'node:http'
import { rateLimit as expressLimit } from '@spillway/express'
import { rateLimit as fastifyLimit } from '@spillway/fastify'
import express from 'express'
import Fastify from 'fastify'
import { describe, expect, it } from 'vitest'
import { forwardedFor, withHeader } from '../support/client.js'
import { frameworks } from '../support/frameworks.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'

const rate = '2/day'

describe.each(frameworks)('$name', ({ serve, hasProxySetting }) => {
  describe.each([
    ['a hop count', { trustProxy: 1 }, 'none'],
    ['an address', { trustProxy: ['127.0.0.1'] }, 'none'],
    ['ranges', { trustProxy: ['::1/128', '127.0.0.0/8'] }, 'none'],
    ["a hop count over the framework's trust in all", { trustProxy: 1 }, 'all'],
    ["the framework's own setting", {}, 'loopback'],
  ])('trusting one proxy by %s', (_how, options, trust) => {
    it('takes the address that the proxy saw, and not what the client wrote before it', async () => {
      const app = await serve({ rate, ...options }, { trust })
      const forged = [1, 2, 3].map((host) => `198.51.100.${host}, 203.0.113.7`)
      const requests = [...forged, '198.51.100.1, 203.0.113.8'].map(forwardedFor)
      expect(await app.statuses(requests)).toEqual([200, 200, 429, 200])
      expect(app.warnings()).toEqual([])
    })
  })

  it.each([
    [2, '198.51.100.1, 203.0.113.7, 192.0.2.1', '203.0.113.7'],
    ['2', '198.51.100.1,203.0.113.7,192.0.2.1', '203.0.113.7'],
    [3, '203.0.113.7', '203.0.113.7'],
    [0, '203.0.113.7', '127.0.0.1'],
    [['127.0.0.1', '10.0.0.0/8'], '10.0.0.9, 203.0.113.7, 10.0.0.2, 10.0.0.1', '203.0.113.7'],
    [['127.0.0.1', '10.0.0.0/8'], '203.0.113.7, 10.0.0.1:4000', '203.0.113.7'],
    [['127.0.0.1', '10.0.0.0/8'], '203.0.113.7, ::ffff:10.0.0.1', '203.0.113.7'],
    [['127.0.0.1', 'fd00::/8'], '203.0.113.7, fd00::1', '203.0.113.7'],
    [['127.0.0.1'], '203.0.113.7, unknown', '127.0.0.1'],
    [['10.0.0.0/8'], '203.0.113.7, 10.0.0.1', '127.0.0.1'],
  ])('with trustProxy %j reads "%s" as %s', async (trustProxy, chain, client) => {
    const app = await serve({ rate, trustProxy })
    await app.send(forwardedFor(chain))
    expect(app.handled[0].limits[0].key).toBe(client)
  })

  it('reads repeated header lines as one chain', async () => {
    const app = await serve({ rate, trustProxy: 1 })
    await app.sendRaw('GET / HTTP/1.1', ['X-Forwarded-For: 198.51.100.1', 'x-forwarded-for: 203.0.113.7'])
    expect(app.handled[0].limits[0].key).toBe('203.0.113.7')
  })

  describe('trusting nothing', () => {
    const requests = ['203.0.113.1', '203.0.113.2', '203.0.113.3'].map(forwardedFor)

    it('is the default: forwarding headers have no effect, and cause one warning', async () => {
      const app = await serve({ rate })
      await app.send()
      expect(app.warnings()).toEqual([])
      expect(await app.statuses(requests)).toEqual([200, 429, 429])
      expect(app.warnings()).toEqual([
        { code: 'SPILLWAY_PROXY_UNTRUSTED', message: expect.stringContaining('trustProxy') },
      ])
    })

    it("overrides the framework's trust", async () => {
      const app = await serve({ rate, trustProxy: false }, { trust: 'all' })
      expect(await app.statuses(requests)).toEqual([200, 200, 429])
    })
  })

  if (hasProxySetting)
    describe('where the framework trusts every hop', () => {
      it('takes the rightmost public address, and warns once', async () => {
        const app = await serve({ rate }, { trust: 'all' })
        const chains = [
          '198.51.100.1, 203.0.113.7',
          '198.51.100.2, 203.0.113.7, 10.0.0.1',
          'nonsense, 203.0.113.7, 192.168.0.1, fd00::1',
          '203.0.113.8',
        ]
        expect(await app.statuses(chains.map(forwardedFor))).toEqual([200, 200, 429, 200])
        expect(app.warnings()).toEqual([
          { code: 'SPILLWAY_PROXY_TRUSTS_ALL', message: expect.stringContaining('trustProxy') },
        ])
      })
    })

  describe("a CDN's own header", () => {
    const header = 'CF-Connecting-IP'
    const requests = ['203.0.113.7', '203.0.113.7', '203.0.113.8', '203.0.113.7'].map(withHeader(header))

    it('is believed from the given ranges', async () => {
      const app = await serve({ rate, trustProxy: { header, from: ['127.0.0.0/8'] } })
      expect(await app.statuses(requests)).toEqual([200, 200, 200, 429])
    })

    it('is ignored from anywhere else', async () => {
      const app = await serve({ rate, trustProxy: { header, from: ['192.0.2.0/24'] } })
      expect(await app.statuses(requests)).toEqual([200, 200, 429, 429])
    })

    it('is not replaced by X-Forwarded-For when it is absent', async () => {
      const app = await serve({ rate, trustProxy: { header, from: ['127.0.0.0/8'] } })
      await app.send(forwardedFor('203.0.113.7'))
      expect(app.handled[0].limits[0].key).toBe('127.0.0.1')
    })
  })
})

describe("a framework's trust function", () => {
  const apps = {
    Express: (trust) =>
      createServer(
        express()
          .set('trust proxy', trust)
          .use(expressLimit({ rate: '1/day' })),
      ),
    Fastify: async (trustProxy) =>
      (await Fastify({ trustProxy }).register(fastifyLimit, { rate: '1/day' }).ready()).server,
  }
  const throughCdn = ['203.0.113.7, 198.51.100.1', '203.0.113.8, 198.51.100.1'].map(forwardedFor)

  describe.each(Object.entries(apps))('on %s', (_, serverWith) => {
    it.each([
      ['is followed when it counts hops', (_, hop) => hop < 2, [404, 404], []],
      ['is not when it believes anyone', () => true, [404, 429], ['SPILLWAY_PROXY_TRUSTS_ALL']],
    ])('%s', async (_, trust, statuses, codes) => {
      const warnings = captureWarnings()
      const app = await listen(await serverWith(trust))
      expect(await app.statuses(throughCdn)).toEqual(statuses)
      expect(warnings().map(({ code }) => code)).toEqual(codes)
    })
  })
})
