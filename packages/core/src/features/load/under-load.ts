import { type Duration, parseDuration } from '../../options/duration.js'
import { invalidOption, toError } from '../../options/errors.js'
import { checkFunction, checkOptionNames, orDefault, readNumber } from '../../options/option-checks.js'
import { runWithoutAsyncContext } from '../../platform/async-context.js'
import { getMonotonicMicros } from '../../platform/monotonic-time.js'
import { isThenable } from '../../options/maybe-async.js'
import type { Amount } from '../../limiter/options.js'

export interface UnderLoadOptions {
  /** Reads the load, such as a pool's waiting clients. Default: event-loop delay in milliseconds. */
  signal?: (() => number) | undefined
  /** The load to stay under. Needed with a `signal`; for event-loop delay, a duration, by default 30 ms. */
  target?: Duration | undefined
  /** The lowest scale. The rate times this must be less than the server can serve. Default 0.05. */
  floor?: Amount | undefined
  /** How long the scale takes to rise from 0 to 1. Default 10 s. */
  recovery?: Duration | undefined
}

const SAMPLE_MS = 50
const CUT = 0.8
/** The cut for each sample's time that the event loop stays blocked while requests are being decided. */
const BLOCKED_CUT = 0.5

/**
 * A `scale` that cuts by a fifth at each sample above the target, or by half while the event loop stays blocked, and
 * recovers gradually below it. Its timer runs only while it is in use or recovering, and never keeps the process
 * alive.
 */
export function underLoad(options: UnderLoadOptions = {}): () => number {
  checkOptionNames(options, ['signal', 'target', 'floor', 'recovery'], 'underLoad')
  const { signal } = options
  if (signal !== undefined) checkFunction(signal, 'signal')
  const target =
    signal === undefined
      ? parseDuration(orDefault(options.target, 30), 'target')
      : readNumber(options.target, 'target', 0, Number.MAX_SAFE_INTEGER)
  const floor = readNumber(orDefault(options.floor, 0.05), 'floor', 0.0001, 1)
  const recoveryMs = parseDuration(orDefault(options.recovery, '10s'), 'recovery')

  let scale = 1
  let failure: Error | undefined
  let isSampling = false
  let wasRead = false
  /** From then on, the timer is so late that the event loop counts as blocked. */
  let blockedAt = Infinity

  function sampleSoon(): void {
    isSampling = true
    const since = getMonotonicMicros()
    blockedAt = since + (2 * SAMPLE_MS + target) * 1000
    setTimeout(() => sample((getMonotonicMicros() - since) / 1000), SAMPLE_MS).unref()
  }

  function sample(elapsedMs: number): void {
    try {
      const load = signal === undefined ? elapsedMs - SAMPLE_MS : checkLoad(signal())
      scale = load > target ? Math.max(floor, scale * CUT) : Math.min(1, scale + SAMPLE_MS / recoveryMs)
      failure = undefined
    } catch (error) {
      failure = toError(error)
    }
    isSampling = false
    const isRecovering = scale < 1 && failure === undefined
    if (wasRead || isRecovering) sampleSoon()
    wasRead = false
  }

  /** A backlog is worked off in one turn of the event loop, which keeps the timer from running until too late. */
  function cutIfBlocked(): void {
    const now = getMonotonicMicros()
    if (now < blockedAt) return
    blockedAt = now + SAMPLE_MS * 1000
    scale = Math.max(floor, scale * BLOCKED_CUT)
  }

  return () => {
    wasRead = true
    if (!isSampling) runWithoutAsyncContext(sampleSoon)
    else if (signal === undefined) cutIfBlocked()
    // The limiter reports this, and keeps the last good scale.
    if (failure !== undefined) throw failure
    return scale
  }
}

function checkLoad(load: unknown): number {
  if (typeof load === 'number' && !Number.isNaN(load)) return load
  if (isThenable(load)) load.then(undefined, () => undefined)
  throw invalidOption('signal', load, 'It must return a number, and not a promise.')
}
