// `peek` and `reset` for a caller who has a key, and no subject to read it from.
import { invalidOption, SpillwayError } from '../options/errors.js'
import { andThen, type MaybePromise } from '../options/maybe-async.js'
import { checkOptionNames, readCost } from '../options/option-checks.js'
import type { RateInput } from '../options/rate.js'
import type { Decision } from './decision.js'
import type { Engine } from './engine.js'
import type { Limit, LimitRequests } from './limit.js'
import type { Cycle } from './limit-features.js'
import type { Amount, Anchor } from './options.js'
import { type ResetTarget, resetTargets } from './reset.js'
import type { ResolvedRate, SizeOption } from './rate-resolver.js'

type KnownPart = string | number | bigint | { address: string }

/**
 * A key as the app knows it: an address, a header's value, or what a key function returns. A combination is
 * an array. Or a key as a decision or an event reported it.
 * `{ address }` is the bucket that requests without their key fall back to.
 */
export type KnownKey = KnownPart | readonly KnownPart[]

export interface ResetOptions {
  /** One of `limits`. By default, each limit that can have this key. */
  limit?: string | undefined
  /** On a cluster with `shardBy`: the key of that limit, such as the user's tenant. */
  shard?: KnownKey | undefined
  /** `peek` needs each where a calendar limit's is a function of the request. `reset` finds the period without them. */
  anchor?: Anchor | null | undefined
  timeZone?: string | null | undefined
}

export interface PeekOptions extends ResetOptions {
  /** Needed where the limit's rate is a function of the request. */
  rate?: RateInput | undefined
  /** Needed where `concurrent` is a function of the request. */
  concurrent?: Amount | undefined
  /** Needed where the limit's capacity is a function of the request. */
  capacity?: Amount | undefined
}

const RESET_OPTIONS = ['limit', 'shard', 'anchor', 'timeZone']

/** Where the key may stand for several buckets, answers for the one that is most spent. */
export function peekKey<Subject>(
  engine: Engine<Subject>,
  key: KnownKey,
  options: PeekOptions,
  cost = 1,
): MaybePromise<Decision> {
  checkOptionNames(options, [...RESET_OPTIONS, 'rate', 'concurrent', 'capacity'], 'peek')
  const { limits } = engine
  if (limits.initialRulesLoad) return limits.initialRulesLoad.then(() => peekKey(engine, key, options, cost))
  const tokens = readCost(cost, 'cost')
  const selectedLimits = options.limit === undefined ? limits.all : [limits.getByName(options.limit)]
  const calls = listCalls(
    engine,
    selectedLimits,
    key,
    options,
    (usual, text, shard): LimitRequests<Subject> => {
      const ruled = limits.getRuledLimit(usual)
      const block = ruled?.getBlock(text)
      if (block !== undefined) return [block]
      const limit = ruled?.getLimitForKey(text) ?? usual
      const size = limit.rateResolver.from(getGivenOptions(options, limit)) as ResolvedRate | undefined
      if (size === undefined) return []
      const bucketRequest = limit.createRequest(
        text,
        limit.getCostSpec(size, typeof limit.cost === 'number' ? limit.cost : tokens, 0),
        shard,
      )
      return [ruled?.applyGrants(bucketRequest) ?? bucketRequest]
    },
  )
  const storeResults = runCalls(engine, calls, (bucketRequests) => engine.apply('peek', bucketRequests))
  return andThen(storeResults, (all) =>
    all.map((storeResult): Decision => engine.createDecision(storeResult)).reduce(selectMoreSpent),
  )
}

export function resetKey<Subject>(
  engine: Engine<Subject>,
  key: KnownKey,
  options: ResetOptions,
): MaybePromise<void> {
  checkOptionNames(options, RESET_OPTIONS, 'reset')
  const selectedLimits = engine.limits.listResetTargets(options.limit)
  const calls = listCalls(
    engine,
    selectedLimits,
    key,
    options,
    (limit, text, shard): ResetTarget<Subject>[] => {
      let isCycleAssumed = false
      const cycle = limit.identity.calendar?.from((option) => {
        isCycleAssumed ||= options[option] === undefined
        return options[option]
      }) as Cycle | undefined
      return [{ limit, key: text, shard, cycle, isCycleAssumed }]
    },
  )
  return andThen(
    runCalls(engine, calls, (targets) => resetTargets(engine, targets)),
    () => undefined,
  )
}

function getGivenOptions<Subject>(
  options: PeekOptions,
  { name }: Limit<Subject>,
): (option: SizeOption) => unknown {
  return (option) => {
    if (options[option] !== undefined) return options[option]
    throw invalidOption(
      option,
      undefined,
      `The ${option} of '${name}' depends on the request, so give it to peek.`,
    )
  }
}

function selectMoreSpent(first: Decision, second: Decision): Decision {
  if (first.allowed !== second.allowed) return first.allowed ? second : first
  const left = ({ limits }: Decision): number => limits.reduce((sum, { remaining }) => sum + remaining, 0)
  return left(second) < left(first) ? second : first
}

/** One call for each encoding of `key`, on those of the limits that can have it. */
function listCalls<Subject, Item>(
  engine: Engine<Subject>,
  limits: readonly Limit<Subject>[],
  key: KnownKey,
  options: ResetOptions,
  listItems: (limit: Limit<Subject>, key: string, shard: string | undefined) => readonly Item[],
): Item[][] {
  const candidates = limits.map((limit) => ({ limit, keys: limit.key.listEncodings(key) }))
  const fitting = candidates.filter(({ keys }) => keys.length > 0)
  if (fitting.length === 0) {
    const fix = 'Give the address, header value or key that the limit counts by; for a combination, an array.'
    throw new SpillwayError('SPILLWAY_INVALID_KEY', 'key', key, fix)
  }
  const { shardLimit } = engine.limits
  const givenShard = options.shard === undefined ? undefined : shardLimit?.key.listEncodings(options.shard)[0]
  const length = Math.max(...fitting.map(({ keys }) => keys.length))
  return Array.from({ length }, (_, index) => {
    const named = fitting.map(({ limit, keys }) => ({ limit, text: keys[index] ?? keys[0]! }))
    const shard = givenShard ?? named.find(({ limit }) => limit === shardLimit)?.text
    return named.flatMap(({ limit, text }) => listItems(limit, text, shard))
  })
}

/** Starts all of `calls` at once, so that a later call finds every bucket reset. */
function runCalls<Subject, Call, Reply>(
  { store }: Engine<Subject>,
  calls: readonly Call[],
  run: (call: Call) => MaybePromise<Reply>,
): MaybePromise<Reply[]> {
  const replies = calls.map((call) => run(call))
  return store.shared ? Promise.all(replies.map(async (reply) => reply)) : (replies as Reply[])
}
