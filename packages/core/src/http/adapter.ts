import type { Decision } from '../limiter/decision.js'
import type { BodyCopy, HeaderMap, HeaderValue, Recording } from './cache/recording.js'

/** What the framework knows of a request, and how its response takes a header. Names of request headers are in lower case. */
export interface Framework<Request, Response> {
  /** As it arrived, before any router or rewrite. */
  url(request: Request): string
  /** The client's address under the framework's own proxy settings. */
  address(request: Request): string | undefined
  /** Ends the `SPILLWAY_NO_ADDRESS` error: says how to give requests an address. */
  readonly addressHint: string
  /** The header from which the framework reads forwarded addresses. */
  forwardingHeader(request: Request): string
  /** Whether the framework believes every entry of that header, and so whatever the client typed. */
  trustsEveryHop(request: Request): boolean
  /** Tells the matched route from all others with its method. Undefined before routing. */
  route(request: Request): string | undefined
  /** Says where to mount a limiter so that the route is known. */
  readonly routeHint: string
  /** Puts the decision where the app's handlers expect it. */
  expose(request: Request, decision: Decision): void
  setHeader(response: Response, name: string, value: HeaderValue): void
  hasHeader(response: Response, name: string): boolean
}

/** What the server under the framework knows: Node's objects, or the Fetch API's. */
export interface Transport<Request, Response> {
  method(request: Request): string
  header(request: Request, name: string): string | undefined
  /** The other end of the connection. */
  peerAddress(request: Request): string | undefined
  /** Whether the connection broke before its peer's address was read. */
  hasLostPeerAddress(request: Request): boolean
  disconnect(request: Request): void
  /** Whether a response may say `Connection: close`. */
  /** An object that all requests of an HTTP/1 connection share, on which the parsed address is cached. */
  getConnection?(request: Request): object | undefined
  isHttp1(request: Request): boolean
  /** Whether something else has started to send the response. */
  getResponseState(response: Response): 'unsent' | 'begun' | 'ended'
  /** Ends a response that has begun. */
  end(response: Response): void
  isClientDisconnected(request: Request, response: Response): boolean
  /** Calls back if the client disconnects, until the function that it returns is called. */
  onClientDisconnect(
    request: Request,
    response: Response,
    callback: () => void,
    buffers: BufferBudget,
  ): () => void
  /** Runs `work` once the whole response is sent, and never if the client disconnects first. `work` does not reject. */
  onSent(request: Request, response: Response, work: (status: number) => Promise<void>): void
  /** Calls back when the response has closed, even if the client did not wait for the response. */
  onClose(response: Response, callback: (status: number) => void): void
  /**
   * Calls `release`, at least once, when the response has ended or the handler has finished or been cancelled. Where the
   * client has disconnected and nothing shows either, it is called after `timeoutMs`. `release` does not reject.
   */
  onHandlerComplete(
    request: Request,
    response: Response,
    release: () => Promise<void>,
    timeoutMs: number,
  ): void
  /** For the cache: all else that could tell one caller, or one question, from another. */
  inspect(request: Request, response: Response): RequestDetails
  /** For the cache: copies the response into `body`, delaying nothing. Calls back once all of it is written, if ever. */
  record(
    request: Request,
    response: Response,
    body: BodyCopy,
    onWritten: (recording: Recording) => void,
  ): void
}

/**
 * How to read and write one framework's objects. An adapter translates; it decides nothing. `Request` is what option
 * functions get, and holds the limiters' notes. `Response` is any object that stands for the response to come.
 */
export interface Adapter<Request, Response>
  extends Framework<Request, Response>, Transport<Request, Response> {}

/** What a transport may still spend on waiting requests' bodies, where it must read them to detect a disconnection. */
export interface BufferBudget {
  freeBytes: number
}

/** Names and values in turn. */
export type HeaderList = readonly string[]

export interface RequestDetails {
  /** As the client sent them: middleware may remove credentials. */
  readonly sentHeaders: HeaderList
  /** As middleware has left them. */
  readonly headers: HeaderMap
  /** Whether a body follows that no header announces, or another protocol. */
  readonly hasUnannouncedBody: boolean
  readonly isEncrypted: boolean
  /** The fingerprint of the client's certificate. */
  certificate(): string | undefined
  /** Undefined where the app cannot see the connection either. */
  readonly connection: Connection | undefined
}

export interface Connection {
  /** The same object for all of its requests. */
  readonly handle: object
  /** Whether it has carried an earlier request, which may never have reached the limiter. */
  readonly isReused: boolean
  /** The bytes sent before this response. Undefined where responses do not simply follow one another. */
  readonly bytesSent: number | undefined
  /** Calls back with the same count once this response is sent, if there is one. */
  afterResponse(callback: (bytesSent: number) => void): void
}

export interface RefusalResponse {
  readonly kind: 'answer'
  readonly status: number
  /** All but the body's type and length. */
  readonly headers: readonly (readonly [name: string, value: string])[]
  readonly type: string
  readonly body: string
  /** The same body. */
  readonly bytes: Buffer
}

/** What the adapter has to do with a request. Each request gets exactly one. */
export type AdapterAction =
  /** Run the route. */
  | { readonly kind: 'pass' }
  /** Do nothing: the client has disconnected, or has been answered already. */
  | { readonly kind: 'gone' }
  /** Send this. */
  | RefusalResponse
  /** Send a 200 with the headers that are set, at the level where `record` copies, so that nothing transforms it twice. */
  | { readonly kind: 'replay'; readonly body: string | Buffer }
  /** Call this with the framework's handler arguments, and then the decision. */
  | {
      readonly kind: 'handler'
      readonly handler: (...args: unknown[]) => unknown
      readonly decision: Decision
    }
  /** Hand the error to the framework. */
  | { readonly kind: 'error'; readonly error: Error }

export const PASS: AdapterAction = { kind: 'pass' }
export const NO_RESPONSE: AdapterAction = { kind: 'gone' }
