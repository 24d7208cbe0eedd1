/** One entry of each array for each request. */
export interface Columns {
  /** Epoch milliseconds. */
  readonly times: Float64Array
  /** Indexes into the table of `createClientNames`. */
  readonly clients: Uint32Array
  /** Positions in `targetNames`. Empty unless the log was read with `keepTargets`. */
  readonly targets: Uint32Array
}

export interface UnreadableLine {
  readonly file: string
  readonly line: number
  readonly reason: string
  /** The start of the line. */
  readonly text: string
}

export interface LineCounts {
  unreadable: number
  firstUnreadable: UnreadableLine | undefined
  /** The number of JSON lines that are not request records. */
  otherMessages: number
}

/** Requests in time order. Those of one millisecond keep the order in which they were read. */
export interface Log extends Columns {
  readonly clientNames: readonly string[]
  /** A method and a path, as in `'GET /search'`. */
  readonly targetNames: readonly string[]
  readonly lines: Readonly<LineCounts>
  /** Why the clients may be proxies, and what to do about it. */
  readonly proxyWarning: string | undefined
}

export interface RequestSink {
  readonly keepsTargets: boolean
  /** Whether `add` currently uses the forwarding header. */
  readonly wantsHeader: boolean
  /** `chain` is the value of the forwarding header. */
  add(time: number, client: string, target: string, chain?: string): void
}

/** `'request'` once the line's request is in the sink. */
export type LineOutcome = 'request' | 'blank' | 'other' | { readonly reason: string }

/** Drops the query, the protocol, and the origin of an absolute URL. */
export function parseTarget(requestLine: string): string {
  const [, method, origin, path] = /^(\S* ?)([a-z]+:\/\/[^\s/?]*)?([^\s?]*)/i.exec(requestLine)!
  return `${method!}${origin !== undefined && path === '' ? '/' : path!}`
}
