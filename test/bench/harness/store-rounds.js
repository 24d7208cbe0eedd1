import assert from 'node:assert/strict'
import { distinctKeys, scatteringPrime } from '../contenders/limiters.js'
import { keepInFlight, manyInFlight } from './redis-load.js'

const roundMs = 250
/** V8 optimises a function after some thousands of calls, which take seconds when they go one at a time. */
const warmUpRounds = 8

/** `take(key)` resolves with the tokens left. Returns a function that runs a round, checks its count, and gives decisions a second. */
export async function storeRounds(take, { name, keyCount, inFlight, storesKeys }) {
  const keys = distinctKeys(keyCount)
  let expectedLeft = await take(keys[0])
  let calls = 0
  const check = (left) => assert(left >= 0, 'A call was not allowed.')
  function call() {
    const index = (calls++ * scatteringPrime) % keyCount
    if (index === 0) expectedLeft--
    return take(keys[index]).then(check)
  }

  async function round() {
    const callsBefore = calls
    const start = performance.now()
    // Not a timer, which a store that answers without the event loop would never let run.
    let isRunning = true
    await keepInFlight(
      inFlight,
      () => (isRunning &&= calls % 16 !== 0 || performance.now() - start < roundMs),
      call,
    )
    const perSecond = ((calls - callsBefore) * 1000) / (performance.now() - start)
    assert.equal(await take(keys[0]), --expectedLeft, `${name} did not count exactly.`)
    return perSecond
  }

  if (storesKeys) await keepInFlight(manyInFlight, () => calls < keyCount, call)
  for (let count = 0; count < warmUpRounds; count++) await round()
  return round
}
