import { Server, type Socket } from 'node:net'
import { createLimiter, type Decision, type Limiter, type LimiterOptions } from '@spillway/core'
import {
  checkOptionNames,
  holdsSlots,
  invalidOption,
  LIMITER_OPTIONS,
  parseAddress,
  readRanges,
  emitWarning,
} from '@spillway/core/internal'

/** A limiter's options. The subject is the peer's address, and `key` defaults to `'ip'`. */
export type LimitConnectionsOptions = LimiterOptions<string> & {
  /** Addresses, CIDR ranges and range names that are never counted. */
  exempt?: string | readonly string[] | undefined
}

export interface ConnectionLimit {
  /** The underlying limiter, for its events, counts and controls. */
  readonly limiter: Limiter<string, 'either'>
  /** Stops limiting new connections, and closes the limiter. */
  stop(): Promise<void>
}

const ignore = (): void => {}

/** A connection holds its slots for as long as it is open. */
function admitConnection(decision: Decision, socket: Socket): boolean {
  if (socket.destroyed) void decision.release()
  else if (holdsSlots(decision)) socket.once('close', () => void decision.release())
  return decision.allowed
}

/** Drops the connections that exceed the rate before any `connection` listener, and so any parser, sees them. */
export function limitConnections(server: Server, options: LimitConnectionsOptions = {}): ConnectionLimit {
  if (!(server instanceof Server))
    throw invalidOption('server', server, 'Give a net, tls, http or https server.')
  checkOptionNames(options, [...LIMITER_OPTIONS, 'exempt'], 'limitConnections')
  const { exempt, ...limiterOptions } = options
  const isExempt = exempt === undefined ? undefined : readRanges(exempt, 'exempt')
  const limiter = createLimiter({ ...limiterOptions, key: options.key ?? 'ip' })
  const emit = server.emit.bind(server) as (event: string | symbol, ...args: unknown[]) => boolean
  let isStopped = false
  let hasWarned = false

  function refuseOnError(cause: unknown): false {
    const message = `A connection was dropped because an option failed: ${String(cause)}`
    if (!hasWarned) emitWarning('SPILLWAY_CONNECTION_OPTION_FAILED', message)
    hasWarned = true
    return false
  }

  function isAllowed(socket: Socket): boolean | Promise<boolean> {
    const { remoteAddress } = socket
    // A Unix socket's peer has no address. A TCP peer without one has already disconnected.
    if (remoteAddress === undefined) return !(server.address() instanceof Object)
    if (isExempt?.(parseAddress(remoteAddress))) return true
    try {
      const decision = limiter.take(remoteAddress)
      return 'then' in decision
        ? decision.then((ready) => admitConnection(ready, socket), refuseOnError)
        : admitConnection(decision, socket)
    } catch (error) {
      return refuseOnError(error)
    }
  }

  function applyDecision(socket: Socket, allowed: boolean): void {
    if (allowed) return void emit('connection', socket)
    const { localAddress, localPort, localFamily, remoteAddress, remotePort, remoteFamily } = socket
    socket.destroy()
    emit('drop', { localAddress, localPort, localFamily, remoteAddress, remotePort, remoteFamily })
  }

  /** Until the decision resolves, the socket buffers incoming data up to its high-water mark. */
  async function applyAsyncDecision(socket: Socket, answer: Promise<boolean>): Promise<void> {
    const wasListening = server.listening
    socket.on('error', ignore)
    const allowed = await answer
    // Listeners would wait for an `end` event that was already emitted, and a closed server for a connection that it
    // never received.
    const isTooLate = socket.destroyed || socket.readableEnded || (wasListening && !server.listening)
    if (isTooLate) return void socket.destroy()
    socket.off('error', ignore)
    applyDecision(socket, allowed)
  }

  // Wraps `emit`, because a listener cannot hide an event from other listeners, including Node's parsers.
  server.emit = (event: string | symbol, ...args: unknown[]): boolean => {
    if (event !== 'connection' || isStopped) return emit(event, ...args)
    const socket = args[0] as Socket
    const answer = isAllowed(socket)
    if (typeof answer === 'boolean') applyDecision(socket, answer)
    else void applyAsyncDecision(socket, answer)
    return true
  }

  return {
    limiter,
    stop() {
      isStopped = true
      return limiter.close()
    },
  }
}
