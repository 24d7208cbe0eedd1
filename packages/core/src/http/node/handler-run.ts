// What a framework shows of the handler that is serving a response.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { isThenable } from '../../options/maybe-async.js'
import { readSymbolProperty } from '../../platform/symbol-property.js'
import { isClientDisconnected } from './client-disconnect.js'

/** Registered, so that the CommonJS and ES module builds agree on it. */
const RUN = Symbol.for('spillway.handlerRun')

interface Tracked {
  [RUN]?: HandlerRun
}

/** The latest handler or middleware to be called for one response. An earlier one has passed the request on. */
export class HandlerRun {
  /** `'detached'` has returned while the client was connected, and so may go on in callbacks. */
  state: 'pending' | 'detached' | 'finished' = 'detached'
  /** Called after a change of `state`. */
  readonly listeners: (() => void)[] = []
  /** Resolves when a producer that the framework could not cancel has stopped. */
  producerEnd: Promise<unknown> | undefined = undefined
  /** The `close` listeners that the handler did not add. */
  private otherListenerCount = 0
  private callCount = 0
  /** Set for one turn of the event loop after a start without a client. A handler that returns so soon may use callbacks. */
  private isJustStarted = false

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
  ) {}

  /** Whether the handler listens for the client's disconnection, and so can be taken to cancel its work. */
  get handlesDisconnect(): boolean {
    // A signal that is first read after the disconnection adds no listener.
    return this.countCloseListeners() > this.otherListenerCount || isSignalRead(this.request)
  }

  /** Returns what `handler` does. A native promise is replaced by one that settles alike. */
  call<Result>(handler: () => Result): Result {
    const callIndex = ++this.callCount
    this.markStart()
    this.state = 'detached'
    const result = handler()
    if (callIndex !== this.callCount || !isThenable(result) || !(result instanceof Promise)) return result
    this.state = 'pending'
    return result.finally(() => callIndex === this.callCount && this.settle()) as Result
  }

  /** The handler has returned, whatever its promise does. The listeners that `subscribe` adds are not the handler's. */
  markReturn(subscribe: () => void): void {
    this.callCount++
    const countBefore = this.countCloseListeners()
    subscribe()
    this.otherListenerCount += this.countCloseListeners() - countBefore
    if (this.state !== 'finished') this.settle()
  }

  private settle(): void {
    this.state =
      !this.isJustStarted && isClientDisconnected(this.request, this.response) ? 'finished' : 'detached'
    for (const listener of this.listeners) listener()
  }

  /** The app's code runs next. */
  markStart(): void {
    this.otherListenerCount = this.countCloseListeners()
    this.isJustStarted = isClientDisconnected(this.request, this.response)
    if (this.isJustStarted) setImmediate(() => (this.isJustStarted = false))
  }

  private countCloseListeners(): number {
    const { request, response } = this
    return request.listenerCount('close') + request.listenerCount('aborted') + response.listenerCount('close')
  }
}

function isSignalRead(request: IncomingMessage): boolean {
  return readSymbolProperty(request, 'kAbortController') instanceof AbortController
}

/** Undefined unless the request holds a slot, or `startHandlerRun` was called for it. */
export function getHandlerRun(response: ServerResponse): HandlerRun | undefined {
  return (response as Tracked)[RUN]
}

export function startHandlerRun(request: IncomingMessage, response: ServerResponse): HandlerRun {
  return ((response as Tracked)[RUN] ??= new HandlerRun(request, response))
}

/** Calls `handler`, and follows its promise if the request holds a slot. */
export function trackHandler<Result>(response: ServerResponse, handler: () => Result): Result {
  const run = getHandlerRun(response)
  return run === undefined ? handler() : run.call(handler)
}
