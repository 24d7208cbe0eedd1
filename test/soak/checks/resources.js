// A server's memory and handles are flat after the warm-up, and it ends quietly by itself.
import { STORES } from '../settings.js'

/** The rounds in which each store has one turn. A pool's connections come and go with its turns. */
const TURN = Object.keys(STORES).length
/** The fewest rounds from which a trend can be read: the warm-up has to use every store. */
export const MIN_ROUNDS = 3 * TURN
/** Bounded tables, such as that of parsed addresses, fill and empty within this much memory. */
const ALLOWED_GROWTH = { bytes: 1.5 * 2 ** 20, handles: 2, descriptors: 2 }

const median = (numbers) => numbers.toSorted((a, b) => a - b)[numbers.length >> 1]

/** Leaves out the first third of the samples, and compares the first and last thirds of the rest, in whole turns. */
export function trendOf(samples, figure) {
  const warm = samples.slice(Math.ceil(samples.length / 3)).map((sample) => sample[figure])
  const third = TURN * Math.max(1, Math.floor(warm.length / 3 / TURN))
  return { early: median(warm.slice(0, third)), late: median(warm.slice(-third)) }
}

export function* checkResources(framework, samples) {
  if (samples.length < MIN_ROUNDS) return
  for (const [figure, allowed] of Object.entries(ALLOWED_GROWTH)) {
    const { early, late } = trendOf(samples, figure)
    if (late - early > allowed) yield ['A server grew after the warm-up', { framework, figure, early, late }]
  }
}

export function* checkExit(framework, code, output) {
  if (code !== 0)
    yield ['A server did not exit cleanly by itself', { framework, code: code ?? 'still running' }]
  if (output !== '') yield ['A server printed a warning or an error', { framework, output }]
}
