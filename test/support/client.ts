import { connect } from 'node:net'
import { text } from 'node:stream/consumers'
import supertest from 'supertest'

/**
 * A client of one listening server. A request is a path, or `{ method, path, headers }` with the
 * defaults of `GET /`.
 */
export function clientOf(server) {
  const address = server.address()
  const onUnixSocket = typeof address === 'string'
  const url = onUnixSocket ? `http+unix://${encodeURIComponent(address)}` : `http://127.0.0.1:${address.port}`

  function send(request = {}) {
    const {
      method = 'GET',
      path = '/',
      headers = {},
    } = typeof request === 'string' ? { path: request } : request
    return supertest(url)[method.toLowerCase()](path).set(headers)
  }

  /** Sends a list of requests, or so many of `GET /`, one after another. */
  async function sendAll(requests) {
    const responses = []
    for (const request of Array.isArray(requests) ? requests : times(requests)) {
      responses.push(await send(request))
    }
    return responses
  }

  const statuses = async (requests) => (await sendAll(requests)).map(({ status }) => status)

  /** Sends what an HTTP client would refuse or tidy up, byte for byte, and returns the status. */
  async function sendRaw(requestLine, headerLines = []) {
    const socket = connect(onUnixSocket ? address : { host: '127.0.0.1', port: address.port })
    socket.write(
      [requestLine, 'Host: localhost', 'Connection: close', ...headerLines, '', ''].join('\r\n'),
      'latin1',
    )
    return Number((await text(socket)).split(' ')[1])
  }

  return { url, send, sendAll, statuses, sendRaw }
}

export const times = (count, request = {}) => Array(count).fill(request)

/** Makes requests that differ in one header: `['a', 'b'].map(withHeader('x-user'))`. */
export const withHeader = (name) => (value) => ({ headers: { [name]: value } })

export const forwardedFor = withHeader('x-forwarded-for')
