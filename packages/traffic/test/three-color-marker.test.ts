import { threeColorMarker } from '@spillway/traffic'
import * as fc from 'fast-check'
import { expect, test } from 'vitest'
import { manualClock } from '../../../test/support/clock.js'

// The models follow the RFCs' rules in whole numbers: a token is `per` parts, and `tokens` parts come each millisecond.
function singleRateModel({ tokens, per, size, otherSize }) {
  let [committed, excess] = [size * per, otherSize * per]
  return (ms, cost, color) => {
    const spilled = Math.max(0, committed + ms * tokens - size * per)
    committed += ms * tokens - spilled
    excess = Math.min(otherSize * per, excess + spilled)
    if (color === 'green' && committed >= cost * per) {
      committed -= cost * per
      return 'green'
    }
    if (color === 'red' || excess < cost * per) return 'red'
    excess -= cost * per
    return 'yellow'
  }
}

function twoRateModel({ tokens, extraTokens, per, size, otherSize }) {
  let [committed, peak] = [size * per, otherSize * per]
  return (ms, cost, color) => {
    committed = Math.min(size * per, committed + ms * tokens)
    peak = Math.min(otherSize * per, peak + ms * (tokens + extraTokens))
    if (color === 'red' || peak < cost * per) return 'red'
    peak -= cost * per
    if (color === 'yellow' || committed < cost * per) return 'yellow'
    committed -= cost * per
    return 'green'
  }
}

const oneRate = ({ otherSize }) => ({ excessCapacity: otherSize })
const twoRates = ({ tokens, extraTokens, per, otherSize }) => ({
  peakRate: { tokens: tokens + extraTokens, per },
  peakCapacity: otherSize,
})

test.each([
  ['RFC 2697', singleRateModel, oneRate, 0],
  ['RFC 2698', twoRateModel, twoRates, 1],
])('marks as %s says', (_, modelOf, optionsOf, min) => {
  const size = fc.integer({ min, max: 12 })
  const settings = fc
    .record({
      tokens: fc.nat(7),
      extraTokens: fc.nat(7),
      per: fc.integer({ min: 1, max: 40 }),
      size,
      otherSize: size,
    })
    .filter((each) => each.size + each.otherSize > 0)
  const colors = fc.constantFrom(undefined, undefined, 'green', 'yellow', 'red')
  const packets = fc.array(fc.tuple(fc.nat(15), fc.nat(6), colors), { minLength: 60, maxLength: 120 })
  const agrees = (setting, history) => {
    const { tokens, per, size: capacity } = setting
    const clock = manualClock()
    const marker = threeColorMarker({ rate: { tokens, per }, capacity, clock, ...optionsOf(setting) })
    const model = modelOf(setting)
    const marks = history.map(([ms, cost, color]) => {
      clock.advance(ms)
      return marker.mark(cost, color)
    })
    expect(marks).toEqual(history.map(([ms, cost, color = 'green']) => model(ms, cost, color)))
  }
  return fc.assert(fc.property(settings, packets, agrees), { seed: 2697, numRuns: 500 })
})

test('counts single bytes in gigabytes, and never splits a cost across buckets', () => {
  const marker = threeColorMarker({ rate: '1MB/s', excessCapacity: '5GB', clock: manualClock() })
  const marks = [5e9 + 1, 1e6, 5e9 - 1, 1, 1].map((cost) => marker.mark(cost))
  expect(marks).toEqual(['red', 'green', 'yellow', 'yellow', 'red'])
})

test('gains nothing from a clock that steps back', () => {
  const clock = manualClock()
  const marker = threeColorMarker({ rate: '1/s', excessCapacity: 1, clock })
  const marks = [0, 0, 1000, -1000, 1000, 1000].map((ms) => {
    clock.advance(ms)
    return marker.mark()
  })
  expect(marks).toEqual(['green', 'yellow', 'green', 'red', 'red', 'green'])
})

test.each([
  [{}, 'excessCapacity'],
  [{ rate: 'unlimited', excessCapacity: 1 }, 'rate'],
  [{ capacity: 0, excessCapacity: 0 }, 'capacity'],
  [{ rate: { tokens: 1, per: '1s', capacity: 2 }, capacity: 3, excessCapacity: 1 }, 'capacity'],
  [{ peakCapacity: 1 }, 'peakCapacity'],
  [{ peakRate: '9/s' }, 'peakRate'],
  [{ peakRate: '20/s', peakCapacity: 0 }, 'peakCapacity'],
  [{ peakRate: '20/s', excessCapacity: 1 }, 'excessCapacity'],
  [{ excessCapacity: 1, clock: 0 }, 'clock'],
  [{ ebs: 1 }, 'ebs'],
])('refuses the options %j', (options, option) => {
  expect(() => threeColorMarker({ rate: '10/s', ...options })).toThrow(expect.objectContaining({ option }))
})

test('refuses a bad cost or colour', () => {
  const marker = threeColorMarker({ rate: '1/s', peakRate: '1/s' })
  expect(() => marker.mark(-1)).toThrow(/cost/)
  expect(() => marker.mark(1, 'blue')).toThrow(/color/)
})
