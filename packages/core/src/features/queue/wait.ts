import { addAbortListener } from 'node:events'
import { isPending } from '../../algorithms/bucket-request.js'
import { invalidOption } from '../../options/errors.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import { checkOptionNames, readCost } from '../../options/option-checks.js'
import type { Decision } from '../../limiter/decision.js'
import type { Engine } from '../../limiter/engine.js'
import type { LimitStoreResult } from '../../limiter/limit.js'
import { readPriority } from '../../limiter/resolve.js'
import { BOUND_OPTIONS, type BoundOptions, readBounds } from './bounds.js'
import { checkFairness, readWaitRequest, FAIRNESS_OPTIONS, type FairnessOptions } from './fairness.js'
import { createSharedListener } from './shared-listener.js'
import type { QueueBounds, QueueHandle } from '../../limiter/request-queue.js'

export interface WaitOptions<Subject = never> extends BoundOptions, FairnessOptions<Subject> {
  cost?: number | undefined
  /** Higher goes first. Default: the limiter's `priority`. */
  priority?: number | undefined
  /** Aborting removes the waiter without charging it, and rejects with the signal's reason. */
  signal?: AbortSignal | undefined
}

const WAIT_OPTIONS = [...BOUND_OPTIONS, ...FAIRNESS_OPTIONS, 'cost', 'priority', 'signal']

interface WaitSettings extends Pick<WaitOptions, 'signal' | 'cost' | 'priority' | 'fairBy' | 'weight'> {
  readonly bounds: QueueBounds
}

/** No client is holding a connection open, so the caller may wait as long as it takes. */
const DEFAULTS: WaitSettings = { bounds: { maxWaitMs: Infinity, maxPerKey: 10_000, maxTotal: 10_000 } }

const onAbort = createSharedListener<AbortSignal>((signal, callback) => {
  const listener = addAbortListener(signal, callback)
  return () => listener[Symbol.dispose]()
})

type Wait<Subject, Answer> = (subject: Subject, options?: WaitOptions<Subject>) => Answer

/** Registered, so that the ES module and CommonJS builds agree on it. */
const EAGER = Symbol.for('spillway.eagerWait')

export function createWait<Subject>(engine: Engine<Subject>): Wait<Subject, Promise<Decision>> {
  const eager: Wait<Subject, MaybePromise<Decision>> = (subject, options) => wait(engine, subject, options)
  // Not an async function, which would keep a frame and a promise more for each waiter.
  const promising: Wait<Subject, Promise<Decision>> = (subject, options) => {
    try {
      return Promise.resolve(wait(engine, subject, options))
    } catch (error) {
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- the signal's own reason
      return Promise.reject(error)
    }
  }
  return Object.assign(promising, { [EAGER]: eager })
}

/** A limiter's `wait`, but one that answers or throws at once where it can, which saves a fifth of a throttled call. */
export function getEagerWait<Subject>(limiter: {
  wait: Wait<Subject, Promise<Decision>>
}): Wait<Subject, MaybePromise<Decision>> {
  const { [EAGER]: eager } = limiter.wait as { [EAGER]?: Wait<Subject, MaybePromise<Decision>> }
  return eager ?? ((subject, options) => limiter.wait(subject, options))
}

function wait<Subject>(
  engine: Engine<Subject>,
  subject: Subject,
  options?: WaitOptions<Subject>,
): MaybePromise<Decision> {
  const settings = options === undefined ? DEFAULTS : readWaitOptions(options)
  settings.signal?.throwIfAborted()
  const storeResult = engine.charge(subject, settings.cost, settings.priority)
  // Awaiting only what is pending keeps callers in the order of their calls.
  return isPending(storeResult)
    ? storeResult.then((ready) => handleFirstResult(engine, subject, ready, settings))
    : handleFirstResult(engine, subject, storeResult, settings)
}

function handleFirstResult<Subject>(
  engine: Engine<Subject>,
  subject: Subject,
  storeResult: LimitStoreResult<Subject>,
  settings: WaitSettings,
): MaybePromise<Decision> {
  if (settings.signal?.aborted) return cancelWait(engine, storeResult, settings.signal)
  return storeResult.allowed
    ? engine.reportDecision(subject, storeResult)
    : enqueueWaiter(engine, subject, storeResult, settings)
}

function enqueueWaiter<Subject>(
  engine: Engine<Subject>,
  subject: Subject,
  storeResult: LimitStoreResult<Subject>,
  settings: WaitSettings,
): MaybePromise<Decision> {
  const { bounds, signal, cost } = settings
  return andThen(readWaitRequest(subject, cost, settings as FairnessOptions<Subject>), (waitRequest) => {
    signal?.throwIfAborted()
    const queueHandle = engine.getQueue().enqueueWaiter(waitRequest, storeResult, bounds)
    return queueHandle
      ? waitInQueue(engine, subject, queueHandle, signal)
      : Promise.resolve(engine.finalizeDecision(subject, storeResult))
  })
}

async function cancelWait<Subject>(
  engine: Engine<Subject>,
  storeResult: LimitStoreResult<Subject>,
  signal: AbortSignal,
): Promise<never> {
  await engine.undo(storeResult)
  throw signal.reason
}

function waitInQueue<Subject>(
  engine: Engine<Subject>,
  subject: Subject,
  queueHandle: QueueHandle<Subject>,
  signal: AbortSignal | undefined,
): Promise<Decision> {
  const stopWatching = signal && onAbort(signal, queueHandle.leave)
  return queueHandle.result.then(({ stepResult, storeResult }) => {
    stopWatching?.()
    if (stepResult === 'left') signal?.throwIfAborted()
    if (stepResult === 'closed') return engine.reportDecision(subject, storeResult)
    return engine.finalizeDecision(subject, storeResult, stepResult === 'admitted' ? 'queued' : undefined)
  })
}

/** Throws at set-up for the values that `wait` would reject later. */
export function checkWaitOptions(options: WaitOptions): void {
  readWaitValues(options)
}

function readWaitOptions(options: WaitOptions): WaitSettings {
  checkOptionNames(options, WAIT_OPTIONS, 'wait')
  return readWaitValues(options)
}

function readWaitValues(options: WaitOptions): WaitSettings {
  const { signal, cost, priority, fairBy, weight } = options
  checkFairness(options)
  return {
    fairBy,
    weight,
    bounds: readBounds(options, DEFAULTS.bounds),
    signal: checkSignal(signal),
    cost: cost === undefined ? undefined : readCost(cost, 'cost'),
    priority: priority === undefined ? undefined : readPriority(priority),
  }
}

function checkSignal(signal: unknown): AbortSignal | undefined {
  if (signal === undefined || signal instanceof AbortSignal) return signal
  throw invalidOption('signal', signal, 'Give an AbortSignal.')
}
