import { Transform, type TransformCallback } from 'node:stream'
import type { Decision, WaitOptions } from '@spillway/core'
import { checkOptionNames, checkWaitOptions, readBytes } from '@spillway/core/internal'
import { checkLimiter, RefusedError, type Waitable } from './acquire.js'

export interface ThrottleStreamOptions<Subject = string> extends Pick<WaitOptions, 'priority' | 'maxWait'> {
  /** The limiter's subject. Streams with the same key share a bucket. Default: `'default'`. */
  key?: Subject | undefined
  /** The bytes that each side buffers, and the largest piece. Default: 64 KiB. */
  highWaterMark?: number | string | undefined
}

interface Peekable<Subject> extends Waitable<Subject> {
  peek(subject: Subject, cost?: number): Decision | PromiseLike<Decision>
}

const OPTIONS = ['key', 'priority', 'maxWait', 'highWaterMark']
/** A bucket holds several pieces, so that it does not overflow while a timer is late. */
const PIECES_IN_BUCKET = 4
/** When the bucket is nearly empty, the piece size is the refill during this time. */
const PIECE_MS = 20

/** A Transform that passes bytes on as the limiter allows them: a token is a byte. */
export function throttleStream<Subject = string>(
  limiter: Peekable<Subject>,
  options: ThrottleStreamOptions<NoInfer<Subject>> = {},
): Transform {
  checkLimiter(limiter)
  checkOptionNames(options, OPTIONS, 'throttleStream')
  const { key = 'default' as Subject, highWaterMark = '64KiB', priority, maxWait } = options
  checkWaitOptions({ priority, maxWait })
  return new ThrottledStream(limiter, key, { priority, maxWait }, readBytes(highWaterMark, 'highWaterMark'))
}

class ThrottledStream<Subject> extends Transform {
  readonly #limiter: Peekable<Subject>
  readonly #subject: Subject
  readonly #waitOptions: WaitOptions<Subject>
  readonly #destruction = new AbortController()
  #pieceSize: number | undefined
  /** Bytes that are charged but not yet pushed. They are all in the write buffer. */
  #paid = 0
  #readerHasRoom = true
  #onRoom: (() => void) | undefined

  constructor(
    limiter: Peekable<Subject>,
    subject: Subject,
    waitOptions: WaitOptions<Subject>,
    highWaterMark: number,
  ) {
    super({ highWaterMark })
    this.#limiter = limiter
    this.#subject = subject
    this.#waitOptions = { ...waitOptions, signal: this.#destruction.signal }
  }

  override _transform(chunk: Buffer, _encoding: BufferEncoding, done: TransformCallback): void {
    // Outside the promise, so that a listener's exception stays an uncaught exception.
    const finish = (error?: unknown): void => process.nextTick(done, error)
    this.#passOn(chunk).then(finish, finish)
  }

  override _read(size: number): void {
    this.#readerHasRoom = true
    this.#onRoom?.()
    super._read(size)
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#destruction.abort(error ?? undefined)
    this.#onRoom?.()
    done(error)
  }

  async #passOn(chunk: Buffer): Promise<void> {
    for (let sent = 0; sent < chunk.length;) {
      if (!this.#readerHasRoom && !this.destroyed)
        await new Promise<void>((resolve) => (this.#onRoom = resolve))
      this.#destruction.signal.throwIfAborted()
      // Buffered chunks are charged together, so that each small chunk does not queue separately.
      if (this.#paid === 0) this.#paid = await this.#payForPiece(this.writableLength - sent)
      const piece = chunk.subarray(sent, sent + this.#paid)
      sent += piece.length
      this.#paid -= piece.length
      // `push` can call `_read` before it returns.
      this.#readerHasRoom = false
      if (this.push(piece)) this.#readerHasRoom = true
    }
  }

  /** Waits for tokens for part of `bytes`, and returns the number of bytes charged. */
  async #payForPiece(bytes: number): Promise<number> {
    this.#pieceSize ??= getNextPieceSize(await this.#limiter.peek(this.#subject, 0))
    let cost = Math.min(bytes, this.#pieceSize, this.writableHighWaterMark)
    for (;;) {
      const decision = await this.#limiter.wait(this.#subject, { ...this.#waitOptions, cost })
      void decision.release()
      this.#pieceSize = getNextPieceSize(decision)
      if (decision.allowed) return cost
      if (decision.retryAfterMs !== Infinity || cost === 1) throw new RefusedError(decision)
      // The capacity has decreased, or most of it is reserved.
      cost = Math.min(this.#pieceSize, Math.floor(cost / 2))
    }
  }
}

/** Limits may change, or vary by subject, so each decision sizes the next piece. */
function getNextPieceSize({ limits }: Decision): number {
  let size = Infinity
  for (const { capacity, remaining, resetMs, shadow } of limits) {
    if (shadow) continue
    size = Math.min(size, capacity / PIECES_IN_BUCKET)
    const isRunningLow = remaining < capacity / 2 && resetMs < Infinity
    if (isRunningLow) size = Math.min(size, ((capacity - remaining) / resetMs) * PIECE_MS)
  }
  return Math.max(1, Math.floor(size))
}
