import { ArraySet } from '@spillway/core/driver'

export interface ConnectionTraits {
  isOpening(): boolean
  /** The client queues commands while it connects, and emits no event once it is ready. */
  readonly queuesCommands?: boolean
  /** The client closes an unresponsive socket only by an idle timeout, which every write resets. */
  readonly hasIdleTimeout?: boolean
}

interface Call {
  send(): Promise<unknown>
  resolve(reply: unknown): void
  reject(error: unknown): void
}

const MAX_QUEUED_CALLS = 1000
const UNRESPONSIVE_AFTER_MS = 2000

/**
 * Tracks the state of one connection from its client's events. Calls are queued here while it opens, because the
 * client's offline queue may be disabled, and keeps its commands through any number of failed connection attempts.
 */
export class Connection {
  /** The error of the latest failed connection attempt. */
  private failure: Error | undefined = undefined
  private wasOpen: boolean
  private readonly queuedCalls: Call[] = []
  private readonly unanswered = new ArraySet<Call>()
  private waitingSince = 0

  constructor(private readonly traits: ConnectionTraits) {
    this.wasOpen = !traits.isOpening()
  }

  get isConnecting(): boolean {
    return this.failure === undefined && this.traits.isOpening()
  }

  call(send: Call['send']): Promise<unknown> {
    const isOpening = this.traits.isOpening()
    if (isOpening && this.failure !== undefined) return Promise.reject(this.failure)
    return new Promise((resolve, reject) => {
      const call = { send, resolve, reject }
      const mustWait = isOpening ? !this.traits.queuesCommands : this.isUnresponsive()
      if (!mustWait) this.send(call)
      else if (this.queuedCalls.push(call) > MAX_QUEUED_CALLS)
        this.queuedCalls
          .shift()!
          .reject(new Error(`More than ${MAX_QUEUED_CALLS} commands are queued for the Redis connection.`))
    })
  }

  handleOpen(): void {
    this.wasOpen = true
    this.failure = undefined
    // A client may drop what it sent over the old socket, and never settle it.
    this.unanswered.clear()
    this.sendQueuedCalls()
  }

  /** Only a failed reconnection rejects calls, because servers close idle connections and the client then reconnects. */
  handleLoss(cause: Error): void {
    if (this.wasOpen) this.wasOpen = false
    else this.rejectAll((this.failure = cause))
  }

  /** The client is closed, and reconnects only if the application calls `connect()`. */
  handleEnd(): void {
    this.wasOpen = false
    this.failure = undefined
    this.rejectAll(new Error('The Redis client is closed.'))
  }

  rejectAll(cause: Error): void {
    for (const call of [...this.unanswered, ...this.queuedCalls.splice(0)]) call.reject(cause)
    this.unanswered.clear()
  }

  private isUnresponsive(): boolean {
    if (!this.traits.hasIdleTimeout || this.unanswered.size === 0) return false
    return performance.now() - this.waitingSince > UNRESPONSIVE_AFTER_MS
  }

  private send(call: Call): void {
    if (this.traits.hasIdleTimeout && this.unanswered.size === 0) this.waitingSince = performance.now()
    const sent = call.send()
    this.unanswered.add(call)
    sent.then(
      (reply) => this.completeCall(call).resolve(reply),
      (error: unknown) => this.completeCall(call).reject(error),
    )
  }

  private completeCall(call: Call): Call {
    this.unanswered.delete(call)
    if (this.traits.hasIdleTimeout) this.waitingSince = performance.now()
    if (this.queuedCalls.length > 0 && !this.traits.isOpening()) this.sendQueuedCalls()
    return call
  }

  private sendQueuedCalls(): void {
    for (const call of this.queuedCalls.splice(0)) this.send(call)
  }
}

/** Calls `create` once for each client, so that all stores on a client share one set of listeners. */
export function memoizePerClient<C extends object, T>(create: (client: C) => T): (client: C) => T {
  const cache = new WeakMap<C, T>()
  return (client) => cache.getOrInsertComputed(client, create)
}
