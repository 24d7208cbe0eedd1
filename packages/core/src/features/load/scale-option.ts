import { invalidOption, toError } from '../../options/errors.js'
import { checkFunction } from '../../options/option-checks.js'
import { isThenable } from '../../options/maybe-async.js'

/** Keeps a scaled cost within exact numbers. */
const MIN_SCALE = 1e-6
const MAX_SCALE = 1e6

/** Wraps a `scale` option so that it never throws: on failure it keeps the last good value, and says so once. */
export function readScale(scale: unknown, option: string, report: (error: Error) => void): () => number {
  checkFunction(scale, option)
  let lastGood = 1
  let isFailing = false
  return () => {
    try {
      lastGood = checkScale((scale as () => unknown)(), option)
      isFailing = false
    } catch (error) {
      const isFirstFailure = !isFailing
      isFailing = true
      if (isFirstFailure) report(toError(error))
    }
    return lastGood
  }
}

function checkScale(value: unknown, option: string): number {
  if (value === 0) return 0
  if (typeof value === 'number' && value > 0 && value < Infinity)
    return Math.min(Math.max(value, MIN_SCALE), MAX_SCALE)
  if (isThenable(value)) value.then(undefined, () => undefined)
  throw invalidOption(option, value, 'It must return a finite number, 0 or more, and not a promise.')
}
