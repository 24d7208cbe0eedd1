import type { PendingResponse } from './pending-response.js'

interface BunApi {
  inspect(value: unknown): string
  /** Returns the value of a fulfilled promise, or a pending promise itself. */
  peek<Value>(promise: Promise<Value>): Value | Promise<Value>
}

const { Bun: bun } = globalThis as { Bun?: BunApi }

/** How `Bun.inspect` ends for a response whose body is in memory. Every other test would start to read a stream. */
const BUFFERED_BODY = /\bBlob \([^)]*\)\s*\}$/
/** The control characters that the MIME Sniffing Standard counts as binary data. */
// eslint-disable-next-line no-control-regex
const BINARY_CHARACTER = /[\0-\x08\x0b\x0e-\x1a\x1c-\x1f]/
const SNIFFED_BYTE_COUNT = 1024

/**
 * Bun derives the Content-Type of a string or byte body only when it sends the response, so a copy or a recording
 * would have none. Call this before adding a watcher that reads `response.body`. Returns `pending`.
 */
export function keepImplicitContentType(pending: PendingResponse): PendingResponse {
  if (bun === undefined) return pending
  pending.watch((_, response) => {
    if (response !== undefined) setContentType(response, bun)
    return response
  })
  return pending
}

/** No Bun API distinguishes a string body from a byte body, so the type is detected from the first bytes. */
function setContentType(response: Response, bun: BunApi): void {
  if (response.headers.has('content-type') || !BUFFERED_BODY.test(bun.inspect(response))) return
  const body = bun.peek(response.clone().arrayBuffer())
  if (body instanceof Promise) return
  response.headers.set('content-type', isText(body) ? 'text/plain;charset=utf-8' : 'application/octet-stream')
}

function isText(body: ArrayBuffer): boolean {
  const decoder = new TextDecoder('utf-8', { fatal: true })
  try {
    const stream = body.byteLength > SNIFFED_BYTE_COUNT
    return !BINARY_CHARACTER.test(decoder.decode(body.slice(0, SNIFFED_BYTE_COUNT), { stream }))
  } catch {
    return false
  }
}
