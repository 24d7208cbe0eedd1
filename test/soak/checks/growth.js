// Tenfold input costs a linear parser tenfold time, and a quadratic one a hundredfold.

/** Between the two, with room for caches and the collector. */
export const MAX_GROWTH = 50
/** Below this, a call's time says little. */
const NOTICEABLE_MS = 1
const TRIES = 3

/** `timeOf(size)` gives milliseconds. Stops at the first step that is too steep each time that it is tried. */
export async function steepestStep(sizes, timeOf) {
  let steepest = { growth: 0 }
  let before = await timeOf(sizes[0])
  for (const size of sizes.slice(1)) {
    let ms = await timeOf(size)
    const growth = () => (ms < NOTICEABLE_MS ? 0 : ms / before)
    for (let tries = 1; tries < TRIES && growth() > MAX_GROWTH; tries++) ms = Math.min(ms, await timeOf(size))
    if (growth() > steepest.growth) steepest = { growth: growth(), size, ms }
    if (growth() > MAX_GROWTH) break
    before = ms
  }
  return steepest
}
