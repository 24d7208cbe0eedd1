import type { PendingResponse } from './pending-response.js'
import {
  countAbortListeners,
  createProducerWatcher,
  getBodyStream,
  type ProducerWatcher,
} from './stream-producer.js'
import { tapResponse } from './tap.js'

/** Call just before cancelling `stream`. Returns undefined if its producer stops when it is cancelled. */
export type WatcherFactory = (stream: ReadableStream) => ProducerWatcher | undefined

/** See `Transport.onHandlerComplete`. The handler's promise is always seen, so only a streamed body needs `timeoutMs`. */
export function onHandlerComplete(
  getRequest: () => Request,
  pending: PendingResponse,
  release: () => Promise<void>,
  timeoutMs: number,
  createFrameworkWatcher?: WatcherFactory,
): void {
  pending.watch((_, response) => {
    // Releases before the response is delivered: a serverless host may freeze the process after that.
    if (response === undefined) return release().then(() => undefined)
    const stream = getBodyStream(response)
    if (stream === undefined) return (void release(), response)

    const { signal, method } = getRequest()
    const handlesAbort = countAbortListeners(signal) > 0
    const { response: copy, cancel } = tapResponse(response, {
      end(isWhole) {
        signal.removeEventListener('abort', cancelBody)
        if (isWhole) void release()
      },
      cancel(cancelSource) {
        const watch =
          (handlesAbort ? undefined : createProducerWatcher(stream)) ?? createFrameworkWatcher?.(stream)
        void waitForProducer(cancelSource(), watch, timeoutMs).then(release)
      },
      error: () => void release(),
    })
    const cancelBody = (): void => cancel(signal.reason)
    // Servers discard the body of a HEAD response without reading it.
    if (signal.aborted || method === 'HEAD') cancelBody()
    else signal.addEventListener('abort', cancelBody)
    return copy
  })
}

/** Never rejects. A generator's cancellation settles when it has returned. */
async function waitForProducer(
  cancellation: Promise<void>,
  watch: ProducerWatcher | undefined,
  timeoutMs: number,
): Promise<void> {
  const [stopped, timeout] = [Promise.withResolvers<undefined>(), Promise.withResolvers<undefined>()]
  const stopWatching = watch?.(() => stopped.resolve(undefined))
  const timer = setTimeout(() => timeout.resolve(undefined), timeoutMs).unref()
  await Promise.race([Promise.allSettled([cancellation, watch && stopped.promise]), timeout.promise])
  clearTimeout(timer)
  stopWatching?.()
}
