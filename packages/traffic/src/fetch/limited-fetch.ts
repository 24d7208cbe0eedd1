import {
  createLimiter,
  type Decision,
  type Duration,
  parseDuration,
  type RateInput,
  type WaitOptions,
} from '@spillway/core'
import {
  checkFunction,
  checkOptionNames,
  conflictingOption,
  orDefault,
  readInteger,
  readMaxWait,
} from '@spillway/core/internal'
import { acquire, checkLimiter, refundDecision, RefusedError, type Waitable } from '../acquire.js'
import { HostPauses, type Turn } from './host-pauses.js'
import { releaseAfterBody } from './release-after-body.js'
import { isRefusal, mayResend, getPauseMs } from './retry-rules.js'
import { readQuota, readRetryAfter } from './server-fields.js'
import { copyRequestInit } from './snapshot.js'
import { createStoredPauses } from './stored-pauses.js'

export interface LimitedFetchOptions {
  /** The rate for each host. Default `'10/s'`. */
  rate?: RateInput | undefined
  /** The largest burst to one host. Default: the rate's tokens. */
  capacity?: number | string | undefined
  /** A limiter on any store, instead of `rate` and `capacity`. Its subject is the URL's `host`. */
  limiter?: Waitable | undefined
  /** The most times that one call is sent. Default 5. */
  tries?: number | string | undefined
  /** The longest that one call waits, over all its tries. Default `'5min'`. */
  maxWait?: Duration | undefined
  /** The longest pause that a host can cause with one response. Default `'1min'`. */
  maxPause?: Duration | undefined
  /** The first step of the backoff and the jitter, which doubles with each try. Default `'1s'`. */
  backoff?: Duration | undefined
  /** The function that sends the requests. Default: the global `fetch`. */
  fetch?: typeof fetch | undefined
}

export type LimitedFetch = typeof fetch & {
  /** Rejects the waiting calls. A limiter from the `limiter` option stays open. */
  close(): Promise<void>
}

const OPTIONS = ['rate', 'capacity', 'limiter', 'tries', 'maxWait', 'maxPause', 'backoff', 'fetch']
const MAX_TRIES = 1000

/** A `fetch` that keeps to a limit for each host, slows down when a server asks, and retries its refusals. */
export function limitedFetch(options: LimitedFetchOptions = {}): LimitedFetch {
  checkOptionNames(options, OPTIONS, 'limitedFetch')
  const tries = readInteger(orDefault(options.tries, 5), 'tries', 1, MAX_TRIES)
  const maxWaitMs = readMaxWait(orDefault(options.maxWait, '5min'))
  const maxPauseMs = parseDuration(orDefault(options.maxPause, '1min'), 'maxPause')
  const backoffMs = parseDuration(orDefault(options.backoff, '1s'), 'backoff')
  // Read now, so that the result can itself become the global fetch.
  const send = orDefault(options.fetch, fetch)
  checkFunction(send, 'fetch')
  const { limiter, closeLimiter } = readLimiter(options)
  const pauses = new HostPauses(maxPauseMs)
  const storedPauses = options.limiter === undefined ? undefined : createStoredPauses(limiter)
  const closing = new AbortController()

  async function admit(
    host: string,
    signal: AbortSignal | undefined,
    deadline: number,
    isRetry: boolean,
  ): Promise<{ turn: Turn; decision: Decision }> {
    const getWaitBounds = (): WaitOptions<string> => ({
      signal,
      maxWait: Math.max(0, deadline - performance.now()),
    })
    // A limiter that was given stays open, so only an abort can end a wait on it.
    const orClosing = closeLimiter
      ? signal
      : signal
        ? AbortSignal.any([signal, closing.signal])
        : closing.signal
    // A requeued call has priority, because it is older than the calls that arrived during the pause.
    for (let priority = isRetry ? 1 : 0; ; priority = 1) {
      const turn = await pauses.turn(host, { ...getWaitBounds(), priority })
      const decision = await acquire(limiter, host, { ...getWaitBounds(), signal: orClosing })
      if (storedPauses !== undefined && !pauses.isPaused(host)) {
        const remainingMs = await storedPauses.getRemainingMs(host)
        if (remainingMs > 0) pauses.pause(turn, remainingMs)
      }
      if (!pauses.isPaused(host)) return { turn, decision }
      // The host requested a pause while this call was in the limiter's queue.
      await refundDecision(decision)
    }
  }

  /** Records the quota that `response` reports, and returns the pause that it asks for, if any. */
  function readPauseMs(response: Response, turn: Turn, tried: number): number | undefined {
    const quota = readQuota(response.headers)
    if (quota !== undefined) pauses.updateFromResponse(turn.host, quota)
    else if (response.ok) pauses.forget(turn.host)
    const emptyForMs = quota?.available === 0 ? quota.waitMs : undefined
    if (isRefusal(response)) {
      const askedMs = readRetryAfter(response.headers) ?? emptyForMs
      return getPauseMs(tried, askedMs, { backoffMs, maxPauseMs })
    }
    if (emptyForMs === undefined || emptyForMs > 1000) return emptyForMs
    // The fields have a resolution of one second, but the server's rate may imply a shorter pause.
    return Math.min(emptyForMs, quota?.spacingMs ?? Infinity)
  }

  const limited: typeof fetch = async (givenInput, givenInit) => {
    const input = givenInput instanceof URL ? new URL(givenInput) : givenInput
    const init = copyRequestInit(givenInit)
    const request = isRequest(input) ? input : undefined
    const { host } = new URL(isRequest(input) ? input.url : input)
    if (host === '') return send(input, init)
    const signal = init?.signal === undefined ? request?.signal : (init.signal ?? undefined)

    let waitLeftMs = maxWaitMs
    let refusal: Response | undefined
    for (let tried = 1; ; tried++) {
      const deadline = performance.now() + waitLeftMs
      let admission: Awaited<ReturnType<typeof admit>>
      try {
        admission = await admit(host, signal, deadline, tried > 1)
      } catch (error) {
        if (refusal !== undefined && error instanceof RefusedError) return refusal
        discardResponse(refusal)
        throw error
      }
      waitLeftMs = deadline - performance.now()
      // Discarded only now: until the retry is certain, the caller may still receive this response.
      discardResponse(refusal)

      const { turn, decision } = admission
      let isReleaseDeferred = false
      try {
        const response = await send(input, init)
        const pauseMs = readPauseMs(response, turn, tried)
        if (pauseMs !== undefined) {
          pauses.pause(turn, pauseMs)
          await storedPauses?.extend(host, Math.min(pauseMs, maxPauseMs))
        }
        if (!isRefusal(response) || tried === tries || !mayResend(response, request, init)) {
          releaseAfterBody(response, decision)
          isReleaseDeferred = true
          return response
        }
        refusal = response
      } finally {
        // A refusal releases its slot at once, because the next try may need it.
        if (!isReleaseDeferred) void decision.release()
      }
    }
  }
  const close = async (): Promise<void> => {
    closing.abort()
    await Promise.all([pauses.close(), closeLimiter?.()])
  }
  return Object.assign(limited, { close })
}

function readLimiter({ limiter, rate, capacity }: LimitedFetchOptions): {
  limiter: Waitable
  closeLimiter?: () => unknown
} {
  if (limiter === undefined) {
    const own = createLimiter({ rate: orDefault(rate, '10/s'), capacity })
    return { limiter: own, closeLimiter: () => own.close() }
  }
  checkLimiter(limiter)
  if (rate === undefined && capacity === undefined) return { limiter }
  throw conflictingOption(
    'limiter',
    limiter,
    'The limiter option excludes rate and capacity. Give those to createLimiter().',
  )
}

/** Duck-typed, since a custom `fetch` has its own Request class. */
function isRequest(input: unknown): input is Request {
  return typeof input === 'object' && input !== null && 'url' in input
}

/** Frees the connection. A body that has already failed holds none. */
function discardResponse(response: Response | undefined): void {
  response?.body?.cancel().catch(() => {})
}
