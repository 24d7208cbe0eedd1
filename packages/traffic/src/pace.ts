import { addAbortListener } from 'node:events'
import { Readable } from 'node:stream'
import type { Decision, WaitOptions } from '@spillway/core'
import { checkOptionNames, checkWaitOptions, invalidOption } from '@spillway/core/internal'
import { acquire, checkLimiter, refundDecision, KEY_AND_WAIT_OPTIONS, type Waitable } from './acquire.js'

export interface PaceOptions<Subject = string> extends WaitOptions<Subject> {
  /** The limiter's subject. Default: `'default'`. */
  key?: Subject | undefined
}

type Source<Item> = AsyncIterable<Item> | Iterable<Item>

const DONE = Object.freeze({ done: true, value: undefined })
const ignore = (): void => {}

/**
 * Pulls each item only after its tokens are acquired, so that no item is buffered while waiting. Slots are held until
 * the next pull.
 */
export function pace<Item, Subject = string>(
  iterable: Source<Item>,
  limiter: Waitable<Subject>,
  options: NoInfer<PaceOptions<Subject>> = {},
): AsyncIterableIterator<Item> {
  checkLimiter(limiter)
  checkOptionNames(options, KEY_AND_WAIT_OPTIONS, 'pace')
  const { key = 'default' as Subject, ...waitOptions } = options
  checkWaitOptions(waitOptions)
  return new PacedIterator(
    iterable,
    (signal) => acquire(limiter, key, { ...waitOptions, signal }),
    options.signal,
  )
}

/** Not a generator, whose `return` would queue behind the wait that it has to interrupt. */
class PacedIterator<Item> implements AsyncIterableIterator<Item> {
  private readonly iterator: AsyncIterator<Item> | Iterator<Item>
  private readonly stopped = new AbortController()
  private readonly abortListener: Disposable | undefined
  private lastPull: Promise<unknown> = Promise.resolve()
  private hasPulled = false
  private latest: Decision | undefined
  private closing: Promise<unknown> | undefined
  /** Thrown by one `next`, after which the iterator is done. */
  private failure: { reason: unknown } | undefined

  constructor(
    private readonly source: Source<Item>,
    private readonly waitForTokens: (signal: AbortSignal) => Promise<Decision>,
    signal: AbortSignal | undefined,
  ) {
    this.iterator = getIterator(source)
    // A stream's iterator listens for errors only from its first pull, which may follow a wait.
    if (source instanceof Readable) source.on('error', (error) => this.hasPulled || this.fail(error))
    this.abortListener = signal && addAbortListener(signal, () => this.fail(signal.reason))
  }

  [Symbol.asyncIterator](): this {
    return this
  }

  next(): Promise<IteratorResult<Item>> {
    const pull = this.lastPull.then(() => this.pull())
    this.lastPull = pull.catch(ignore)
    return pull
  }

  async return(): Promise<IteratorResult<Item>> {
    this.failure = undefined
    if (this.stop()) this.closing = this.closeSource()
    await this.closing
    return DONE
  }

  private async pull(): Promise<IteratorResult<Item>> {
    const { signal } = this.stopped
    void this.latest?.release()
    const decision = await this.waitForTokens(signal).catch((error: unknown) => this.fail(error))
    this.latest = decision
    if (decision) {
      const result = signal.aborted ? DONE : await this.readSource()
      if (!result.done) return result
      this.stop()
      await refundDecision(decision)
    }
    const { failure } = this
    this.failure = undefined
    if (failure === undefined) return DONE
    await this.closing
    throw failure.reason
  }

  private async readSource(): Promise<IteratorResult<Item>> {
    try {
      this.hasPulled = true
      const result = await this.iterator.next()
      // Awaits a synchronous source's promises, as `for await` does.
      return result.done || Symbol.asyncIterator in (Object(this.source) as object)
        ? result
        : { done: false, value: await result.value }
    } catch (error) {
      // After `stop()`, the error is only a result of closing the source.
      if (this.stop()) throw error
      return DONE
    }
  }

  /** As in `for await`, the first error wins over one from closing the source. */
  private fail(reason: unknown): undefined {
    if (!this.stop()) return
    this.failure = { reason }
    this.closing = this.closeSource().catch(ignore)
  }

  /** Returns whether the iterator was still running. */
  private stop(): boolean {
    if (this.stopped.signal.aborted) return false
    this.abortListener?.[Symbol.dispose]()
    this.stopped.abort()
    void this.latest?.release()
    return true
  }

  private async closeSource(): Promise<void> {
    // A stream's iterator closes nothing before its first pull, nor during one.
    if (this.source instanceof Readable) this.source.destroy()
    await this.iterator.return?.()
  }
}

function getIterator<Item>(source: Source<Item>): AsyncIterator<Item> | Iterator<Item> {
  if (source instanceof ReadableStream) return createCancellableIterator(source as ReadableStream<Item>)
  const methods = Object(source) as Partial<AsyncIterable<Item> & Iterable<Item>>
  const open: (() => AsyncIterator<Item> | Iterator<Item>) | undefined =
    methods[Symbol.asyncIterator] ?? methods[Symbol.iterator]
  if (typeof open === 'function') return open.call(source)
  throw invalidOption('iterable', source, 'Give an iterable or an async iterable.')
}

/** A web stream's own iterator cancels only once its pending read has ended. */
function createCancellableIterator<Item>(stream: ReadableStream<Item>): AsyncIterator<Item> {
  const reader = stream.getReader()
  return {
    next: () => reader.read() as Promise<IteratorResult<Item>>,
    return: () => reader.cancel().then(() => DONE),
  }
}
