// Each request has one outcome, on which its client, the limiter and the route agree.

/** Gives each request its `visit`: what its server saw of it, if it arrived. */
export function* joinVisits(requests, visits) {
  const byId = new Map(requests.map((request) => [request.id, request]))
  for (const visit of visits) {
    const request = byId.get(visit.id)
    if (request === undefined || request.visit) yield ['A server saw a request that nobody sent', visit]
    else request.visit = visit
  }
}

/** By the server's journal. Undefined for a request that never arrived. */
export function outcomeOf({ kind, visit }) {
  if (visit === undefined) return undefined
  if (visit.decisions === 0) return 'left'
  if (visit.allowed) return visit.queuedAt === undefined ? 'allowed' : 'queued'
  if (visit.decider === 'block') return 'banned'
  return kind === 'rate' && visit.queuedAt === undefined ? 'cached' : 'rejected'
}

export function* checkOutcomes(requests) {
  for (const request of requests) {
    const fault = faultOf(request)
    if (fault) yield [fault, request]
  }
}

function faultOf(request) {
  const { ending, visit } = request
  if (ending === 'hung' || ending === 'failed') return 'A client that stayed got no answer'
  if (visit === undefined) return ending === 'left' ? undefined : 'An answer came from no server'
  if (visit.decisions > 1) return 'A request was decided twice'
  if (visit.runs > 1) return 'A route ran twice'
  if (visit.runs === 1 && !visit.allowed) return 'A route ran for a request that was not admitted'
  if (visit.queuedAt !== undefined && visit.ranAt > visit.closedAt)
    return 'A route ran for a client that had left the queue'
  if (visit.closedAt === undefined) return 'A response stayed open'
  if (visit.decisions === 0 && (ending !== 'left' || visit.queuedAt === undefined))
    return 'A request was never decided'
  if (request.isNewcomer && visit.allowed === false && visit.decider !== 'policy')
    return 'The first request of a key was refused'
  if (ending === 'left') return undefined
  if (visit.allowed && visit.runs === 0) return 'An admitted request did not reach its route'
  if (ending === 'answered' && !isAnswerRight(request)) return 'The answer is not the one that was decided'
}

function isAnswerRight(request) {
  const { status, isReplay, retryAfter, url, visit } = request
  const outcome = outcomeOf(request)
  if (visit.allowed && url.endsWith('/broken')) return status === 500
  if (outcome === 'banned') return status === 429
  if (outcome !== 'rejected') return status === 200 && isReplay === (outcome === 'cached')
  return status === (visit.decider === 'policy' ? 503 : 429) && Number(retryAfter) >= 1
}
