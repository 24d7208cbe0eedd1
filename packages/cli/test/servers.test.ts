import { Writable, Readable } from 'node:stream'
import { readLog } from '@spillway/cli'
import Fastify from 'fastify'
import { describe, expect, it } from 'vitest'
import { A, B, common, COUNTS, json, LIMIT, LINES, msAt, REQUESTS, spillway } from './fixtures.js'
import {
  caddy,
  cloudFront,
  CLOUDFRONT_HEADING,
  cloudFrontJson,
  loadBalancer,
  logOf,
  nginxJson,
  nginxMain,
  pinoHttp,
  traefik,
} from './servers.js'

const replay = (log, ...flags) => json(['replay', ...LIMIT, ...flags], log)
const RIGHT = { ...COUNTS, clients: 2, unreadable: 0, mostRefused: [{ client: A }], proxyWarning: null }
const WITH_HEADER = [
  ["nginx's main format", '', nginxMain],
  ['nginx JSON', '', nginxJson],
  ['Caddy', '', caddy],
  ['pino-http', '', pinoHttp],
  ['Traefik', '', traefik],
  ['CloudFront', CLOUDFRONT_HEADING, cloudFront],
  ['CloudFront JSON', '', cloudFrontJson],
]

describe.each([
  ...WITH_HEADER,
  ['CloudFront without its heading', '', cloudFront],
  ['a load balancer', '', loadBalancer],
])('%s', (_, heading, write) => {
  it('gives the time, client, method and path', async () => {
    const log = await readLog([Readable.from([heading + logOf(write)])], { keepTargets: true })
    expect([...log.times]).toEqual(REQUESTS.map(([, second]) => msAt(second)))
    expect(log).toMatchObject({ clientNames: [A, B], targetNames: ['GET /a'], lines: { unreadable: 0 } })
  })

  it('gives the same for IPv6, a byte-order mark and CRLF', async () => {
    const log = heading + logOf((ip, second) => write(ip === B ? '2001:db8::8' : ip, second))
    const { clientNames, lines } = await readLog([Readable.from([`\ufeff${log.replaceAll('\n', '\r\n')}`])])
    expect([clientNames, lines.unreadable]).toEqual([[A, '2001:db8::/56'], 0])
  })
})

describe('a request with a second line', () => {
  const { res, responseTime, msg, ...byRoute } = pinoHttp(A, 0)
  it.each([
    ["Caddy's error", caddy, { ...caddy(A, 0), logger: 'http.log.error.log0' }],
    ["Caddy's proxy", caddy, { ...caddy(A, 0), logger: 'http.handlers.reverse_proxy' }],
    ["a pino-http route's object", pinoHttp, { ...byRoute, order: responseTime }],
    ["a pino-http route's message", pinoHttp, { ...byRoute, msg }],
    ["a pino-http route's response", pinoHttp, { ...byRoute, res }],
  ])('counts once: %s', async (_, write, other) => {
    expect(await replay(logOf((ip, second) => [write(ip, second), other]))).toMatchObject({
      ...RIGHT,
      otherMessages: 6,
    })
  })

  it('counts once in what Fastify writes', async () => {
    let log = ''
    const stream = new Writable({ write: (line, _, done) => ((log += line), done()) })
    const app = Fastify({ logger: { stream } }).get('/', (req) => {
      req.log.info({ req }, 'looking')
      req.log.info({ ip: req.ip })
      throw new Error('broken')
    })
    for (const url of ['/', '/', '/missing']) await app.inject({ url, remoteAddress: A })
    await app.close()
    expect(await replay(log)).toMatchObject({ requests: 3, unreadable: 0 })
  })
})

describe.each([
  ...WITH_HEADER,
  ['a list as the first field', '', (ip, second, chain) => common([`${chain}, ${ip}`, second])],
  ['a quoted list', '', (ip, second, chain) => common([`"${chain},${ip}"`, second])],
  ['a list in a JSON field', '', (ip, second, chain) => ({ ip: `${chain}, ${ip}`, ts: msAt(second) })],
])('behind a proxy: %s', (_, heading, write) => {
  const behind = (proxy) => heading + logOf((ip, second) => write(proxy, second, `192.0.2.${second}, ${ip}`))

  it.each(['1', '10.0.0.0/8', 'loopback, uniquelocal'])(
    'takes the client, and not what it forged, with --trust-proxy %s',
    async (setting) => {
      expect(await replay(behind('10.0.0.2'), '--trust-proxy', setting)).toMatchObject(RIGHT)
    },
  )

  it('believes no other peer', async () => {
    expect(await replay(behind('198.51.100.2'), '--trust-proxy', '10.0.0.0/8')).toMatchObject({
      mostRefused: [{ client: '198.51.100.2' }],
    })
  })

  it.each(['10.0.0.2', '198.51.100.2'])('names the flag when every client is %s', async (proxy) => {
    expect(await replay(behind(proxy))).toMatchObject({
      clients: 1,
      proxyWarning: expect.stringContaining('--trust-proxy'),
    })
  })
})

describe('--trust-proxy', () => {
  const local = logOf((_, second) => common(['::1', second]))

  it('is named by both commands for private clients, until it is 0', async () => {
    for (const command of [
      ['replay', ...LIMIT],
      ['tune', '--refuse-at-most', '1%'],
    ]) {
      expect((await spillway(command, local)).out).toMatch(/look like proxies.*--trust-proxy/)
      expect((await spillway([...command, '--trust-proxy', '0'], local)).out).not.toContain('Warning')
    }
  })

  it('says when the log lacks the header, or the setting stops short', async () => {
    expect((await replay(local, '--trust-proxy', '1')).proxyWarning).toContain(
      'no address in x-forwarded-for',
    )
    const twoHops = logOf((ip, second) => nginxMain('10.0.0.2', second, `${ip}, 10.0.0.1`))
    expect((await replay(twoHops, '--trust-proxy', '1')).proxyWarning).toContain('too few')
    expect(await replay(twoHops, '--trust-proxy', '2')).toMatchObject(RIGHT)
  })

  it('applies to every line of a long log', async () => {
    const log = Array(2000)
      .fill(nginxMain('10.0.0.2', 0, A))
      .join('\n')
    expect(await replay(log, '--trust-proxy', '1')).toMatchObject({ requests: 2000, clients: 1 })
  })

  it('reads the header that --proxy-header names', async () => {
    const log = logOf((ip, second) => ({
      ...nginxJson('10.0.0.2', second),
      http_forwarded: `for=${ip};proto=https`,
    }))
    expect(await replay(log, '--trust-proxy', '10.0.0.2', '--proxy-header', 'Forwarded')).toMatchObject(RIGHT)
  })

  it("leaves a user's id alone", async () => {
    const log = logOf((ip, second) => ({
      ...nginxJson('10.0.0.2', second, B),
      user: `Lee, ${ip === A ? 'Ann' : 'Bo'}`,
    }))
    expect(await replay(log, '--trust-proxy', '1', '--client-field', 'user')).toMatchObject({
      mostRefused: [{ client: 'Lee, Ann' }],
    })
  })
})

it("takes a CloudFront log's client from the column that is named", async () => {
  const log = CLOUDFRONT_HEADING + logOf(cloudFront)
  expect(await replay(log, '--client-field', 'x-edge-location')).toMatchObject({
    mostRefused: [{ client: 'FRA6-C1' }],
  })
})

it.each([
  ...['client', 'time', 'method', 'path'].map((name) => [
    [`--${name}-field`, 'x'],
    `--${name}-field needs fields with names`,
  ]),
  [['--trust-proxy', 'true'], 'Give the number of proxies'],
  [['--trust-proxy', '10.0.0.0/40'], 'CIDR'],
  [['--trust-proxy', '1', '--proxy-header', 'x-real-ip'], "needs the proxies' addresses"],
])('refuses %j for a text log', async (flags, message) => {
  expect(await spillway(['replay', ...LIMIT, ...flags], LINES.join('\n'))).toMatchObject({
    code: 1,
    err: expect.stringContaining(message),
  })
})
