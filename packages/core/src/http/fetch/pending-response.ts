import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import type { AdapterAction } from '../adapter.js'
import type { HeaderValue } from '../cache/recording.js'
import { isLimitHeader } from '../decision-record.js'

/**
 * Receives the response before it is sent, or only a status if the handler threw. It may return a response with the
 * same body.
 */
type Watcher = (status: number, response: Response | undefined) => MaybePromise<Response | undefined>

/** Registered, so that limiters of the CommonJS and ES module builds add to each other's headers. */
const HEADERS = Symbol.for('spillway.headers')

interface HeaderCarrier {
  [HEADERS]?: Map<string, HeaderValue> | undefined
}

/** The status that nginx logs for a client that disconnected. No client receives it. */
const CLIENT_CLOSED = 499

/** A placeholder for a `Response`, from one limiter's decision until that limiter returns the response. */
export class PendingResponse<Subject extends object = object> {
  /** The headers of all the request's limiters, so that the outermost does not overwrite those of an inner one. */
  readonly headers: Map<string, HeaderValue>
  private watchers: readonly Watcher[] | undefined = undefined

  /** `subject` is what option functions get. */
  constructor(readonly subject: Subject) {
    this.headers = (subject as HeaderCarrier)[HEADERS] ??= new Map<string, HeaderValue>()
  }

  static forget(subject: object): void {
    ;(subject as HeaderCarrier)[HEADERS] = undefined
  }

  watch(watcher: Watcher): void {
    this.watchers = [...(this.watchers ?? []), watcher]
  }

  /** Creates the response that the limiter itself sends. */
  createResponse(action: Extract<AdapterAction, { kind: 'answer' | 'replay' | 'gone' }>): Response {
    if (action.kind === 'gone') return new Response(null, { status: CLIENT_CLOSED })
    const headers = this.copyTo(new Headers())
    if (action.kind === 'replay') return new Response(action.body, { headers })
    for (const [name, value] of action.headers) headers.set(name, value)
    headers.set('content-type', action.type)
    return new Response(action.body, { status: action.status, headers })
  }

  /** An existing header is preserved, unless it is a RateLimit field, such as one from an upstream server. */
  copyTo(headers: Headers): Headers {
    for (const [name, value] of this.headers) {
      if (isLimitHeader(name) || !headers.has(name)) headers.set(name, String(value))
    }
    return headers
  }

  /** Returns the response to send: `given`, or a copy with the same body. */
  complete(given: Response): MaybePromise<Response> {
    // A switch of protocols and a network error can be neither changed nor copied.
    if (given.status < 200) return andThen(this.notifyWatchers(given.status, undefined), () => given)
    const response = this.headers.size === 0 ? given : this.withHeaders(given)
    if (this.watchers === undefined) return response
    return this.notifyWatchers(response.status, response).then((latest) => latest ?? response)
  }

  /** For a handler that ended without a response: the host's status if it threw, and otherwise 0. */
  async abandon(status: number): Promise<void> {
    await this.notifyWatchers(status, undefined)
  }

  /** Only an attempt shows whether headers are immutable, as those of `fetch` and `Response.redirect` are. */
  private withHeaders(response: Response): Response {
    try {
      this.copyTo(response.headers)
      return response
    } catch {
      const copy = new Response(response.body, response)
      this.copyTo(copy.headers)
      return copy
    }
  }

  private async notifyWatchers(status: number, given: Response | undefined): Promise<Response | undefined> {
    let response = given
    for (const watch of this.watchers ?? []) response = (await watch(status, response)) ?? response
    return response
  }
}
