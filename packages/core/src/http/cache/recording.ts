export type HeaderValue = string | number | string[]

/** Names are in lower case. */
export type HeaderMap = Record<string, HeaderValue | undefined>

export interface Recording {
  readonly status: number
  /** The headers at the point of recording. Outer compression middleware has changed neither them nor the body. */
  readonly headers: HeaderMap
  /** Undefined unless the response is a complete 200 within `maxEntryBytes`. */
  readonly body: string | Buffer | undefined
  readonly bytes: number
  /** Returns a header as it was sent, after all outer middleware. */
  readonly sentHeader: (name: string) => HeaderValue | undefined
}

/** The memory that recordings may hold. */
export interface Budget {
  readonly perEntry: number
  /** Reserves `bytes` of the cache for a stream's chunk. Returns false if they are unavailable. */
  reserve(bytes: number): boolean
  release(bytes: number): void
}

/** The estimated bytes of object overhead per chunk. */
const CHUNK_OVERHEAD = 256
const EVENT_STREAM = /^\s*text\/event-stream/i

/** `appendHeader` changes a list in place. */
export function copyBytes<Value extends HeaderMap[string]>(value: Value): Value | string[] {
  return Array.isArray(value) ? value.slice() : value
}

/** Collects a response's body. One that was streamed to holds part of the budget until `whole` or `abandon`. */
export class BodyCopy {
  bytes = 0
  private chunks: (string | Buffer)[] | undefined = []
  private reserved = 0

  constructor(private readonly budget: Budget) {}

  /** Call when the status and headers are known. Returns whether the body should be recorded. */
  begin(status: unknown, headers: HeaderMap): boolean {
    if (status !== 200 || EVENT_STREAM.test(String(headers['content-type']))) this.abandon()
    return this.chunks !== undefined
  }

  /** A chunk that is held until the stream ends, and so counts against the budget of all streams. */
  addStreamed(chunk: unknown, encoding?: unknown): void {
    const before = this.bytes
    const data = this.measure(chunk, encoding)
    if (data === undefined || this.bytes === before) return
    const cost = this.bytes - before + CHUNK_OVERHEAD
    if (!this.budget.reserve(cost)) return this.abandon()
    this.reserved += cost
    // Copies the chunk: a slice retains its parent string, and a pooled buffer retains its pool.
    const held = Buffer.allocUnsafeSlow(this.bytes - before)
    if (typeof data === 'string') held.write(data)
    this.chunks?.push(typeof data === 'string' ? held : held.subarray(0, data.copy(held)))
  }

  /** Adds the last chunk. */
  add(chunk: unknown, encoding?: unknown): void {
    const data = this.measure(chunk, encoding)
    if (data !== undefined) this.chunks?.push(typeof data === 'string' ? data : Buffer.from(data))
  }

  /** Counts a chunk, and returns it as UTF-8 text or a view of its bytes if it is to be kept. */
  private measure(chunk: unknown, encoding: unknown): string | Buffer | undefined {
    if (this.chunks === undefined || (typeof chunk !== 'string' && !ArrayBuffer.isView(chunk)))
      return undefined
    const charset = typeof encoding === 'string' ? (encoding as BufferEncoding) : 'utf8'
    this.bytes += typeof chunk === 'string' ? Buffer.byteLength(chunk, charset) : chunk.byteLength
    if (this.bytes > this.budget.perEntry) {
      this.abandon()
      return undefined
    }
    if (typeof chunk !== 'string') return Buffer.from(chunk.buffer, chunk.byteOffset, chunk.byteLength)
    return charset === 'utf8' ? chunk : Buffer.from(chunk, charset)
  }

  abandon(): void {
    this.chunks = undefined
    this.budget.release(this.reserved)
    this.reserved = 0
  }

  whole(): string | Buffer | undefined {
    const { chunks } = this
    this.abandon()
    if (chunks === undefined) return undefined
    if (chunks.length === 1 && typeof chunks[0] === 'string') return chunks[0]
    // Bypasses Node's buffer pool, where a small buffer retains 8 kB.
    const whole = Buffer.allocUnsafeSlow(this.bytes)
    let at = 0
    for (const chunk of chunks)
      at += typeof chunk === 'string' ? whole.write(chunk, at) : chunk.copy(whole, at)
    // `byteLength` only estimates for base64 and hex.
    this.bytes = at
    return whole.subarray(0, at)
  }
}
