import type { ServerResponse } from 'node:http'
import type { Http2ServerResponse } from 'node:http2'
import { type BodyCopy, copyBytes, type HeaderMap, type Recording } from '../cache/recording.js'

type Method = (this: ServerResponse, ...args: unknown[]) => unknown

export function recordResponse(
  response: ServerResponse,
  body: BodyCopy,
  onWritten: (recording: Recording) => void,
): void {
  const methods = response as unknown as Record<'writeHead' | 'write' | 'end', Method>
  const { writeHead, write, end } = methods
  let headers: HeaderMap | undefined
  let ended = false
  let isStreaming = false
  const report = (): void =>
    onWritten({
      status: response.statusCode,
      headers: headers ?? {},
      body: headers && body.whole(),
      bytes: body.bytes,
      sentHeader: (name) => response.getHeader(name),
    })

  const onWriteHead: Method = function (...args) {
    headers ??= mergeHeaders(getResponseHeaders(this), args.at(-1))
    body.begin(args[0], headers)
    return writeHead.apply(this, args)
  }
  const onWrite: Method = function (...args) {
    // HTTP/2's `end` writes through `write`.
    if (ended) return write.apply(this, args)
    // Only `close` gives its share of the budget back. A pipelined response may never hear it, and it may be past.
    if (this.socket === null || (!isStreaming && hasClientDisconnected(this))) body.abandon()
    else if (!isStreaming) this.on('close', () => body.abandon())
    isStreaming = true
    body.addStreamed(args[0], args[1])
    const result = write.apply(this, args)
    // A client that has the whole length may disconnect before a file's stream gets to `end`.
    if (this.headersSent && body.bytes === Number(headers?.['content-length'])) {
      ended = true
      report()
    }
    return result
  }
  const onEnd: Method = function (...args) {
    const wasEnded = ended
    ended = true
    // A route may cut its response short once the client has disconnected.
    if (wasEnded || (this.statusCode === 200 && hasClientDisconnected(this))) return end.apply(this, args)
    body.add(args[0], args[1])
    const result = end.apply(this, args)
    // Middleware further out may hold the response back, and add headers yet.
    if (this.headersSent) report()
    else this.once('finish', report)
    return result
  }
  // V8 puts a function that is written straight into a property in its old space. There it would keep the whole
  // request alive until a full collection, which more than doubles what recording costs.
  methods.writeHead = onWriteHead
  methods.write = onWrite
  methods.end = onEnd
}

function hasClientDisconnected(response: ServerResponse): boolean {
  const { stream } = response as unknown as Partial<Http2ServerResponse>
  return response.destroyed || (stream ?? response.socket)?.destroyed === true
}

/** A plain object, which V8 fills and reads faster than the dictionary that `getHeaders` makes. */
function getResponseHeaders(response: ServerResponse): HeaderMap {
  const headers: HeaderMap = {}
  for (const name of response.getHeaderNames()) headers[name] = copyBytes(response.getHeader(name))
  return headers
}

/** `writeHead` takes an object, a flat list, or a list of pairs. */
function mergeHeaders(headers: HeaderMap, given: unknown): HeaderMap {
  if (typeof given !== 'object' || given === null) return headers
  if (!Array.isArray(given)) {
    for (const name of Object.keys(given)) headers[name.toLowerCase()] = copyBytes((given as HeaderMap)[name])
    return headers
  }
  const list = (Array.isArray(given[0]) ? given.flat() : given) as string[]
  const listed = Object.create(null) as Record<string, string[]>
  for (let at = 0; at < list.length; at += 2)
    (listed[list[at]!.toLowerCase()] ??= []).push(...[list[at + 1]!].flat())
  return Object.assign(headers, listed)
}
