import { Duplex } from 'node:stream'

export function requestWith({ url = '/', headers = {} } = {}) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`)
  return Buffer.from(`GET ${url} HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n${lines.join('')}\r\n`)
}

const plainRequest = requestWith()

/** A keep-alive connection to a real http.Server, with no kernel in between and so none of its noise. */
export class MemoryConnection extends Duplex {
  #onResponse

  constructor(server, remoteAddress) {
    super({ decodeStrings: false })
    this.remoteAddress = remoteAddress
    server.emit('connection', this)
  }

  /** Resolves with text that starts with the response's head, once the server has finished with it. */
  get(request = plainRequest) {
    return new Promise((resolve) => {
      this.#onResponse = resolve
      this.push(request)
    })
  }

  _read() {}

  _writev(writes, done) {
    const text = writes[0].chunk.toString()
    if (text.startsWith('HTTP/1.1 ')) setImmediate(this.#onResponse, text)
    done()
  }
}
