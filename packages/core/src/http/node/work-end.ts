import type { IncomingMessage, ServerResponse } from 'node:http'
import type { Readable } from 'node:stream'
import { isClientDisconnected, onClientDisconnect } from './client-disconnect.js'
import { type HandlerRun, startHandlerRun } from './handler-run.js'
import { onResponseFinish } from './response-end.js'
import { isUpgrade } from './upgrade.js'

type Method = (...args: unknown[]) => unknown

/** Fastify's reply, as far as it is used here. */
interface ThenableReply {
  then: Method
}

/** See `Transport.onHandlerComplete`. `reply` is the framework's own object for the response. */
export function onHandlerComplete(
  request: IncomingMessage,
  response: ServerResponse,
  reply: object,
  release: () => Promise<void>,
  timeoutMs: number,
): void {
  if (response.writableEnded) return void release()
  if (!isUpgrade(request)) return new WorkTracker(request, response, reply, release, timeoutMs).start()
  onResponseFinish(request, response, release)
  onUpgradeClose(request, release)
}

/** A WebSocket works for as long as it is open. */
export function onUpgradeClose({ socket }: IncomingMessage, release: () => Promise<void>): void {
  if (socket.destroyed) void release()
  else socket.once('close', () => void release())
}

/** Finds the end of a request's work once its client has disconnected, when the response emits nothing more. */
class WorkTracker {
  private readonly run: HandlerRun
  /** The latest stream that was piped to the response. */
  private source: Readable | undefined = undefined
  /** The app has ended or destroyed the response. */
  private isEnded = false
  /** As they were at the disconnection, which removes `once` listeners. */
  private handledDisconnect = false
  private wasDestroyedByServer = false
  private timer: NodeJS.Timeout | undefined = undefined

  constructor(
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly reply: object,
    private readonly release: () => Promise<void>,
    private readonly timeoutMs: number,
  ) {
    this.run = startHandlerRun(request, response)
  }

  start(): void {
    const { request, response, reply, run } = this
    onResponseFinish(request, response, this.finish)
    response.on('pipe', (source: Readable) => (this.source = source))
    interceptCalls(response, ['destroy'], () => (this.isEnded = true))
    if ('then' in reply) markReturnOnAwait(reply as ThenableReply, run)
    const isDisconnected = isClientDisconnected(request, response)
    const listener = (): void => {
      this.handleDisconnect()
      stop?.()
    }
    const stop = isDisconnected
      ? undefined
      : onClientDisconnect(request, response, listener, { freeBytes: 0 })
    run.markStart()
    if (isDisconnected) this.handleDisconnect()
  }

  private handleDisconnect(): void {
    const { request, response, reply, run } = this
    // A response that was sent whole closes too.
    if (response.writableEnded) return void this.finish()
    this.handledDisconnect = run.handlesDisconnect
    this.wasDestroyedByServer = isDestroyedByServer(request)
    const end = (): void => {
      this.isEnded = true
      this.checkSoon()
    }
    interceptCalls(response, ['end', 'destroy'], end)
    // Fastify drops a web stream without touching the response.
    if ('then' in reply) interceptCalls(reply, ['send'], end)
    interceptCalls(response, ['write'], () => this.timer?.refresh())
    response.on('pipe', this.checkSoon)
    // `pipeline` does no more than this with a response that has closed.
    response.on('newListener', (event) => event === 'close' && this.checkSoon())
    run.listeners.push(this.checkSoon)
    this.checkSoon()
  }

  /** After the other listeners of the disconnection, and the promises that they settle. */
  private readonly checkSoon = (): void => void setImmediate(() => this.check())

  private check(): void {
    const { run, source } = this
    const isHandlerDone = this.isEnded || run.state === 'finished'
    const isCancelled =
      this.handledDisconnect || run.handlesDisconnect || this.wasDestroyedByServer || source !== undefined
    if (run.state === 'pending' && !this.isEnded) {
      // A handler that listens for the disconnection may never settle its promise.
      return this.handledDisconnect ? this.startTimer() : this.stopTimer()
    }
    if (!isHandlerDone && !isCancelled) return this.startTimer()
    if (source?.destroyed && !source.closed) {
      source.once('close', this.checkSoon)
      return this.startTimer()
    }
    void this.finish()
  }

  private readonly finish = async (): Promise<void> => {
    if (this.run.producerEnd !== undefined) {
      this.startTimer()
      await this.run.producerEnd
    }
    this.stopTimer()
    return this.release()
  }

  private startTimer(): void {
    this.timer ??= setTimeout(() => void this.release(), this.timeoutMs).unref()
  }

  private stopTimer(): void {
    clearTimeout(this.timer)
    this.timer = undefined
  }
}

/** A client that disconnects first ends or resets the connection. */
function isDestroyedByServer({ socket, httpVersionMajor }: IncomingMessage): boolean {
  return httpVersionMajor === 1 && socket.destroyed && !socket.readableEnded && socket.errored === null
}

/** A promise that resolves to Fastify's reply, as every Nest route's does, follows the connection from then on. */
function markReturnOnAwait(reply: ThenableReply, run: HandlerRun): void {
  const { then } = reply
  const marking: Method = (...args) => run.markReturn(() => void then.apply(reply, args))
  reply.then = marking
}

function interceptCalls(target: object, names: readonly string[], listener: () => void): void {
  const methods = target as Record<string, Method>
  for (const name of names) {
    const own = methods[name]!
    // Named first, for the reason that recorder.ts gives.
    const watched: Method = (...args) => (listener(), own.apply(target, args))
    methods[name] = watched
  }
}
