import { withCostSpec } from '../algorithms/bucket-request.js'
import type { KeySource } from '../keys/key.js'
import { andThen, mapInOrder, type MaybePromise } from '../options/maybe-async.js'
import { checkOptionNames, readCost } from '../options/option-checks.js'
import type { LocalStore, SharedStore } from '../stores/store.js'
import { promisifyIfShared, createEngine, type Controls } from './create-engine.js'
import type { Decision } from '../limiter/decision.js'
import type { Engine } from '../limiter/engine.js'
import { peekKey, type PeekOptions, resetKey, type ResetOptions } from '../limiter/key-controls.js'
import { type LimitRequests, withoutSlots } from '../limiter/limit.js'
import { LIMITER_OPTIONS, type LimiterOptions, type Timing } from '../limiter/options.js'
import { Reporter } from '../limiter/reporter.js'
import { resetTargets } from '../limiter/reset.js'
import { type Usage, getUsage } from '../limiter/usage.js'
import { createWait, type WaitOptions } from '../features/queue/wait.js'

/** How a limiter answers: at once, always with a promise, or as its option functions do. */
type Mode = 'sync' | 'async' | 'either'

type ModeResult<M extends Mode, Value> = {
  sync: Value
  async: Promise<Value>
  either: MaybePromise<Value>
}[M]

export interface Limiter<Subject = string, M extends Mode = 'sync'> extends Controls<
  Subject,
  M extends 'sync' ? 'sync' : Timing
> {
  /** Charges the cost if every limit can pay it. A refusal is a value, not an exception. */
  take(subject: Subject, cost?: number): ModeResult<M, Decision>
  /** Waits in a queue for the tokens. Resolves refused if the wait would exceed the bounds, or on `close`. */
  wait(subject: Subject, options?: WaitOptions<Subject>): Promise<Decision>
  /** Says whether `take` would be allowed, and charges nothing. */
  peek(subject: Subject, cost?: number): ModeResult<M, Decision>
  /** Credits the cost, at today's scale and window. A bucket never overflows. `settle(0)` undoes one `take` exactly. */
  refund(subject: Subject, cost?: number): ModeResult<M, Decision>
  /** How much of each limit the subject has used. It charges nothing. */
  usage(subject: Subject): ModeResult<M, Usage[]>
  /** Starts the subject's buckets afresh. A global limit among others is reset only by name. */
  reset(subject: Subject, options?: { limit?: string }): ModeResult<M, void>
  /** `peek` for any key that a decision or an event reported, where there is no subject to read it from. */
  peekKey(key: string, options?: PeekOptions): ModeResult<M, Decision>
  /** `reset` for a key as a decision or an event reported it. */
  resetKey(key: string, options?: ResetOptions): ModeResult<M, void>
}

/** Without a request to look into, the subject is itself the address, route or secret. */
const SUBJECT_AS_KEY: KeySource<unknown> = {
  defaultKey: (subject) => subject,
  address: getSubjectPart,
  route: getSubjectPart,
  header: getSubjectPart,
}

function getSubjectPart(subject: unknown, position: number): unknown {
  return Array.isArray(subject) ? subject[position] : subject
}

export function createLimiter<Subject = string>(
  options?: LimiterOptions<Subject, 'sync'> & { store?: LocalStore | undefined },
): Limiter<Subject>
export function createLimiter<Subject = string>(
  options: LimiterOptions<Subject> & { store: SharedStore },
): Limiter<Subject, 'async'>
export function createLimiter<Subject = string>(options: LimiterOptions<Subject>): Limiter<Subject, 'either'>
export function createLimiter<Subject>(options: LimiterOptions<Subject> = {}): object {
  checkOptionNames(options, LIMITER_OPTIONS, 'createLimiter')
  const { engine, controls } = createEngine<Subject>(options, SUBJECT_AS_KEY, new Reporter())
  const { store } = engine
  return {
    take: promisifyIfShared(store, (subject, cost) => engine.take(subject, readGivenCost(cost))),
    wait: createWait(engine),
    peek: promisifyIfShared(store, (subject, cost) => peek(engine, subject, cost)),
    refund: promisifyIfShared(store, (subject, cost) => refund(engine, subject, cost)),
    usage: promisifyIfShared(store, (subject) => getUsage(engine, subject)),
    reset: promisifyIfShared(store, (subject, options = {}) => reset(engine, subject, options)),
    peekKey: promisifyIfShared(store, (key, options = {}) => peekKey(engine, key, options)),
    resetKey: promisifyIfShared(store, (key, options = {}) => resetKey(engine, key, options)),
    ...controls,
  } satisfies Limiter<Subject, 'either'>
}

function peek<Subject>(
  engine: Engine<Subject>,
  subject: Subject,
  cost: number | undefined,
): MaybePromise<Decision> {
  if (isReportedKey(engine, subject)) return peekKey(engine, subject, {}, cost)
  return andThen(engine.limits.resolve(subject, readGivenCost(cost)), (bucketRequests) =>
    applyWithoutReporting(engine, 'peek', bucketRequests),
  )
}

function refund<Subject>(engine: Engine<Subject>, subject: Subject, cost: unknown): MaybePromise<Decision> {
  return andThen(engine.limits.resolve(subject, readGivenCost(cost)), (bucketRequests) =>
    applyWithoutReporting(
      engine,
      'adjust',
      withoutSlots(bucketRequests).map((bucketRequest) =>
        withCostSpec(bucketRequest, { cost: -bucketRequest.costSpec.cost }),
      ),
    ),
  )
}

/** It reaches a limit that is unlimited for now, whose bucket or ban would come back with its rate. */
function reset<Subject>(
  engine: Engine<Subject>,
  subject: Subject,
  options: { limit?: string },
): MaybePromise<void> {
  checkOptionNames(options, ['limit'], 'reset')
  if (isReportedKey(engine, subject)) return resetKey(engine, subject, options)
  const { shardLimit } = engine.limits
  const limits = engine.limits.listResetTargets(options.limit)
  const targets = andThen(shardLimit?.key.read(subject), (shard) =>
    mapInOrder(limits, (limit) =>
      andThen(limit === shardLimit ? shard! : limit.key.read(subject), (key) =>
        andThen(limit.identity.calendar?.read(subject), (cycle) => ({
          limit,
          key,
          shard,
          cycle,
          isCycleAssumed: false,
        })),
      ),
    ),
  )
  return andThen(targets, (ready) => resetTargets(engine, ready))
}

function applyWithoutReporting<Subject>(
  engine: Engine<Subject>,
  kind: 'peek' | 'adjust',
  bucketRequests: LimitRequests<Subject>,
): MaybePromise<Decision> {
  return andThen(engine.apply(kind, bucketRequests), (storeResult) => engine.createDecision(storeResult))
}

function readGivenCost(cost: unknown): number | undefined {
  return cost === undefined ? undefined : readCost(cost, 'cost')
}

function isReportedKey<Subject>({ limits }: Engine<Subject>, subject: unknown): subject is string {
  return limits.all.some(({ key }) => key.isOwnEncoding(subject))
}
