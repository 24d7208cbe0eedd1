// Hono's `stream` and `streamSSE` run their callback outside the handler's promise, and call `close` when it returns.
import type { WatcherFactory } from '@spillway/core/adapter'
import { StreamingApi } from 'hono/utils/stream'

interface StreamingState {
  readonly responseReadable: ReadableStream
  /** The first subscriber is Hono's. */
  readonly abortSubscribers: readonly unknown[]
  close(): Promise<void>
}

/** The callbacks still running after their stream was cancelled, each with its completion promise. */
const runningCallbacks = new WeakMap<ReadableStream, Promise<undefined>>()
let isInstalled = false

/** `abort` is the only call that leads from a response's stream to the object that writes it. */
function installAbortHook(): void {
  isInstalled = true
  const prototype = StreamingApi.prototype as { abort: (this: StreamingState) => void }
  const { abort } = prototype
  prototype.abort = function () {
    // A callback that has an `onAbort` listener counts as cancelled.
    if (this.abortSubscribers.length === 1 && !runningCallbacks.has(this.responseReadable)) {
      const { promise, resolve } = Promise.withResolvers<undefined>()
      const close = this.close.bind(this)
      this.close = () => (resolve(undefined), close())
      runningCallbacks.set(this.responseReadable, promise)
    }
    abort.call(this)
  }
}

/** Resolves when the callback that writes `stream` has returned. Call it after the stream is cancelled. */
export const createStreamingWatcher: WatcherFactory = (stream) => {
  if (!isInstalled) installAbortHook()
  return (onStopped) => {
    void Promise.resolve(runningCallbacks.get(stream)).then(onStopped)
    return () => {}
  }
}
