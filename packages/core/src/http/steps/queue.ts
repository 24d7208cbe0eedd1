import { BOUND_OPTIONS, type BoundOptions, readBounds } from '../../features/queue/bounds.js'
import {
  checkFairness,
  readWaitRequest,
  FAIRNESS_OPTIONS,
  type FairnessOptions,
} from '../../features/queue/fairness.js'
import type { QueueBounds, QueueHandle } from '../../limiter/request-queue.js'
import { andThen } from '../../options/maybe-async.js'
import type { BufferBudget } from '../adapter.js'
import type { StepResult, RequestContext } from '../request-context.js'
import { readStepOptions, type Step, type StepOptions } from './step.js'

export interface QueueOptions<Request> extends BoundOptions, FairnessOptions<Request>, StepOptions<Request> {}

const DEFAULT_BOUNDS: QueueBounds = { maxWaitMs: 5000, maxPerKey: 100, maxTotal: 10_000 }
const MAX_BUFFERED_BYTES = 64 * 2 ** 20

/** Holds a request until its tokens are due: by default up to 5 s, 100 for each key and 10,000 in all. */
export function queue<Request>(options: QueueOptions<Request> = {}): Step<Request> {
  const when = readStepOptions(options, [...BOUND_OPTIONS, ...FAIRNESS_OPTIONS], 'queue')
  checkFairness(options)
  const bounds = readBounds(options, DEFAULT_BOUNDS)
  const buffers = { freeBytes: MAX_BUFFERED_BYTES }
  return {
    name: 'queue',
    when,
    isFinal: false,
    attempt: (requestContext) =>
      andThen(readWaitRequest(requestContext.request, undefined, options), (claim) => {
        const { host, request, response } = requestContext
        if (host.adapter.isClientDisconnected(request, response)) return { kind: 'leave' }
        // A response that has started may depend on the route to finish it. A later step ends it.
        if (host.adapter.getResponseState(response) !== 'unsent') return undefined
        if (host.engine.isClosed) return { kind: 'close' }
        const queueHandle = host.engine.getQueue().enqueueWaiter(claim, requestContext.storeResult, bounds)
        return queueHandle && waitInQueue(requestContext, queueHandle, buffers)
      }),
  }
}

async function waitInQueue<Request>(
  requestContext: RequestContext<Request>,
  queueHandle: QueueHandle<Request>,
  buffers: BufferBudget,
): Promise<StepResult | undefined> {
  const { host, request, response } = requestContext
  const stopWatching = host.adapter.onClientDisconnect(request, response, queueHandle.leave, buffers)
  const { stepResult, storeResult } = await queueHandle.result
  requestContext.storeResult = storeResult
  stopWatching()
  if (stepResult === 'left') return { kind: 'leave' }
  // Other code, such as a timeout handler, may have started the response.
  if (
    host.adapter.getResponseState(response) !== 'unsent' ||
    host.adapter.isClientDisconnected(request, response)
  ) {
    await host.engine.undo(storeResult)
    return { kind: 'leave' }
  }
  if (stepResult === 'refused') return undefined
  return { kind: stepResult === 'admitted' ? 'admit' : 'close' }
}
