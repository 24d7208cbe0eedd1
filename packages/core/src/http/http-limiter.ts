import { createEngine, type Controls, type ParentScope } from '../setup/create-engine.js'
import { type Decision, IssuedDecision } from '../limiter/decision.js'
import type { Engine } from '../limiter/engine.js'
import { isBanned, type LimitStoreResult } from '../limiter/limit.js'
import type { RequestOutcome } from '../limiter/observers.js'
import { Reporter } from '../limiter/reporter.js'
import { toError } from '../options/errors.js'
import { andThen, type MaybePromise } from '../options/maybe-async.js'
import { createMicrosecondClock } from '../platform/clock.js'
import { type Adapter, NO_RESPONSE, type AdapterAction, PASS } from './adapter.js'
import { type AddressReader, createAddressReader } from './client-address.js'
import type { StepResult, RequestContext, RequestFinisher, LimiterHost } from './request-context.js'
import { type HeaderWriter, readHeaderWriter } from './header-formats.js'
import { withPerRequestWarning } from './per-request-warning.js'
import { withMessage } from './message.js'
import { checkHttpOptions, checkReserves, type HttpLimiterOptions, readSkip } from './options.js'
import { addQuotas, formatSeconds, toSeconds } from './quota.js'
import { withRefund } from './refund-when.js'
import { createShutdownRefusal, createRefusal } from './refusal.js'
import { createRequestKeySource } from './request-keys.js'
import { readReleaseTimeout, withRelease } from './slots.js'
import { readSteps, REJECT, runSteps, type Step, withObservers } from './steps/step.js'
import { findDecision, LAST_DECISION, type DecisionCarrier } from './decision-record.js'

const ADMIT: StepResult = { kind: 'admit' }
/** For a request that was over its limit at first. */
const OUTCOMES: Partial<Record<StepResult['kind'], RequestOutcome>> = {
  admit: 'queued',
  replay: 'cached',
  degrade: 'degraded',
  respond: 'degraded',
}

/** A limiter in front of one framework's requests. A request goes from `check` down this file. */
export class HttpLimiter<Request extends object, Response> implements LimiterHost<Request> {
  readonly engine: Engine<Request>
  readonly controls: Controls<Request>
  readonly ipv6Subnet: number
  readonly addressOf: AddressReader<Request>
  readonly now: () => number
  /** Whether any key has the route in it. */
  readonly readsRoute: boolean
  readonly steps: readonly Step<Request>[]
  private finish: RequestFinisher<Request>

  constructor(
    readonly adapter: Adapter<Request, Response>,
    readonly options: HttpLimiterOptions<Request>,
    parentScope?: ParentScope<Request>,
  ) {
    checkHttpOptions(options, 'rateLimit')
    const reporter = parentScope?.parent.reporter ?? new Reporter()
    const addressOf = (this.addressOf = createAddressReader(options.trustProxy, adapter, reporter))
    const skip = readSkip(options.skip, addressOf)
    const assembly = createEngine(
      { ...options, skip },
      createRequestKeySource(adapter, addressOf),
      reporter,
      parentScope,
    )
    const { store, limits } = (this.engine = assembly.engine)
    checkReserves(limits.all, options)
    this.controls = assembly.controls
    this.ipv6Subnet = assembly.ipv6Subnet
    this.now = store.shared ? createMicrosecondClock(undefined) : () => store.now()
    this.readsRoute = this.readsKey('route')
    this.steps = readSteps(options.onLimit)

    let finish = createFinisher<Request>(readHeaderWriter(options.headers))
    finish = withRefund(finish, options.refundWhen)
    const releaseTimeoutMs = readReleaseTimeout(options.releaseTimeout)
    if (this.engine.slots !== undefined) finish = withRelease(finish, releaseTimeoutMs)
    finish = withObservers(finish, this.steps)
    finish = withMessage(finish, options.message)
    const sharesBuckets = options.store !== undefined && options.name !== undefined
    this.finish =
      parentScope !== undefined || sharesBuckets
        ? finish
        : withPerRequestWarning(finish, () => (this.finish = finish))
  }

  readsKey(kind: 'ip' | 'route'): boolean {
    return this.engine.limits.all.some(({ key }) => key.parts.some((part) => part.kind === kind))
  }

  /** This limiter's decision on a request, if it has seen it. */
  decision(request: Request): Decision | undefined {
    return findDecision(this, request)
  }

  /** Never throws or rejects. Returns a promise only if an option function or the store did. */
  check(request: Request, response: Response): MaybePromise<AdapterAction> {
    const { adapter } = this
    try {
      const earlier = findDecision(this, request)
      // Mounted twice, a limiter charges once.
      if (earlier !== undefined && earlier.limits.length > 0) {
        adapter.expose(request, earlier)
        return PASS
      }
      if (adapter.hasLostPeerAddress(request) && this.lacksAddress(request)) {
        adapter.disconnect(request)
        return NO_RESPONSE
      }
      const storeResult = this.engine.charge(request)
      const action =
        storeResult instanceof Promise
          ? storeResult.then((ready) => this.decide(request, response, ready))
          : this.decide(request, response, storeResult)
      return action instanceof Promise ? action.catch(createErrorAction) : action
    } catch (error) {
      return createErrorAction(error)
    }
  }

  /** A client could avoid its bucket and its ban by disconnecting before its address is read. */
  private lacksAddress(request: Request): boolean {
    return this.addressOf(request) === undefined && this.engine.limits.all.some(({ key }) => !key.isCommon)
  }

  private decide(
    request: Request,
    response: Response,
    storeResult: LimitStoreResult<Request>,
  ): MaybePromise<AdapterAction> {
    const requestContext = { host: this, request, response, storeResult }
    if (!storeResult.allowed) return this.trySteps(requestContext)
    return this.finish(requestContext, ADMIT, this.engine.reportDecision(request, storeResult))
  }

  /** No handler will run. Ending the response frees the slots that earlier limiters gave the request. */
  private abandon(request: Request, response: Response): AdapterAction {
    if (this.adapter.isClientDisconnected(request, response)) this.adapter.end(response)
    return NO_RESPONSE
  }

  private trySteps(requestContext: RequestContext<Request>): MaybePromise<AdapterAction> {
    const { engine } = this
    // A banned client gets no wait, replay or lesser service.
    return andThen(
      runSteps(isBanned(requestContext.storeResult) ? [] : this.steps, requestContext),
      (reached) => {
        const { request, storeResult } = requestContext
        if (reached.kind === 'leave') return this.abandon(request, requestContext.response as Response)
        if (reached.kind === 'close')
          return this.finish(requestContext, reached, engine.reportDecision(request, storeResult))
        // The ban may have begun while the request waited.
        const stepResult = isBanned(storeResult) ? REJECT : reached
        return andThen(
          engine.finalizeDecision(request, storeResult, OUTCOMES[stepResult.kind]),
          (decision) => {
            requestContext.storeResult = IssuedDecision.getStoreResult(decision)
            return this.finish(requestContext, stepResult, decision)
          },
        )
      },
    )
  }
}

function createFinisher<Request>(writeHeaders: HeaderWriter | undefined): RequestFinisher<Request> {
  return (requestContext, stepResult, decision) => {
    const { host, request, response, storeResult } = requestContext
    const { adapter } = host
    const previous = (request as DecisionCarrier)[LAST_DECISION]
    const quotas = writeHeaders === undefined ? previous?.quotas : addQuotas(previous?.quotas, storeResult)
    ;(request as DecisionCarrier)[LAST_DECISION] = { limiter: host, decision, quotas, previous }
    adapter.expose(request, decision)

    if (adapter.getResponseState(response) !== 'unsent')
      return finishStartedResponse(requestContext, stepResult)
    if (quotas !== undefined) writeHeaders?.(quotas, adapter, response)
    return stepResult.kind === 'admit' ? PASS : createOverLimitAction(requestContext, stepResult, decision)
  }
}

/** Other code has sent the headers. The route may continue that response, but no refusal can replace it. */
function finishStartedResponse<Request>(
  { host: { adapter }, response }: RequestContext<Request>,
  { kind }: StepResult,
): AdapterAction {
  if (adapter.getResponseState(response) === 'ended') return NO_RESPONSE
  if (kind === 'admit' || kind === 'degrade') return PASS
  adapter.end(response)
  return NO_RESPONSE
}

function createOverLimitAction<Request>(
  requestContext: RequestContext<Request>,
  stepResult: StepResult,
  decision: Decision,
): AdapterAction {
  const { host, request, response, storeResult } = requestContext
  const { adapter } = host
  const { counts } = host.engine.reporter
  if (stepResult.kind === 'replay') {
    counts.cached++
    return stepResult.replay()
  }
  if (stepResult.kind === 'degrade' || stepResult.kind === 'respond') counts.degraded++
  if (stepResult.kind === 'degrade') return PASS
  if (decision.retryAfterMs !== Infinity) {
    adapter.setHeader(response, 'retry-after', formatSeconds(toSeconds(decision.retryAfterMs)))
  }
  if (stepResult.kind === 'close') return createShutdownRefusal(decision, adapter.isHttp1(request))
  if (stepResult.kind !== 'respond') return createRefusal(storeResult, decision)
  adapter.setHeader(response, 'cache-control', 'no-store')
  return { kind: 'handler', handler: stepResult.handler, decision }
}

function createErrorAction(error: unknown): AdapterAction {
  return { kind: 'error', error: toError(error) }
}
