import { describe, expect, it } from 'vitest'
import { forwardedFor, times } from '../support/client.js'
import { frameworks } from '../support/frameworks.js'
import { createSocketPath } from '../support/proxies.js'

const rate = '1/day'

const spellings = [
  ['203.0.113.7', '203.0.113.7:5001', '203.0.113.7:5002', '::ffff:203.0.113.7', '::FFFF:cb00:7107'],
  ['203.0.113.8', '[::ffff:203.0.113.8]:5001', '0:0:0:0:0:ffff:203.0.113.8'],
  ['2001:db8::1', '[2001:db8::1]:5001', '[2001:db8::1]', '2001:0DB8:0:0:0:0:0:0001', '2001:db8::1%eth0'],
  ['2001:db8::1:5001', '2001:db8::0.1.80.1'],
  ['2001:db8::1:5002'],
]

const notAddresses = [
  ...['', ',', ', ,', 'unknown', '_hidden', 'undefined', '__proto__', 'localhost', 'for=203.0.113.7'],
  ...['1', '3405803783', '0xcb.0.113.7', '203.0.113.007', '203.0.113', '203.0.113.256', '203.0.113.7.1'],
  ...['203.0.113.7/24', '203.0.113.7 x', '-1.0.0.0', '1e1.0.0.1', '203..113.7', '203.0.113.7.'],
  ...[':', ':::', '[', '[]', '[]:80', '[2001:db8::1', '2001:db8::1::2', '2001:db8::g', '::ffff:1.2.3', '%'],
  ...['\xff\xfe', '9'.repeat(8000), ':'.repeat(8000), ','.repeat(8000)],
]

describe.each(frameworks)('$name', ({ serve, hasProxySetting, isMiddleware, writesResponses }) => {
  describe.each([
    ['trustProxy', { trustProxy: 1 }, 'none'],
    ["the framework's trust in one proxy", {}, 'loopback'],
    ...(hasProxySetting ? [["the framework's trust in all", {}, 'all']] : []),
  ])('an address forwarded under %s', (_how, options, trust) => {
    it('has one bucket in all its spellings, and shares it with no other', async () => {
      const app = await serve({ rate, ipv6Subnet: 128, ...options }, { trust })
      for (const [first, ...others] of spellings) {
        expect((await app.send(forwardedFor(first))).status, first).toBe(200)
        for (const other of others) expect((await app.send(forwardedFor(other))).status, other).toBe(429)
      }
    })

    it("counts as the socket's when it is no address", async () => {
      const app = await serve({ rate, ...options }, { trust })
      await app.send().expect(200)
      for (const text of notAddresses) {
        expect(await app.sendRaw('GET / HTTP/1.1', [`X-Forwarded-For: ${text}`]), text.slice(0, 40)).toBe(429)
      }
    })

    it('is found at the end of a very long chain', async () => {
      const app = await serve({ rate, ...options }, { trust })
      const chains = ['198.51.100.1, ', 'x,'].map((hop) => `${hop.repeat(900)}203.0.113.7`)
      expect(await app.statuses([...chains.map(forwardedFor), {}])).toEqual([200, 429, 200])
    })
  })

  it.each([
    [undefined, ['2001:db8:0:1::1', '2001:DB8:0:ff::2', '2001:db8:0:100::1']],
    [64, ['2001:db8:0:1::1', '2001:db8:0:1:ffff::2', '2001:db8:0:2::1']],
    [48, ['2001:db8:0:1::1', '2001:db8:0:ffff::1', '2001:db8:1::1']],
    [61, ['2001:db8::1', '2001:db8:0:7::1', '2001:db8:0:8::1']],
  ])('groups IPv6 addresses by an ipv6Subnet of %s', async (ipv6Subnet, addresses) => {
    const app = await serve({ rate, trustProxy: 1, ipv6Subnet })
    expect(await app.statuses(addresses.map(forwardedFor))).toEqual([200, 429, 200])
  })

  it('does not group the IPv4 clients of a dual-stack socket', async () => {
    const addresses = ['::ffff:203.0.113.7', '::ffff:203.0.113.8', '203.0.113.7']
    const before = (_request, { socket }) =>
      Object.defineProperty(socket, 'remoteAddress', { value: addresses.shift(), configurable: true })
    const app = await serve({ rate }, { before })
    expect(await app.statuses(3)).toEqual([200, 200, 429])
  })

  if (isMiddleware && writesResponses)
    it('limits requests with odd targets', async () => {
      const app = await serve({ rate })
      await app.send().expect(200)
      const lines = ['GET // HTTP/1.1', 'OPTIONS * HTTP/1.1', 'GET / HTTP/1.0', 'PURGE /../a HTTP/1.1']
      expect(await Promise.all(lines.map((line) => app.sendRaw(line)))).toEqual(times(4, 429))
    })

  describe('requests with no address', () => {
    it('are an error that names the fix, unless their key needs none', async () => {
      const app = await serve({ rate, key: { header: 'x-user' } }, { socketPath: createSocketPath() })
      expect(await app.statuses([{}, { headers: { 'x-user': 'alice' } }])).toEqual([500, 200])
      expect(app.errors).toMatchObject([
        { code: 'SPILLWAY_NO_ADDRESS', message: expect.stringContaining('trustProxy') },
      ])
    })

    it.each([undefined, false, 'loopback'])(
      'never share a bucket under trustProxy %j',
      async (trustProxy) => {
        const app = await serve({ rate, trustProxy }, { socketPath: createSocketPath() })
        expect(await app.statuses(['203.0.113.7', '203.0.113.8'].map(forwardedFor))).toEqual([500, 500])
        expect(app.errors).toMatchObject(times(2, { code: 'SPILLWAY_NO_ADDRESS' }))
      },
    )

    it('are told apart by a trusted proxy on a Unix socket', async () => {
      const app = await serve({ rate, trustProxy: 1 }, { socketPath: createSocketPath() })
      const requests = ['203.0.113.7', '203.0.113.8', '203.0.113.7'].map(forwardedFor)
      expect(await app.statuses(requests)).toEqual([200, 200, 429])
    })

    it('do not escape the limit by hanging up first', async () => {
      const app = await serve(
        { rate },
        { before: (_request, { socket, url }) => url === '/?leaves' && socket.destroy() },
      )
      for (const request of times(3, '/?leaves')) await expect(app.send(request)).rejects.toThrow()
      expect(await app.statuses(2)).toEqual([200, 429])
      expect(app.handled).toHaveLength(1)
    })
  })
})
