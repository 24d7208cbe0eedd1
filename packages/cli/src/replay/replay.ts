import type { Log } from '../log/log.js'
import { decide, type Decisions } from './decide.js'
import type { Limits } from './limits.js'

export interface ReplayOptions {
  /** How many of the clients refused most to list. Default 10. */
  top?: number | undefined
  /** The span in which a burst is counted. Default 1000. */
  burstWindowMs?: number | undefined
}

interface ClientCounts {
  readonly client: string
  readonly requests: number
  readonly refused: number
}

/** The most requests that one client had admitted within `windowMs`, and when the last of them came. */
interface Burst {
  readonly requests: number
  readonly windowMs: number
  readonly client: string | null
  readonly at: string | null
}

export interface ReplayResult {
  readonly allowed: number
  readonly refused: number
  readonly clientsRefused: number
  readonly refusedByLimit: Readonly<Record<string, number>>
  readonly mostRefused: readonly ClientCounts[]
  readonly peakBurst: Burst
  readonly evicted: number
}

export function replay(log: Log, limits: Limits, options: ReplayOptions = {}): ReplayResult {
  return summariseDecisions(log, decide(log, limits), options)
}

export function summariseDecisions(log: Log, decisions: Decisions, options: ReplayOptions): ReplayResult {
  const { admitted, refused, refusedBy, evicted } = decisions
  return {
    allowed: admitted.length - refused,
    refused,
    ...listRefusedClients(log, admitted, options.top ?? 10),
    refusedByLimit: Object.fromEntries(refusedBy),
    peakBurst: findPeakBurst(log, admitted, options.burstWindowMs ?? 1000),
    evicted,
  }
}

function listRefusedClients(
  { clients, clientNames }: Log,
  admitted: Uint8Array,
  top: number,
): Pick<ReplayResult, 'clientsRefused' | 'mostRefused'> {
  const requests = new Uint32Array(clientNames.length)
  const refusals = new Uint32Array(clientNames.length)
  const ids: number[] = []
  for (let index = 0; index < clients.length; index++) {
    const id = clients[index]!
    requests[id]!++
    if (admitted[index] === 0 && refusals[id]!++ === 0) ids.push(id)
  }
  ids.sort((a, b) => refusals[b]! - refusals[a]! || (clientNames[a]! < clientNames[b]! ? -1 : 1))
  const counts = (id: number): ClientCounts => ({
    client: clientNames[id]!,
    requests: requests[id]!,
    refused: refusals[id]!,
  })
  return { clientsRefused: ids.length, mostRefused: ids.slice(0, top).map(counts) }
}

function findPeakBurst({ times, clients, clientNames }: Log, admitted: Uint8Array, windowMs: number): Burst {
  const inWindow = new Uint32Array(clientNames.length)
  let requests = 0
  let peak = 0
  for (let index = 0, oldest = 0; index < times.length; index++) {
    if (admitted[index] === 0) continue
    for (; times[index]! - times[oldest]! >= windowMs; oldest++)
      inWindow[clients[oldest]!]! -= admitted[oldest]!
    const count = ++inWindow[clients[index]!]!
    if (count <= requests) continue
    requests = count
    peak = index
  }
  if (requests === 0) return { requests, windowMs, client: null, at: null }
  return {
    requests,
    windowMs,
    client: clientNames[clients[peak]!]!,
    at: new Date(times[peak]!).toISOString(),
  }
}
