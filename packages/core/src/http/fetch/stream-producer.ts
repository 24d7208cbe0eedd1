// The Streams standard does not show whether the code that feeds a stream has stopped. Node's implementation does, in
// the state of the stream's controller. On other runtimes, a cancelled stream's producer counts as stopped.
import { getEventListeners } from 'node:events'
import { readSymbolProperty } from '../../platform/symbol-property.js'

interface ControllerState {
  readonly started: boolean
  readonly pulling: boolean
  readonly closeRequested: boolean
  readonly pullAlgorithm?: { readonly name: string }
  readonly cancelAlgorithm?: { readonly name: string }
}

/** Calls back once the producer has stopped. Returns a function that stops watching. */
export type ProducerWatcher = (onStopped: () => void) => () => void

const POLL_INTERVAL_MS = 25

/** The stream that feeds the response, or undefined if its body is known to be complete. */
export function getBodyStream(response: Response): ReadableStream | undefined {
  // @hono/node-server's lighter class keeps the body as it was given, and reading `body` would build a real Response.
  const cached = readSymbolProperty(response, 'cache') as readonly unknown[] | undefined
  const body = cached === undefined ? response.body : cached[1]
  return body instanceof ReadableStream ? body : undefined
}

function getController(stream: ReadableStream): object | undefined {
  return (readSymbolProperty(stream, 'kState') as { controller?: object } | undefined)?.controller
}

export function countAbortListeners(signal: AbortSignal): number {
  return getEventListeners(signal, 'abort').length
}

/**
 * Call just before cancelling `stream`. Returns undefined if its producer is idle, or has a `cancel` callback. Any other
 * stops when its `start` or `pull` returns, or at its next call to the controller, which throws.
 */
export function createProducerWatcher(stream: ReadableStream): ProducerWatcher | undefined {
  const controller = getController(stream)
  const state = controller && (readSymbolProperty(controller, 'kState') as ControllerState | undefined)
  if (state?.cancelAlgorithm?.name !== 'nonOpCancel' || state.closeRequested) return undefined
  const isPushSource = state.started && state.pullAlgorithm?.name === 'nonOpCallback'
  let isControllerUsed = false
  const hasStopped = (): boolean => isControllerUsed || (!isPushSource && state.started && !state.pulling)
  if (hasStopped()) return undefined
  return (onStopped) => {
    // Each of the controller's methods reads this first, and so does the rejection of `start` or `pull`.
    Object.defineProperty(state, 'stream', { get: () => ((isControllerUsed = true), stream) })
    const timer = setInterval(() => hasStopped() && onStopped(), POLL_INTERVAL_MS).unref()
    return () => clearInterval(timer)
  }
}
