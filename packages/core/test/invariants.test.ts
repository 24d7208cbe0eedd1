import * as fc from 'fast-check'
import { assert, describe, it } from 'vitest'
import { ModelBucket } from './support/model.js'
import { play, RANGES, scenarios, TEN_YEARS_MS, toTokens } from './support/scenarios.js'

const forAll = (arbitrary, check) => fc.assert(fc.property(arbitrary, check), { seed: 20_697, numRuns: 200 })

const decisionsOf = (scenario) => Array.from(play(scenario), ({ decision }) => decision)

/** Waits beyond the life of a bucket need not be exact, only that long. */
const withinLifetime = (figure, value) => (figure.endsWith('Ms') ? Math.min(value, TEN_YEARS_MS) : value)

function assertBetween(figure, actual, ...bounds) {
  const [value, ...limits] = [actual, ...bounds].map((one) => withinLifetime(figure, Number(one[figure])))
  assert.isAtLeast(value, Math.min(...limits), figure)
  assert.isAtMost(value, Math.max(...limits), figure)
}

/** Every figure must equal the model's, but for `lossPerChange` each time a bucket meets a new size. */
function compareWithModel(scenario, lossPerChange) {
  const allSizes = [...scenario.sizes, ...scenario.steps.flatMap(({ size }) => size ?? [])]
  const scale = allSizes.reduce((product, { per }) => product * per, 1n)
  const track = () => scenario.sizes.map((size) => ({ bucket: new ModelBucket(scale), size, lost: 0n }))
  const tracked = { a: track(), b: track() }

  for (const { type, key, cost, decision, sizes, now } of play(scenario)) {
    tracked[key].forEach((entry, index) => {
      const { bucket } = entry
      const size = sizes[index]
      const actual = decision.limits[index]
      const lost = entry.lost + (entry.size === size ? 0n : lossPerChange)
      const check = (...figures) => {
        const bounds = [bucket.read(size, cost, now), bucket.read(size, cost, now, lost)]
        for (const figure of figures) assertBetween(figure, actual, ...bounds)
      }

      if (type !== 'peek') {
        bucket.moveTo(size, now, { type, cost, fits: actual.allowed })
        Object.assign(entry, { size, lost })
      }
      if (type !== 'refund') check('allowed')
      if (type === 'take' || (type === 'peek' && bucket.runsAt(size))) check('retryAfterMs')
      if (type === 'refund') bucket.add(-cost)
      if (type === 'take' && decision.allowed) bucket.add(cost)
      check('remaining')
      if (type !== 'peek' || bucket.runsAt(size)) check('resetMs')
    })
  }
}

describe.each(Object.entries(RANGES))('with %s', (_, range) => {
  it('admits at most capacity + rate × T in any span T, plus what was refunded in it', () => {
    return forAll(scenarios(range), (scenario) => {
      const calls = [...play(scenario)].filter(({ key }) => key === 'a')
      calls.forEach((first, start) => {
        let net = 0n
        for (const { type, cost, decision, now } of calls.slice(start)) {
          if (type === 'take' && decision.allowed) net += cost
          if (type === 'refund') net -= cost
          for (const { tokens, per, capacity } of scenario.sizes) {
            assert.isTrue((net - capacity) * per <= tokens * (now - first.now))
          }
        }
      })
    })
  })

  it('never refuses falsely: at fixed sizes every figure is that of the exact model', () => {
    return forAll(scenarios(range), (scenario) => compareWithModel(scenario, 0n))
  })

  it('charges all limits or none, and reports the tightest', () => {
    return forAll(scenarios(range, { minLimits: 2 }), (scenario) => {
      const calls = [...play(scenario)]
      for (const { decision } of calls.filter(({ type }) => type === 'take')) {
        const each = (figure) => decision.limits.map((limit) => limit[figure])
        assert.equal(decision.allowed, each('allowed').every(Boolean))
        assert.equal(decision.remaining, Math.min(...each('remaining')))
        assert.equal(decision.retryAfterMs, Math.max(...each('retryAfterMs')))
      }

      const isRefusal = ({ type, decision }) => type === 'take' && !decision.allowed
      let next = 0
      const steps = scenario.steps.filter((step) => !step.key || !isRefusal(calls[next++]))
      const others = calls.filter((call) => !isRefusal(call)).map(({ decision }) => decision)
      assert.deepEqual(decisionsOf({ ...scenario, steps }), others)
    })
  })

  it('admits a client that waits as long as it was told, and not a millisecond sooner', () => {
    return forAll(scenarios(range, { changing: true }), (scenario) => {
      for (const { type, key, cost, decision, limiter, advance } of play(scenario)) {
        if (type !== 'take' || decision.allowed || decision.retryAfterMs > TEN_YEARS_MS / 10) continue
        advance(decision.retryAfterMs - 1)
        assert.isFalse(limiter.peek(key, toTokens(cost)).allowed)
        advance(1)
        assert.isTrue(limiter.take(key, toTokens(cost)).allowed)
      }
    })
  })

  it('forgives nothing when limits change, and refills past time at the rate then in force', () => {
    return forAll(scenarios(range, { changing: true }), (scenario) => compareWithModel(scenario, range.unit))
  })

  it('gives the same answers whenever the store is swept', () => {
    return forAll(scenarios(range, { changing: true }), (scenario) => {
      const never = scenario.steps.filter(({ type }) => type !== 'sweep')
      const always = never.flatMap((step) => [step, { type: 'sweep' }])
      const unswept = decisionsOf({ ...scenario, steps: never })
      assert.deepEqual(decisionsOf(scenario), unswept)
      assert.deepEqual(decisionsOf({ ...scenario, steps: always }), unswept)
    })
  })
})
