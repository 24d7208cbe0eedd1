import { conflictingOption, invalidOption } from '../../options/errors.js'
import { checkFunction, checkOptionNames } from '../../options/option-checks.js'
import type { Decision } from '../../limiter/decision.js'
import { andThen, type MaybePromise } from '../../options/maybe-async.js'
import { PASS } from '../adapter.js'
import type { StepResult, RequestContext, RequestFinisher } from '../request-context.js'

export const REJECT: StepResult = { kind: 'reject' }

export interface StepOptions<Request> {
  /** The step is tried only where this returns true. */
  when?: ((request: Request, decision: Decision) => boolean | PromiseLike<boolean>) | undefined
}

/**
 * One way to deal with a request that is over its limit, as options see it. It names no class, so that its ESM and
 * CommonJS declarations are the same type.
 */
export interface OnLimitStep<Request> {
  readonly name: string
  readonly when: StepOptions<Request>['when']
  /** Whether the step handles every request that reaches it. */
  readonly isFinal: boolean
}

export interface Step<Request> extends OnLimitStep<Request> {
  /** Returns undefined to move on to the next step. */
  readonly attempt: (requestContext: RequestContext<Request>) => MaybePromise<StepResult | undefined>
  /** Called for each request that proceeds to the app's handler, before the handler runs. */
  readonly observe?: (requestContext: RequestContext<Request>) => void
}

/** Checks a step's options, and returns its `when`. */
export function readStepOptions<Request>(
  options: StepOptions<Request>,
  others: readonly string[],
  name: string,
): Step<Request>['when'] {
  checkOptionNames(options, [...others, 'when'], name)
  if (options.when !== undefined) checkFunction(options.when, 'when')
  return options.when
}

export function readSteps<Request>(onLimit: unknown): readonly Step<Request>[] {
  const steps: unknown[] = onLimit === undefined ? [] : [onLimit].flat()
  return steps.map((step, index) => {
    if (typeof (step as Partial<Step<Request>> | null)?.attempt !== 'function') {
      throw invalidOption(
        'onLimit',
        step,
        'Give queue(), cache(), respond(handler), pass(), or a list of these.',
      )
    }
    const { name, isFinal, when } = step as Step<Request>
    if (isFinal && when === undefined && index < steps.length - 1) {
      throw conflictingOption(
        'onLimit',
        name,
        'No step after this one can run. Put it last, or give it `when`.',
      )
    }
    return step as Step<Request>
  })
}

/** Tries the steps in order on a refused request. Rejection is always the last. */
export function runSteps<Request>(
  steps: readonly Step<Request>[],
  requestContext: RequestContext<Request>,
  index = 0,
): MaybePromise<StepResult> {
  const step = steps[index]
  if (step === undefined) return REJECT
  const applies =
    step.when === undefined ||
    step.when(requestContext.request, requestContext.host.engine.createDecision(requestContext.storeResult))
  const stepResult = andThen(applies, (yes) => (yes ? step.attempt(requestContext) : undefined))
  return andThen(stepResult, (ended) => ended ?? runSteps(steps, requestContext, index + 1))
}

export function withObservers<Request>(
  finish: RequestFinisher<Request>,
  steps: readonly Step<Request>[],
): RequestFinisher<Request> {
  const observers = steps.flatMap(({ observe }) => observe ?? [])
  if (observers.length === 0) return finish
  return (requestContext, stepResult, decision) => {
    const isUnsent = requestContext.host.adapter.getResponseState(requestContext.response) === 'unsent'
    const action = finish(requestContext, stepResult, decision)
    if (isUnsent && (action === PASS || stepResult.kind === 'respond'))
      for (const observe of observers) observe(requestContext)
    return action
  }
}
