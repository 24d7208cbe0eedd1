// Connection-based authentication on a route that has no limiter.
import { once } from 'node:events'
import http from 'node:http'
import http2 from 'node:http2'
import { text } from 'node:stream/consumers'
import { cache, rateLimit } from '@spillway/node'
import { describe, expect, it, onTestFinished } from 'vitest'
import { loopbackCertificate } from '../../support/certificate.js'

const certificate = loopbackCertificate('server')

/** The limiter is created by the first request for `/`. `/login` stores a user on the connection. */
async function startServer(protocol, beforeResponse = async () => {}) {
  const users = new WeakMap()
  let limit
  const createLimit = () => (limit ??= rateLimit({ rate: '1/day', onLimit: cache() }))
  function handleRequest(request, response) {
    const connection = request.stream?.session ?? request.socket
    if (request.url === '/login') users.set(connection, request.headers.authorization.split(' ')[1])
    if (request.url !== '/') return response.end()
    createLimit()(request, response, async () => {
      await beforeResponse()
      response.end(users.get(connection) ?? 'anonymous')
    })
  }
  const server =
    protocol === 'HTTP/2'
      ? http2.createSecureServer(certificate, handleRequest)
      : http.createServer(handleRequest)
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  const { port } = server.address()

  /** Resolves with a function that sends a request, and resolves with the body of a 200 or else the status. */
  async function openConnection(firstStreamId = 1) {
    if (protocol === 'HTTP/2') {
      const session = http2.connect(`https://127.0.0.1:${port}`, { ca: certificate.cert })
      onTestFinished(() => session.destroy())
      await once(session, 'connect')
      session.setNextStreamID(firstStreamId)
      return async (path, headers = {}) => {
        const stream = session.request({ ':path': path, ...headers })
        const [{ ':status': status }] = await once(stream, 'response')
        const body = await text(stream)
        return status === 200 ? body : status
      }
    }
    const agent = new http.Agent({ keepAlive: true, maxSockets: 1 })
    onTestFinished(() => agent.destroy())
    return async (path, headers = {}) => {
      const [response] = await once(http.get({ host: '127.0.0.1', port, path, headers, agent }), 'response')
      const body = await text(response)
      return response.statusCode === 200 ? body : response.statusCode
    }
  }
  return { createLimit, openConnection }
}

const logIn = (send, user) => send('/login', { authorization: `NTLM ${user}` })

// It must run first: the subscription of the first cache() lasts for the life of the process.
it('isolates connections whose handshakes preceded the first cache()', async () => {
  const servers = [await startServer('HTTP/1.1'), await startServer('HTTP/2')]
  const clients = []
  for (const { openConnection } of servers) {
    const [alice, bob] = [await openConnection(), await openConnection()]
    await Promise.all([logIn(alice, 'alice'), logIn(bob, 'bob')])
    clients.push([alice, bob])
  }
  for (const [alice, bob] of clients)
    expect([await alice('/'), await bob('/'), await alice('/')]).toEqual(['alice', 429, 'alice'])
})

describe.each(['HTTP/1.1', 'HTTP/2'])('%s', (protocol) => {
  it('isolates a connection that has carried a handshake', async () => {
    const { createLimit, openConnection } = await startServer(protocol)
    createLimit()
    const [alice, bob, anonymous] = [await openConnection(), await openConnection(), await openConnection()]
    await Promise.all([logIn(alice, 'alice'), logIn(bob, 'bob')])
    const results = [await alice('/'), await bob('/'), await anonymous('/'), await alice('/')]
    expect(results).toEqual(['alice', 429, 429, 'alice'])
  })

  it('replays across reused connections, until one carries a handshake', async () => {
    const { createLimit, openConnection } = await startServer(protocol)
    createLimit()
    const [first, second] = [await openConnection(), await openConnection(3)]
    await Promise.all([first('/other'), second('/other')])
    expect([await first('/'), await second('/')]).toEqual(['anonymous', 'anonymous'])
    await logIn(first, 'alice')
    expect([await first('/'), await second('/')]).toEqual([429, 'anonymous'])
  })
})

it('does not record a response during which its connection carried a handshake', async () => {
  const { createLimit, openConnection } = await startServer('HTTP/2', () => logIn(alice, 'alice'))
  createLimit()
  const [alice, anonymous] = [await openConnection(), await openConnection()]
  expect([await alice('/'), await anonymous('/')]).toEqual(['alice', 429])
})
