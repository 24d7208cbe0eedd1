// A subject becomes bucket requests. Each option that is a function wraps the step after it, and a constant costs nothing.
import { andThen, type MaybePromise } from '../options/maybe-async.js'
import { orDefault, readCost, readNumber } from '../options/option-checks.js'
import type { Cost, Limit, LimitCostSpec, LimitRequest, LimitRequests } from './limit.js'
import type { ResolvedRate } from './rate-resolver.js'

/** `cost` and `priority` replace the limiter's, but not a limit's own cost. */
export type RequestResolver<Subject> = (
  subject: Subject,
  cost?: number,
  priority?: number,
) => MaybePromise<LimitRequests<Subject>>

/** The options that all of a limiter's limits have in common. */
export interface CommonOptions<Subject> {
  readonly skip: ((subject: Subject) => unknown) | undefined
  readonly cost: Cost<Subject>
  readonly priority: number | ((subject: Subject) => unknown)
}

/** Known by its identity from a subject to which no limit applies. */
export const SKIPPED: readonly never[] = []

/** Quicker than `instanceof Promise`, which walks the prototypes. */
export function isResolved<Subject>(
  bucketRequests: MaybePromise<LimitRequests<Subject>>,
): bucketRequests is LimitRequests<Subject> {
  return Array.isArray(bucketRequests)
}

/** Gives one limit's step. `keyOf` replaces the reading of its key. */
export type Compile<Subject> = (
  limit: Limit<Subject>,
  readKey?: KeyReader<Subject>,
) => RequestResolver<Subject>
type KeyReader<Subject> = (subject: Subject) => MaybePromise<string>

export function compileResolver<Subject>(
  limits: readonly Limit<Subject>[],
  common: CommonOptions<Subject>,
  createStep = (limit: Limit<Subject>, compile: Compile<Subject>): RequestResolver<Subject> => compile(limit),
): RequestResolver<Subject> {
  const { skip, cost, priority } = common
  const constant = (option: unknown): number => (typeof option === 'number' ? option : NaN)
  const compile: Compile<Subject> = (limit, readKey = limit.key.read) =>
    createLimitResolver(limit, readKey, constant(cost), constant(priority))
  let resolve = limits.map((limit) => createStep(limit, compile)).reduce(concatResolvers)
  const shardLimit = limits.find(({ identity }) => identity.picksShard)
  if (shardLimit !== undefined && limits.length > 1) resolve = withShard(resolve, shardLimit)
  if (typeof priority === 'function') resolve = withPriority(resolve, priority)
  if (typeof cost === 'function') resolve = withCost(resolve, cost)
  return skip === undefined ? resolve : withSkip(resolve, skip)
}

/** The rate is read first: where it is unlimited, nothing else of the limit is. */
function createLimitResolver<Subject>(
  limit: Limit<Subject>,
  readKey: KeyReader<Subject>,
  usualCost: number,
  usualPriority: number,
): RequestResolver<Subject> {
  const { rateResolver, cost: ownCost } = limit
  const { fixed } = rateResolver
  if (fixed !== undefined && typeof ownCost !== 'function') {
    return (subject, cost = usualCost, priority = usualPriority) =>
      createRequests(limit, readKey, subject, limit.getCostSpec(fixed, ownCost ?? cost, priority))
  }
  const getCost = (subject: Subject, cost: number): MaybePromise<number> =>
    typeof ownCost === 'function'
      ? andThen(ownCost(subject), (value) => readCost(value, `${limit.identity.path}cost`))
      : (ownCost ?? cost)
  return (subject, cost = usualCost, priority = usualPriority) =>
    andThen(rateResolver.read(subject), (size: ResolvedRate | undefined) => {
      if (size === undefined) return []
      return andThen(getCost(subject, cost), (tokens) =>
        createRequests(limit, readKey, subject, limit.getCostSpec(size, tokens, priority)),
      )
    })
}

function createRequests<Subject>(
  limit: Limit<Subject>,
  readKey: KeyReader<Subject>,
  subject: Subject,
  costSpec: LimitCostSpec<Subject>,
): MaybePromise<LimitRequests<Subject>> {
  const key = readKey(subject)
  return typeof key === 'string'
    ? [limit.createRequest(key, costSpec)]
    : key.then((text) => [limit.createRequest(text, costSpec)])
}

function concatResolvers<Subject>(
  first: RequestResolver<Subject>,
  second: RequestResolver<Subject>,
): RequestResolver<Subject> {
  const append = (
    head: LimitRequests<Subject>,
    subject: Subject,
    cost?: number,
    priority?: number,
  ): MaybePromise<LimitRequests<Subject>> => {
    const tail = second(subject, cost, priority)
    return isResolved(tail) ? concatRequests(head, tail) : tail.then((ready) => concatRequests(head, ready))
  }
  return (subject, cost, priority) => {
    const head = first(subject, cost, priority)
    return isResolved(head)
      ? append(head, subject, cost, priority)
      : head.then((ready) => append(ready, subject, cost, priority))
  }
}

/** Two limits are usual, and a literal takes a fraction of the time of a spread. */
function concatRequests<Subject>(
  head: LimitRequests<Subject>,
  tail: LimitRequests<Subject>,
): LimitRequests<Subject> {
  return head.length === 1 && tail.length === 1 ? [head[0]!, tail[0]!] : [...head, ...tail]
}

/** The key that picks the shard is read even where its own limit is unlimited. */
function withShard<Subject>(next: RequestResolver<Subject>, limit: Limit<Subject>): RequestResolver<Subject> {
  return (subject, cost, priority) =>
    andThen(next(subject, cost, priority), (bucketRequests) =>
      andThen(
        bucketRequests.find(({ costSpec }) => costSpec.limit.base === limit)?.key ?? limit.key.read(subject),
        (shard) =>
          bucketRequests.map(({ key, costSpec }) => costSpec.limit.createRequest(key, costSpec, shard)),
      ),
    )
}

function withPriority<Subject>(
  next: RequestResolver<Subject>,
  getPriority: (subject: Subject) => unknown,
): RequestResolver<Subject> {
  return (subject, cost, priority) =>
    andThen(priority ?? getPriority(subject), (value) =>
      next(subject, cost, readPriority(orDefault(value, 0))),
    )
}

function withCost<Subject>(
  next: RequestResolver<Subject>,
  getCost: (subject: Subject) => unknown,
): RequestResolver<Subject> {
  return (subject, cost, priority) =>
    andThen(cost ?? getCost(subject), (value) => next(subject, readCost(value, 'cost'), priority))
}

function withSkip<Subject>(
  next: RequestResolver<Subject>,
  skip: (subject: Subject) => unknown,
): RequestResolver<Subject> {
  return (subject, cost, priority) =>
    andThen(skip(subject), (skips) => (skips ? SKIPPED : next(subject, cost, priority)))
}

export function readPriority(value: unknown): number {
  return readNumber(value, 'priority', Number.MIN_SAFE_INTEGER, Number.MAX_SAFE_INTEGER)
}

/** The bucket request as it would be resolved now, with no option read again but the scale. */
export function withCurrentCostSpec<Subject>({
  key,
  costSpec,
  shard,
}: LimitRequest<Subject>): LimitRequest<Subject> {
  const { limit, size, tokens, priority } = costSpec
  return limit.createRequest(key, limit.getCostSpec(size, tokens, priority), shard)
}
