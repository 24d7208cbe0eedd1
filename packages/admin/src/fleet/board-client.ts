import { SpillwayError, type Store } from '@spillway/core'
import {
  type BoardCall,
  type BoardReply,
  getEpochClock,
  invalidOption,
  type MaybePromise,
  toError,
} from '@spillway/core/internal'
import { type ManagedLimiter, getStoredName } from './limiters.js'

export type BoardRequest = Pick<BoardCall, 'knownVersion'> & Partial<Omit<BoardCall, 'name' | 'notAfter'>>

const TIMEOUT_MS = 3000
/**
 * The store discards a change that arrives after this many ms, so a change that was reported as failed never applies
 * later.
 */
const ARRIVAL_MS = 2000
/**
 * A store client retains calls that time out. After this many consecutive unanswered calls, only one is sent per
 * minute.
 */
const MAX_UNANSWERED = 32
const UNANSWERED_PAUSE_MS = 60_000

/** One limiter's boards in its store, and the store's clock. */
export class BoardClient {
  readonly isShared: boolean
  /** The store's clock minus this process's clock, estimated from replies. */
  offsetMs = 0
  private readonly board: (call: BoardCall) => MaybePromise<BoardReply>
  private readonly owner: string
  private readonly ownClock: () => number
  private unanswered = 0
  private lastSentAt = 0

  constructor({ engine }: ManagedLimiter) {
    const store: Store = engine.store
    if (store.board === undefined)
      throw invalidOption('store', store, 'Its driver has no board(), in which an admin keeps its rules.')
    this.board = store.board.bind(store)
    this.isShared = store.shared
    this.owner = getStoredName(engine)
    this.ownClock = getEpochClock(store)
  }

  /** The store's time, in whole epoch milliseconds. */
  readonly now = (): number => Math.floor(this.ownClock() + this.offsetMs)

  /** Returns synchronously on a local store. Otherwise the promise settles within 3 s. */
  call(name: string, { changes = [], expiresAt, ...request }: BoardRequest): MaybePromise<BoardReply> {
    const notAfter = this.now() + ARRIVAL_MS
    const call = { name: `${this.owner}/${name}`, ...request, changes, expiresAt, notAfter }
    if (!this.isShared) return this.board(call)
    return this.send(call).catch((thrown: unknown) => {
      const cause = toError(thrown)
      throw Object.assign(this.createError(cause.message || cause.name), { cause })
    })
  }

  createError(reason: string): SpillwayError {
    return new SpillwayError('SPILLWAY_STORE_UNAVAILABLE', 'store', this.owner, reason)
  }

  private async send(call: BoardCall): Promise<BoardReply> {
    const sentAt = this.ownClock()
    if (this.unanswered >= MAX_UNANSWERED && Math.abs(sentAt - this.lastSentAt) < UNANSWERED_PAUSE_MS)
      throw new Error(
        `The store did not answer ${this.unanswered} consecutive calls, so only one is sent every ${UNANSWERED_PAUSE_MS} ms.`,
      )
    this.lastSentAt = sentAt
    const { promise, resolve, reject } = Promise.withResolvers<BoardReply>()
    const answer = Promise.resolve(this.board(call))
    void answer.then(resolve, reject).finally(() => (this.unanswered = 0))
    const timer = setTimeout(() => {
      this.unanswered++
      // `setImmediate` lets a reply that arrived while the event loop was blocked be processed first.
      setImmediate(reject, new Error(`The store did not answer within ${TIMEOUT_MS} ms.`))
    }, TIMEOUT_MS)
    const reply = await promise.finally(() => clearTimeout(timer))
    // Applies the smallest correction consistent with the reply, so that a slow reply does not change `offsetMs`.
    this.offsetMs = Math.min(reply.now + 1 - sentAt, Math.max(this.offsetMs, reply.now - this.ownClock()))
    if (call.changes.length > 0 && reply.now > call.notAfter)
      throw new Error(
        `The store received the change ${Math.ceil(reply.now - call.notAfter)} ms after its ${ARRIVAL_MS} ms deadline.`,
      )
    return reply
  }
}
