import type { Decision } from '../limiter/decision.js'
import type { Quota } from './quota.js'

/** What one limiter decided about a request. A request's records form a linked list, newest first. */
export interface DecisionRecord {
  readonly limiter: object
  readonly decision: Decision
  /** This limiter's header items and those of the earlier ones. */
  readonly quotas: readonly Quota[] | undefined
  readonly previous: DecisionRecord | undefined
}

/** Registered, so that the CommonJS and ES module builds see each other's records. */
export const LAST_DECISION: unique symbol = Symbol.for('spillway.lastVisit')

export interface DecisionCarrier {
  [LAST_DECISION]?: DecisionRecord | undefined
}

export function findDecision(httpLimiter: object, request: object): Decision | undefined {
  let visit = (request as DecisionCarrier)[LAST_DECISION]
  while (visit !== undefined && visit.limiter !== httpLimiter) visit = visit.previous
  return visit?.decision
}

export function wasEverRefused(request: unknown): boolean {
  let visit = (request as DecisionCarrier)[LAST_DECISION]
  while (visit?.decision.allowed) visit = visit.previous
  return visit !== undefined
}

/** For a request object that is served a second time. */
export function clearDecisions(request: object): void {
  ;(request as DecisionCarrier)[LAST_DECISION] = undefined
}

const LIMIT_HEADER = /^(x-)?ratelimit(-|$)/i

export function isLimitHeader(name: string): boolean {
  return LIMIT_HEADER.test(name)
}

/** Whether a header of the response is a limiter's, and so stays when an error replaces the rest. */
export function isKeptOnError(name: string, request: object): boolean {
  const decision = (request as DecisionCarrier)[LAST_DECISION]?.decision
  if (decision === undefined) return false
  return isLimitHeader(name) || (!decision.allowed && name.toLowerCase() === 'retry-after')
}
