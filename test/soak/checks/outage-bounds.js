// An outage gets its policy, keeps nobody waiting beyond the timeout, and ends.
import { MAX_WAIT_MS, RECOVERY_MS, STORES } from '../settings.js'

/** For the timers' grain, and a round trip ahead in the lane. */
const SLACK_MS = 150

export function* checkOutageBounds(requests, outage) {
  for (const request of requests) {
    if (!request.visit?.decisions) continue
    const fault = latenessOf(request.visit, STORES[outage.store]) ?? policyFaultOf(request, outage)
    if (fault) yield [fault, { outage, ...request }]
  }
}

function latenessOf({ arrivedAt, queuedAt, decidedAt, wasDown, stalledMs }, { timeoutMs, connectMs = 0 }) {
  const longestMs = timeoutMs + connectMs + SLACK_MS
  const firstAnswerMs = (queuedAt ?? decidedAt) - arrivedAt - stalledMs
  if (firstAnswerMs > longestMs) return 'A request waited for its store beyond the timeout'
  if (wasDown && firstAnswerMs > SLACK_MS) return 'A request waited for its store in a known outage'
  if (decidedAt - queuedAt - stalledMs > MAX_WAIT_MS + longestMs)
    return 'A request stayed in line beyond maxWait'
}

function policyFaultOf({ policy, visit: { decider, allowed, arrivedAt, decidedAt, stalledMs } }, outage) {
  if (decider === 'block') return undefined
  if (decider === 'store') {
    // A refusal may be remembered from before.
    const wasAway =
      arrivedAt > outage.begunAt + SLACK_MS && decidedAt < (outage.restartedAt ?? outage.to - SLACK_MS)
    return allowed && wasAway ? 'A full share was granted while the store was away' : undefined
  }
  if (decidedAt < outage.from || decidedAt - stalledMs > outage.to + RECOVERY_MS)
    return 'The store was up, and did not decide'
  const isRight =
    policy === 'local' ? decider === 'process' : decider === 'policy' && allowed === (policy === 'allow')
  return isRight ? undefined : 'An outage got the wrong policy'
}
