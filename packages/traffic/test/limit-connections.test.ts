import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import http from 'node:http'
import https from 'node:https'
import net from 'node:net'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import tls from 'node:tls'
import { redisStore } from '@spillway/redis'
import { Redis } from 'ioredis'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { startRedis } from '../../../test/support/redis/servers.js'
import { limitConnections } from '../src/index.js'

const HOST = '127.0.0.1'
const SELF_SIGN = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout - -subj /CN=test -addext subjectAltName=IP:${HOST}`
const pem = execFileSync('openssl', SELF_SIGN.split(' '), { stdio: 'pipe' })
const credentials = { key: pem, cert: pem }
/** Larger than a socket buffers while the decision is pending. */
const BODY = Array.from({ length: 50_000 }, (_, index) => index).join()

const echo = (socket) => socket.on('error', () => {}).pipe(socket)
const echoBody = async (request, response) => response.end(await text(request))
const send = (module) => (port) => text(module.connect({ host: HOST, port, ca: pem }).end(BODY))
const post = (module) => async (port) => {
  const request = module.request({ host: HOST, port, ca: pem, method: 'POST', agent: false }).end(BODY)
  return text((await once(request, 'response'))[0])
}
const protocols = {
  net: [() => net.createServer({ allowHalfOpen: true }, echo), send(net)],
  tls: [() => tls.createServer({ ...credentials, allowHalfOpen: true }, echo), send(tls)],
  http: [() => http.createServer(echoBody), post(http)],
  https: [() => https.createServer(credentials, echoBody), post(https)],
}

async function serve(options, protocol = 'http') {
  const [create, ask] = protocols[protocol]
  const server = create()
  const limit = limitConnections(server, { rate: '1/h', ...options })
  const [seen, dropped] = [vi.fn(), vi.fn()]
  server.prependListener('connection', seen).on('drop', dropped)
  await once(server.listen(0, HOST), 'listening')
  onTestFinished(() => void server.close())
  const { port } = server.address()
  const isServed = async () => (await ask(port).catch(() => '')) === BODY
  return { server, port, limit, seen, dropped, isServed }
}

describe('limitConnections', () => {
  describe.each(Object.keys(protocols))('on %s', (protocol) => {
    it.for([
      ['at once', {}],
      ['later', { skip: () => sleep(20, false) }],
    ])('drops the excess unseen when it decides %s, until it is stopped', async ([, options]) => {
      const { isServed, seen, dropped, limit } = await serve(options, protocol)
      expect([await isServed(), await isServed()]).toEqual([true, false])
      expect(seen).toHaveBeenCalledOnce()
      expect(dropped.mock.calls).toMatchObject([[{ remoteAddress: HOST }]])
      await limit.stop()
      expect(await isServed()).toBe(true)
    })
  })

  it('shares a limit between servers through Redis', async () => {
    const redis = await startRedis()
    const client = new Redis(redis.url)
    onTestFinished(() => (client.disconnect(), redis.stop()))
    const start = () => serve({ name: 'edge', store: redisStore({ client, timeout: '10s' }) }, 'https')
    const [first, second] = [await start(), await start()]
    expect([await first.isServed(), await second.isServed()]).toEqual([true, false])
  })

  it.for([{}, { rate: undefined, limits: [{ name: 'hour', rate: '1/h' }] }])(
    'counts by address, and IPv6 by network, with %j',
    async (options) => {
      const { limiter } = (await serve(options)).limit
      const addresses = ['2001:db8::1', '2001:db8::2', '192.0.2.1', '::ffff:192.0.2.1']
      expect(addresses.map((address) => limiter.take(address).allowed)).toEqual([true, false, true, false])
    },
  )

  it.for([
    ['loopback', true],
    ['10.0.0.0/8', false],
  ])('exempts %s', async ([exempt, expected]) => {
    const { isServed } = await serve({ exempt })
    expect([await isServed(), await isServed()]).toEqual([true, expected])
  })

  it.for(['end', 'resetAndDestroy'])(
    'releases a peer that leaves by %s before the decision',
    async (leave) => {
      let decide
      const { server, port, seen } = await serve({ skip: () => new Promise((resolve) => (decide = resolve)) })
      const socket = net.connect(port, HOST).resume()
      await vi.waitUntil(() => decide && !socket.connecting)
      socket[leave]()
      await sleep(50)
      decide(false)
      await once(server.close(), 'close')
      expect(seen).not.toHaveBeenCalled()
    },
  )

  it.for([() => JSON.parse('{'), async () => JSON.parse('{')])(
    'drops, and warns once, when an option fails',
    async (skip) => {
      const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
      onTestFinished(() => warn.mockRestore())
      const { isServed } = await serve({ skip })
      expect([await isServed(), await isServed()]).toEqual([false, false])
      expect(warn).toHaveBeenCalledOnce()
    },
  )

  it('throws at set-up', () => {
    expect(() => limitConnections({})).toThrow('cannot use server')
    expect(() => limitConnections(net.createServer(), { exempt: 'office' })).toThrow('cannot use exempt')
    expect(() => limitConnections(net.createServer(), { rat: '1/s' })).toThrow('Did you mean rate?')
  })
})
