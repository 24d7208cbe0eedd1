import { checkFunction } from '../../options/option-checks.js'
import type { Decision } from '../../limiter/decision.js'
import type { StepResult } from '../request-context.js'
import { readStepOptions, type Step, type StepOptions } from './step.js'

/** Answers with `handler`, which gets the framework's own arguments and then the decision. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- each adapter fixes Args.
export function respond<Request, Args extends unknown[]>(
  handler: (...args: [...Args, decision: Decision]) => unknown,
  options: StepOptions<Request> = {},
): Step<Request> {
  checkFunction(handler, 'respond')
  const stepResult = { kind: 'respond', handler } as StepResult
  return {
    name: 'respond',
    when: readStepOptions(options, [], 'respond'),
    isFinal: true,
    attempt: () => stepResult,
  }
}

const DEGRADE: StepResult = { kind: 'degrade' }

/** Runs the route with `allowed: false` in its decision, so that it can do less by itself. */
export function pass<Request>(options: StepOptions<Request> = {}): Step<Request> {
  return { name: 'pass', when: readStepOptions(options, [], 'pass'), isFinal: true, attempt: () => DEGRADE }
}
