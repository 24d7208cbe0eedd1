import { readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { runInThisContext } from 'node:vm'
import { rateLimit } from '@spillway/fetch'
import { describe, expect, it } from 'vitest'
import { forwardedFor, withHeader } from '../support/client.js'
import { frameworks } from '../support/frameworks.js'
import { fetchListener } from '../support/frameworks/fetch.js'
import { createSocketPath, sendThroughProxy, startCaddy, startNginx } from '../support/proxies.js'
import { listen } from '../support/serve.js'
import { captureWarnings } from '../support/warnings.js'

const rate = '100/day'
/** Source addresses of real connections. On macOS, add each with `ifconfig lo0 alias`. */
const CLIENTS = ['127.0.0.7', '127.0.0.8']
/** `CLIENTS` are on loopback too, so the range that the manual gives is narrowed to the proxies' address. */
const excludeClients = (trustProxy) => (trustProxy === 'loopback' ? '127.0.0.1' : trustProxy)
const getPort = async (app) => new URL((await app.send()).request.url).port
const keysOf = (app) => app.handled.map(({ limits }) => limits[0].key)
const manual = readFileSync(join(import.meta.dirname, '../../docs/keys.md'), 'utf8')

/** From the manual's table. Here every proxy is on loopback. */
function settingFor(host) {
  const code = new RegExp(`^\\| ${host} +\\| \`(.+?)\``, 'm').exec(manual)[1]
  const setting = runInThisContext(`(ranges) => (${code})`)('loopback')
  return setting.from ? { ...setting, from: [setting.from, 'loopback'] } : setting
}

/** From the table's column for requests without a socket address. */
function getSocketlessSetting(host) {
  const code = new RegExp(`^\\| ${host} +\\|.+?\\| \`(.+?)\``, 'm').exec(manual)[1]
  return runInThisContext(`(${code})`)
}

/** The manual's directives for Caddy behind nginx. */
const trustedProxies = /^ +trusted_proxies .*/m.exec(manual)[0]

/** Each starts proxies in front of `port`, and resolves to the outermost one's port. */
const CHAINS = [
  ['nginx', settingFor('nginx'), getSocketlessSetting('nginx'), startNginx],
  ['Caddy', settingFor('Caddy'), getSocketlessSetting('Caddy'), startCaddy],
  ['nginx behind Caddy', 'loopback', 2, async (port) => startCaddy(await startNginx(port))],
  ['Caddy behind nginx', 'loopback', 2, async (port) => startNginx(await startCaddy(port, trustedProxies))],
]

const appends = (client, forged) => ({ 'x-forwarded-for': forged + client })
const replaces = (client) => ({ 'x-forwarded-for': client })
const addsItself = (client, forged) => appends(`${client},192.0.2.1`, forged)
const HOSTS = {
  nginx: appends,
  Caddy: replaces,
  Cloudflare: (client, forged) => ({ ...appends(client, forged), 'cf-connecting-ip': client }),
  'AWS Application Load Balancer': appends,
  CloudFront: (client, forged) => ({
    ...appends(client, forged),
    'cloudfront-viewer-address': `${client}:46532`,
  }),
  'Google Application Load Balancer': addsItself,
  Heroku: appends,
  Fly: addsItself,
  Render: (client, forged) => ({
    ...appends(`${client}, 192.0.2.1, 10.0.0.2`, forged),
    'cf-connecting-ip': client,
  }),
  Vercel: replaces,
}

describe.each(frameworks)('$name', ({ serve }) => {
  it.each(Object.entries(HOSTS))('finds the client behind %s', async (host, headersOf) => {
    const app = await serve({ rate, trustProxy: settingFor(host) })
    await app.send({ headers: headersOf('203.0.113.7', '198.51.100.1, 10.0.0.1, ') })
    await app.send({ headers: headersOf('2001:db8::1', '') })
    expect(keysOf(app)).toEqual(['203.0.113.7', '2001:db8::/56'])
    expect(app.warnings()).toEqual([])
  })

  it.each(Object.entries(HOSTS))('finds the client behind %s on a Unix socket', async (host, headersOf) => {
    const app = await serve(
      { rate, trustProxy: getSocketlessSetting(host) },
      { socketPath: createSocketPath() },
    )
    await app.send({ headers: headersOf('203.0.113.7', '198.51.100.1, 10.0.0.1, ') })
    expect(keysOf(app)).toEqual(['203.0.113.7'])
    expect(app.warnings()).toEqual([])
  })

  it('reads Forwarded, whatever the client put in it', async () => {
    const app = await serve({ rate, trustProxy: { header: 'forwarded', from: 'loopback' } })
    const clients = {
      'for=192.0.2.1;proto=https': '192.0.2.1',
      'proto=https; For="[2001:db8::1]:4711"': '2001:db8::/56',
      'for="192.0.2.2:_port"': '192.0.2.2',
      'for="198.51.100.1, for=192.0.2.3': '192.0.2.3',
      'for=192.0.2.4;host="a\\",for=198.51.100.1;b"': '192.0.2.4',
      'for=198.51.100.1, for=unknown': '127.0.0.1',
    }
    await app.statuses(Object.keys(clients).map(withHeader('forwarded')))
    expect(keysOf(app)).toEqual(Object.values(clients))
  })

  describe('the warning', () => {
    it.each([
      ['x-forwarded-for', '198.51.100.1, 203.0.113.7', undefined],
      ['x-real-ip', '203.0.113.7', undefined],
      ['x-real-ip', '203.0.113.7', 1],
      ['forwarded', 'for=198.51.100.1, for=203.0.113.7', 1],
      ['x-forwarded-for', '203.0.113.7', '10.0.0.0/8'],
    ])('shows %s: %s under trustProxy %j, and a setting that fits', async (header, value, trustProxy) => {
      const app = await serve({ rate, trustProxy })
      await app.send(withHeader(header)(value))
      const [{ message }] = app.warnings()
      expect(message).toContain(`${header}: '${value}'`)
      const advised = runInThisContext(`(${/trustProxy: (.+?)\. /.exec(message)[1]})`)
      const mended = await serve({ rate, trustProxy: advised })
      await mended.send(withHeader(header)(value))
      expect(keysOf(mended)).toEqual(['203.0.113.7'])
    })

    it.each([
      [{ trustProxy: 1 }, 'none'],
      [{}, 'loopback'],
    ])('comes when %j with trust in %s stops at a second proxy', async (options, trust) => {
      const app = await serve({ rate, ...options }, { trust })
      await app.statuses([1, 2, 3, 4, 5].map((host) => forwardedFor(`203.0.113.${host}, 192.0.2.1`)))
      expect(app.warnings()).toEqual([
        { code: 'SPILLWAY_PROXY_UNTRUSTED', message: expect.stringContaining('If 192.0.2.1 is your proxy') },
      ])
    })

    it('is short and plain whatever arrived', async () => {
      const app = await serve({ rate })
      await app.send(forwardedFor("\u009b'<".repeat(1000)))
      expect(app.warnings()[0].message).toMatch(/^[ -;=-~]{1,500}$/)
    })
  })

  it.each(CHAINS)('finds each client behind a real %s', async (_, trustProxy, __, startProxies) => {
    const app = await serve({ rate, trustProxy: excludeClients(trustProxy) })
    const port = await startProxies(await getPort(app))
    for (const client of CLIENTS) await sendThroughProxy(port, client)
    expect(keysOf(app).slice(1)).toEqual(CLIENTS)
  })
})

describe('spillway/fetch without an address function', () => {
  function createHandler(options) {
    const limit = rateLimit({ rate, ...options })
    return limit((request) => new Response(limit.decision(request).limits[0].key))
  }
  const getKey = async (handler, headers) =>
    (await handler(new Request('http://127.0.0.1/', { headers }))).text()

  async function getKeysBehind(startProxies, trustProxy) {
    const server = createServer(fetchListener(createHandler({ trustProxy })))
    await listen(server)
    const port = await startProxies(server.address().port)
    return Promise.all(CLIENTS.map((client) => sendThroughProxy(port, client)))
  }

  it.each(Object.entries(HOSTS))('finds the client behind %s', async (host, headersOf) => {
    const warnings = captureWarnings()
    const handler = createHandler({ name: host.replaceAll(' ', '-'), trustProxy: getSocketlessSetting(host) })
    expect(await getKey(handler, headersOf('203.0.113.7', '198.51.100.1, 10.0.0.1, '))).toBe('203.0.113.7')
    expect(await getKey(handler, headersOf('2001:db8::1', ''))).toBe('2001:db8::/56')
    expect(warnings()).toEqual([])
  })

  it.each(CHAINS)('finds each client behind a real %s', async (_, __, trustProxy, startProxies) => {
    expect(await getKeysBehind(startProxies, trustProxy)).toEqual(CLIENTS)
  })

  it('sees only nginx behind a Caddy without trusted_proxies, as the manual says', async () => {
    const startProxies = async (port) => startNginx(await startCaddy(port))
    expect(await getKeysBehind(startProxies, 2)).toEqual(['127.0.0.1', '127.0.0.1'])
  })

  it("reads Cloudflare's header on Vercel only from Cloudflare's ranges", async () => {
    const options = /rateLimit\((\{\n +address: .*?\n +\})\)/s.exec(manual)[1]
    const handler = createHandler(runInThisContext(`(${options})`))
    const createHeaders = (peer) => ({ ...replaces(peer), 'cf-connecting-ip': '203.0.113.7' })
    expect(await getKey(handler, createHeaders('192.0.2.1'))).toBe('203.0.113.7')
    expect(await getKey(handler, createHeaders('198.51.100.1'))).toBe('198.51.100.1')
  })

  it.each([0, -1, 1.5, 33])('rejects a trustProxy.from of %j', (from) => {
    expect(() => rateLimit({ trustProxy: { header: 'x-real-ip', from } })).toThrow('trustProxy.from')
  })
})
