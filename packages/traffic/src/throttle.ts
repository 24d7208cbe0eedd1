import type { Decision, WaitOptions } from '@spillway/core'
import {
  checkFunction,
  checkOptionNames,
  checkWaitOptions,
  getEagerWait,
  holdsSlots,
} from '@spillway/core/internal'
import { checkLimiter, KEY_AND_WAIT_OPTIONS, requireAllowed, type Waitable } from './acquire.js'

type PerCall<Args extends unknown[], Value> = Value | ((...args: Args) => Value)

/** Each is a value, or a synchronous function of the call's arguments. All but `key` are those of `wait`. */
export type ThrottleOptions<Args extends unknown[], Subject = string> = {
  /** The limiter's subject. Default: `'default'`, so that all calls share a bucket. */
  key?: PerCall<Args, Subject> | undefined
} & { [Name in keyof WaitOptions]?: PerCall<Args, Exclude<WaitOptions[Name], (subject: never) => unknown>> }

/** Makes each call of `fn` wait for its tokens, and hold any slots until it settles. A refused or aborted call rejects, and `fn` does not run. */
export function throttle<This, Args extends unknown[], Result, Subject = string>(
  fn: (this: This, ...args: Args) => Result,
  limiter: Waitable<Subject>,
  options: NoInfer<ThrottleOptions<Args, Subject>> = {},
): (this: This, ...args: Args) => Promise<Awaited<Result>> {
  checkFunction(fn, 'fn')
  checkLimiter(limiter)
  checkOptionNames(options, KEY_AND_WAIT_OPTIONS, 'throttle')
  const { key = 'default', ...waitOptions } = options
  const getSubject = (typeof key === 'function' ? key : () => key) as (...args: Args) => Subject
  const getWaitOptions = planWaitOptions<Args>(waitOptions)
  const wait = getEagerWait(limiter)

  function run(decision: Decision, receiver: This, args: Args): Result {
    requireAllowed(decision)
    if (!holdsSlots(decision)) return fn.apply(receiver, args)
    return Promise.try(() => fn.apply(receiver, args)).finally(() => void decision.release()) as Result
  }

  // Not an async function: its promises would cost more than the decision.
  return function (...args) {
    try {
      const answer = wait(getSubject(...args), getWaitOptions(args))
      const result =
        'then' in answer ? answer.then((decision) => run(decision, this, args)) : run(answer, this, args)
      return Promise.resolve(result as Result)
    } catch (error) {
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- the caller's own reason
      return Promise.reject(error)
    }
  }
}

/** Without options no object is created, so `wait` skips its validation. */
function planWaitOptions<Args extends unknown[]>(
  options: object,
): (args: Args) => WaitOptions<unknown> | undefined {
  const fixed: Record<string, unknown> = {}
  const readers: [name: string, read: (...args: Args) => unknown][] = []
  for (const [name, value] of Object.entries(options)) {
    if (typeof value === 'function') readers.push([name, value as (...args: Args) => unknown])
    else if (value !== undefined) fixed[name] = value
  }
  checkWaitOptions(fixed)
  if (readers.length === 0) return Object.keys(fixed).length === 0 ? () => undefined : () => fixed
  return (args) => {
    const all = { ...fixed }
    for (const [name, read] of readers) all[name] = read(...args)
    return all
  }
}
