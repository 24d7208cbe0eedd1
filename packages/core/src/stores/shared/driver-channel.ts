import type { Bucket } from '../../algorithms/bucket.js'
import { toError } from '../../options/errors.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { type Batch, type BatchResult, type Driver, ONCE_MEMORY } from './driver.js'
import { type Timeout, Watchdog } from './watchdog.js'

export interface Reply extends Pick<BatchResult, 'storedSequence' | 'hasEvicted'> {
  /** False if the server rejected the receipt, or a repeat came after the deadline. `buckets` is then empty. */
  readonly hasRun: boolean
  readonly buckets: readonly (Bucket | null)[]
  /** The server read `now` at some moment between `sentAt` and `receivedAt`, which are on our clock. */
  readonly now: number
  readonly sentAt: number
  readonly receivedAt: number
}

export interface Listener {
  /** Exactly one of these two is called, and never before `send` returns. */
  answered(reply: Reply): void
  failed(error: Error): void
  /** The call has ended after its timeout. */
  endedLate(reply: Reply | undefined): void
}

/** A batch as it was last given to the driver. */
export interface Transmission {
  readonly batch: Batch
  readonly notAfter: number
}

const MAX_RESENDS = 2

/** One lane's round trips, each bounded by the timeout whatever the client's own settings. */
export class DriverChannel {
  /** The number of `driver.run()` promises that have not settled, including those that have timed out. */
  unsettledCount = 0
  readonly watchdog: Watchdog
  /**
   * An upper bound on server time minus monotonic time, in microseconds. Until the first reply, it assumes the local
   * wall clock.
   */
  private clockOffset = Date.now() * 1000 - getMonotonicMicros()
  /**
   * True until the first call ends. That call may load a script or create a table, and the round-trip time is still
   * unknown.
   */
  private isWarmingUp: boolean

  constructor(
    private readonly driver: Driver,
    lane: number,
    timeout: Timeout,
  ) {
    this.isWarmingUp = !timeout.isExplicit && driver.isConnecting !== undefined
    this.watchdog = new Watchdog(timeout, () => this.isWarmingUp || driver.isConnecting?.(lane) === true)
  }

  /** Returns an upper bound on the server's time, in microseconds. */
  getServerTime(): number {
    return getMonotonicMicros() + this.clockOffset
  }

  send(batch: Batch, listener: Listener): Transmission {
    const transmission = { batch, notAfter: 0 }
    this.runWithTimeout((hasTimedOut) => this.runWithResends(transmission, hasTimedOut), listener)
    return transmission
  }

  /** As `send`, with a promise. */
  request(batch: Batch, endedLate: () => void = () => {}): Promise<Reply> {
    return new Promise((answered, failed) => this.send(batch, { answered, failed, endedLate }))
  }

  /**
   * Finds out whether a batch ran, by repeating it with the same id and deadline. The server then returns the first
   * reply, runs the batch now, or finds it too late, in which case no other copy can run either.
   */
  repeat({ batch, notAfter }: Transmission, endedLate: () => void): Promise<Reply> {
    const run = async (): Promise<Reply> => {
      const sentAt = getMonotonicMicros()
      return toReply(await this.driver.run(batch, notAfter), sentAt)
    }
    return new Promise((answered, failed) => this.runWithTimeout(run, { answered, failed, endedLate }))
  }

  private runWithTimeout(run: (hasTimedOut: () => boolean) => Promise<Reply>, listener: Listener): void {
    const { watchdog } = this
    const fail = (error: Error): void => {
      this.isWarmingUp = false
      listener.failed(error)
    }
    const watch = watchdog.startWatch((error) => fail(appendAdvice(error, this.driver.timeoutAdvice)))
    this.unsettledCount++
    run(() => !watchdog.isPending(watch)).then(
      (reply) => {
        this.unsettledCount--
        if (watchdog.removeEntry(watch)) listener.answered(reply)
        else listener.endedLate(reply)
      },
      (error: unknown) => {
        this.unsettledCount--
        if (watchdog.removeEntry(watch)) fail(toError(error))
        else listener.endedLate(undefined)
      },
    )
  }

  /**
   * The server ignores a batch that arrives after `notAfter`, so a client's offline queue cannot apply timed-out
   * charges.
   */
  private async runWithResends(
    transmission: { readonly batch: Batch; notAfter: number },
    hasTimedOut: () => boolean,
  ): Promise<Reply> {
    const { watchdog } = this
    const { batch } = transmission
    for (let attempts = 1; ; attempts++) {
      const sentAt = getMonotonicMicros()
      const notAfter = (transmission.notAfter = sentAt + this.clockOffset + watchdog.timeoutMs * 1000)
      const reply = toReply(await this.driver.run(batch, notAfter), sentAt)
      this.isWarmingUp = false
      watchdog.recordRoundTrip(sentAt, reply.receivedAt)
      if (!hasTimedOut()) this.clockOffset = reply.now - sentAt
      if (reply.hasRun || reply.storedSequence !== undefined) return reply
      // The batch missed `notAfter`. Resend it: the client was connecting, the event loop was blocked, or a clock
      // changed.
      const reliesOnOnceId = batch.onceId !== undefined && batch.receipt === undefined
      const mayHaveRun = reliesOnOnceId && reply.now > notAfter + ONCE_MEMORY
      if (hasTimedOut() || mayHaveRun || attempts > MAX_RESENDS) {
        throw new Error(
          `The server received the batch after its deadline (timeout: ${watchdog.timeoutMs} ms, attempts: ${attempts}). ` +
            "Increase `timeout`, or check the server's latency and clock.",
        )
      }
    }
  }
}

function toReply({ now, buckets, storedSequence, hasEvicted }: BatchResult, sentAt: number): Reply {
  const [hasRun, receivedAt] = [buckets !== undefined, getMonotonicMicros()]
  return { hasRun, buckets: buckets ?? [], now, sentAt, receivedAt, storedSequence, hasEvicted }
}

function appendAdvice(error: Error, advice: string | undefined): Error {
  return advice === undefined ? error : new Error(`${error.message} ${advice}`)
}
