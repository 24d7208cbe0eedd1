import { invalidOption } from '../options/errors.js'
import { checkFunction } from '../options/option-checks.js'
import { getMonotonicMicros } from './monotonic-time.js'

/** Returns milliseconds from any fixed origin. Stepped limits take it for the Unix epoch. */
export type Clock = () => number

const MAX_MS = Number.MAX_SAFE_INTEGER / 1000

/** The wall clock is read in whole milliseconds, a moment after ours. */
const WALL_CLOCK_TOLERANCE = 50_000

/** Returns microseconds. `followsWall` is for a caller that has UTC boundaries to keep. */
export type MicrosecondClock = (followsWall?: boolean) => number

export function createMicrosecondClock(clock: Clock | undefined): MicrosecondClock {
  if (clock === undefined) return createSystemClock()
  checkFunction(clock, 'clock')
  return () => {
    const ms: unknown = clock()
    if (typeof ms === 'number' && Math.abs(ms) <= MAX_MS) return Math.round(ms * 1000)
    throw invalidOption('clock', ms, 'The clock must return a number of milliseconds.')
  }
}

/**
 * From the Unix epoch, but deaf to changes of the time. Monotonic time stands still while a machine is suspended, so
 * it can be asked to catch up with the wall clock. It never steps back.
 */
function createSystemClock(): MicrosecondClock {
  let origin = Date.now() * 1000 - getMonotonicMicros()
  return (followsWall) => {
    const elapsed = getMonotonicMicros()
    if (followsWall === true) {
      const wallOrigin = Date.now() * 1000 - elapsed
      if (wallOrigin > origin + WALL_CLOCK_TOLERANCE) origin = wallOrigin
    }
    return origin + elapsed
  }
}
