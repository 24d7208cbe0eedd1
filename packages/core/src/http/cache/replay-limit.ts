import { MAX_TOKENS, type Plan, type RateInput } from '../../options/rate.js'
import { createLimiter, type Limiter } from '../../setup/create-limiter.js'
import { listViolatedRequests } from '../../limiter/limit.js'
import type { ResolvedRate } from '../../limiter/rate-resolver.js'
import { memoryStore } from '../../stores/memory/memory-store.js'
import type { RequestContext } from '../request-context.js'

interface Replay {
  readonly key: string
  readonly size: ResolvedRate
  /** The request's cost, before the limit's scale is applied. */
  readonly cost: number
  readonly isSlots: boolean
}

const DEFAULT_MULTIPLE = 10
const MAX_CLIENTS = 100_000

/** Limits each client's replays with a separate bucket, so that the cache cannot serve unlimited requests. */
export class ReplayLimit {
  private readonly limiter: Limiter<Replay>
  private now = 0

  constructor(replayRate: RateInput | undefined) {
    this.limiter = createLimiter<Replay>({
      store: memoryStore({ maxKeys: MAX_CLIENTS, clock: () => this.now / 1000 }),
      key: ({ key }) => key,
      rate: replayRate ?? getMultipleOfLimit,
      cost: replayRate === undefined ? ({ cost }) => cost : 1,
    })
  }

  allows<Request>({ host, request, storeResult }: RequestContext<Request>, now: number): boolean {
    const bucketRequest = listViolatedRequests(storeResult)[0] ?? storeResult.bucketRequests[0]
    if (bucketRequest === undefined) return false
    const { limit, size, tokens } = bucketRequest.costSpec
    // Under a limit that all clients share, replays are still counted per client.
    const client = limit.key.isCommon
      ? (host.addressOf(request)?.key(host.ipv6Subnet) ?? '')
      : bucketRequest.key
    this.now = now
    return this.limiter.take({
      key: `${bucketRequest.keyspace} ${client}`,
      size,
      cost: tokens,
      isSlots: limit.rateResolver.isConcurrent,
    }).allowed
  }
}

function getMultipleOfLimit({ size: { rate, rule }, cost, isSlots }: Replay): Plan {
  // A concurrency limit has no rate, so each slot counts as one token per second.
  const { per, tokens } = isSlots ? { ...rate, tokens: rule.tokens } : rate
  const multiply = (amount: number): number => Math.min(MAX_TOKENS, amount * DEFAULT_MULTIPLE)
  // A leaky bucket admits a cost above its capacity.
  return { tokens: multiply(tokens), per, capacity: multiply(Math.max(rule.tokens, Math.ceil(cost))) }
}
