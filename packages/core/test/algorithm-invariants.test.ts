import * as fc from 'fast-check'
import { assert, describe, it } from 'vitest'
import { manualLimiter } from './support/fixtures.js'
import { ModelBucket, TOKEN } from './support/model.js'
import { RANGES, scenarios, TEN_YEARS_MS, toTokens } from './support/scenarios.js'
import { ModelWindow } from './support/window-model.js'

const edgesIn = (span, per) => (span + per - 1n) / per

/** `withinCeiling` gets what was admitted in a span, less refunds, and the cost of the span's last request. */
const ALGORITHMS = {
  'leaky-bucket': {
    capacityOf: ({ tokens }) => (tokens > 0n ? TOKEN : 0n),
    withinCeiling: (net, span, { tokens, per }, lastCost) => (net - lastCost) * per <= tokens * span,
  },
  stepped: {
    capacityOf: ({ capacity }) => capacity,
    withinCeiling: (net, span, { tokens, per, capacity }) =>
      net <= capacity + (tokens < capacity ? tokens : capacity) * edgesIn(span, per),
  },
  'fixed-window': {
    capacityOf: ({ tokens }) => tokens,
    withinCeiling: (net, span, { tokens, per }) => net <= tokens * (1n + edgesIn(span, per)),
  },
  'sliding-window': {
    capacityOf: ({ tokens }) => tokens,
    withinCeiling: (net, span, { tokens, per }) => (net - tokens) * per <= tokens * span,
  },
}

/** Sizes that are all counted in millionths. */
const anyRange = fc.constantFrom(...Object.values(RANGES).filter(({ unit }) => unit === 1n))

function forAll(options, check) {
  const histories = anyRange.chain((range) => scenarios(range, options))
  return fc.assert(fc.property(histories, check), { seed: 31_337, numRuns: 200 })
}

function inOnePeriod({ sizes, steps, byFunction }) {
  const keepPeriod = (step) => ({
    ...step,
    size: { ...step.size, per: sizes[step.limit % sizes.length].per },
  })
  return { sizes, byFunction, steps: steps.map((step) => (step.size ? keepPeriod(step) : step)) }
}

describe.each(Object.entries(ALGORITHMS))('%s', (algorithm, { capacityOf, withinCeiling }) => {
  const isLeaky = algorithm === 'leaky-bucket'
  const sized = (size) => ({ ...size, capacity: capacityOf(size) })
  const planOf = ({ tokens, per, capacity }) => ({
    tokens: toTokens(tokens),
    per: Number(per) / 1000,
    ...(algorithm === 'stepped' && { capacity: toTokens(capacity) }),
  })

  function* play({ sizes: firstSizes, steps, byFunction }) {
    let [sizes, now] = [firstSizes.map(sized), 0n]
    const rateOf = (index) => (byFunction ? () => planOf(sizes[index]) : planOf(sizes[index]))
    const limits = sizes.map((_, index) => ({ name: String(index), rate: rateOf(index) }))
    const { limiter, store, advance } = manualLimiter({ algorithm, limits })
    for (const step of steps) {
      const { type, key, cost, duration, limit, size } = step
      if (key) yield { ...step, decision: limiter[type](key, toTokens(cost)), sizes, now, limiter, advance }
      if (type === 'sweep') store.sweep()
      if (type === 'pause') {
        now += duration
        advance(Number(duration) / 1000)
      }
      if (type !== 'resize') continue
      const index = limit % sizes.length
      sizes = sizes.with(index, sized(size))
      if (!byFunction) limiter.update({ rate: rateOf(index) }, String(index))
    }
    void limiter.close()
  }

  const decisionsOf = (scenario, steps) =>
    Array.from(play({ ...scenario, steps }), ({ decision }) => decision)

  /** A leaky bucket is a token bucket that asks for all it holds, and may lose a millionth at each change. */
  function compareWithModel(scenario) {
    const sizesMet = scenario.sizes.concat(scenario.steps.flatMap(({ size }) => size ?? []))
    const scale = sizesMet.reduce((product, { per }) => product * per, 1n)
    const lost = isLeaky ? BigInt(sizesMet.length - scenario.sizes.length) : 0n
    const models = () =>
      scenario.sizes.map(() => (isLeaky ? new ModelBucket(scale) : new ModelWindow(algorithm)))
    const modelsOf = { a: models(), b: models() }

    for (const { type, key, cost, decision, sizes, now } of play(scenario)) {
      modelsOf[key].forEach((model, index) => {
        const size = sizes[index]
        const check = (figure) => {
          const bounds = [...new Set([0n, lost])].map((loss) =>
            model.read(size, isLeaky ? TOKEN : cost, now, loss),
          )
          const [actual, ...ends] = [decision.limits[index], ...bounds].map((one) =>
            Math.min(Number(one[figure]), TEN_YEARS_MS),
          )
          assert.isAtLeast(actual, Math.min(...ends), figure)
          assert.isAtMost(actual, Math.max(...ends), figure)
        }
        if (type !== 'peek')
          model.moveTo(size, now, {
            type,
            cost: isLeaky ? TOKEN : cost,
            fits: decision.limits[index].allowed,
          })
        if (type === 'refund') model.add(-cost)
        else check('allowed')
        if (type === 'take' || (type === 'peek' && model.runsAt(size))) check('retryAfterMs')
        if (type === 'take' && decision.allowed) model.add(cost)
        check('remaining')
        if (type !== 'peek' || model.runsAt(size)) check('resetMs')
      })
    }
  }

  it('keeps to its ceiling in every span, plus what was refunded in it', () => {
    return forAll({}, (scenario) => {
      const calls = [...play(scenario)].filter(({ key }) => key === 'a')
      for (const [start, first] of calls.entries()) {
        let net = 0n
        for (const { type, cost, decision, sizes, now } of calls.slice(start)) {
          if (type === 'refund') net -= cost
          if (type !== 'take' || !decision.allowed) continue
          net += cost
          assert.isTrue(sizes.every((size) => withinCeiling(net, now - first.now, size, cost)))
        }
      }
    })
  })

  it('gives every figure of the exact model', () => forAll({}, compareWithModel))

  // What a window does when its period changes is in test/stores/arithmetic, on every store.
  it('forgives nothing when limits change', () => {
    return forAll({ changing: true }, (scenario) =>
      compareWithModel(isLeaky ? scenario : inOnePeriod(scenario)),
    )
  })

  it('charges all limits or none', () => {
    return forAll({ minLimits: 2 }, (scenario) => {
      const calls = [...play(scenario)]
      const refused = calls.map(({ type, decision }) => type === 'take' && !decision.allowed)
      for (const { type, decision } of calls) {
        if (type === 'take')
          assert.equal(
            decision.allowed,
            decision.limits.every(({ allowed }) => allowed),
          )
      }
      let call = 0
      const withoutRefusals = scenario.steps.filter(({ key }) => !key || !refused[call++])
      assert.deepEqual(
        decisionsOf(scenario, withoutRefusals),
        calls.flatMap(({ decision }, index) => (refused[index] ? [] : decision)),
      )
    })
  })

  it('admits a client after the wait it was told, and no sooner', () => {
    return forAll({ changing: true }, (scenario) => {
      for (const { type, key, cost, decision, limiter, advance } of play(scenario)) {
        const wait = type === 'take' ? decision.retryAfterMs : 0
        if (wait === 0 || wait > TEN_YEARS_MS / 10) continue
        const allowedAfter = (ms) => advance(ms) && limiter.peek(key, toTokens(cost)).allowed
        assert.isNotOk(allowedAfter(wait - 1))
        assert.isTrue(allowedAfter(1))
      }
    })
  })

  it('answers alike whether it is never swept or after every step', () => {
    return forAll({ changing: true }, (scenario) => {
      const unswept = scenario.steps.filter(({ type }) => type !== 'sweep')
      const swept = unswept.flatMap((step) => [step, { type: 'sweep' }])
      assert.deepEqual(decisionsOf(scenario, swept), decisionsOf(scenario, unswept))
    })
  })
})
