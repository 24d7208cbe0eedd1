import { createLimiter, type Decision, memoryStore } from '@spillway/core'
import { InputError, getErrorMessage } from '../input-error.js'
import type { Log } from '../log/log.js'
import { toReplayLimits, type Limits, getRequestAt } from './limits.js'

export interface Decisions {
  /** 1 for each request that was allowed. */
  readonly admitted: Uint8Array
  readonly refused: number
  /** Refusals for each limit. Several limits can refuse one request. */
  readonly refusedBy: ReadonlyMap<string, number>
  /** The number of buckets that the memory store evicted, at its size limit, before they had refilled. */
  readonly evicted: number
}

const HINT = 'In a replay, option functions are synchronous and get { ip, method, path, time }.'

/** Throws the limiter's error for a bad option. */
export function checkLimits(limits: Limits): void {
  void createLimiter({ ...toReplayLimits(limits), store: memoryStore() }).close()
}

/** Runs each request through a new limiter on the log's clock. Stops after more than `maxRefused` refusals. */
export function decide(log: Log, limits: Limits, maxRefused: number = Infinity): Decisions {
  const { times } = log
  const admitted = new Uint8Array(times.length)
  const refusedBy = new Map<string, number>()
  let refused = 0
  let index = 0
  const store = memoryStore({ clock: () => times[index] ?? 0 })
  const limiter = createLimiter({ ...toReplayLimits(limits), store })
  try {
    for (; index < times.length && refused <= maxRefused; index++) {
      const decision = limiter.take(getRequestAt(log, index))
      if (decision.allowed) admitted[index] = 1
      else {
        refused++
        findRefusingLimit(decision, refusedBy)
      }
    }
    return { admitted, refused, refusedBy, evicted: limiter.stats().evicted }
  } catch (error) {
    throw new InputError(`The limits failed on a request: ${getErrorMessage(error)}\n${HINT}`, {
      cause: error,
    })
  } finally {
    store.clear()
  }
}

function findRefusingLimit(decision: Decision | Promise<Decision>, refusedBy: Map<string, number>): void {
  if (decision instanceof Promise) {
    decision.catch(() => undefined)
    throw new Error('An option function returned a promise, but a replay is synchronous.')
  }
  for (const { name, allowed, banned } of decision.limits) {
    if (!allowed || banned) refusedBy.set(name, (refusedBy.get(name) ?? 0) + 1)
  }
}
