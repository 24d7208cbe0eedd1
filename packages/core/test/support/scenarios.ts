// Random histories of a limiter. Amounts are millionths of a token and times are microseconds, all BigInt.
import * as fc from 'fast-check'
import { DAY, manualLimiter } from './fixtures.js'
import { TOKEN } from './model.js'

const MS = 1000n
const SECOND = 1000n * MS
const MONTH = 30n * BigInt(DAY) * MS
export const TEN_YEARS_MS = 3650 * DAY

const multiples = (unit, min, max) => fc.bigInt({ min, max }).map((count) => count * unit)
const rarely = (rare, usual) => fc.oneof({ arbitrary: rare, weight: 1 }, { arbitrary: usual, weight: 9 })

const everydayPeriod = fc.constantFrom(1n, 7n, 300n, 1000n, 3000n, 60_000n).map((ms) => ms * MS)
const anyPeriod = fc.oneof(everydayPeriod, multiples(MS, 1n, BigInt(TEN_YEARS_MS)))
const everydayPause = fc.oneof(multiples(100n * MS, 0n, 20n), multiples(125n, 0n, 8000n))
const anyPause = fc.oneof(everydayPause, multiples(SECOND, 0n, MONTH / SECOND))

/** Ranges of sizes. `unit` is the documented precision of the amounts in each. */
export const RANGES = {
  'whole tokens': {
    unit: 1n,
    amount: multiples(TOKEN, 1n, 8n),
    period: everydayPeriod,
    pause: everydayPause,
  },
  fractions: {
    unit: 1n,
    amount: fc.oneof(multiples(TOKEN / 10n, 1n, 40n), multiples(1n, 1n, 4n * TOKEN)),
    period: everydayPeriod,
    pause: everydayPause,
  },
  'a millionth to 1e9 tokens': {
    unit: 1n,
    amount: fc.oneof(multiples(1n, 1n, 1000n), multiples(TOKEN, 1n, 1000n), multiples(1n, 1n, 10n ** 15n)),
    period: anyPeriod,
    pause: anyPause,
  },
  'a thousandth to 1e12 tokens': {
    unit: 1000n,
    amount: fc.oneof(multiples(1000n, 1n, 10n ** 6n), multiples(1000n, 1n, 10n ** 15n)),
    period: anyPeriod,
    pause: anyPause,
  },
}

/** Histories in which `changing` limits get new sizes on the way, by `update` or as functions. */
export function scenarios({ amount, period, pause }, { changing = false, minLimits = 1 } = {}) {
  const amountOrZero = rarely(fc.constant(0n), amount)
  const size = fc.record({ tokens: amountOrZero, per: period, capacity: amountOrZero })
  const key = fc.constantFrom('a', 'b')
  const step = (weight, type, fields = {}) => ({
    weight,
    arbitrary: fc.record({ type: fc.constant(type), ...fields }),
  })
  const steps = fc.oneof(
    step(10, 'take', { key, cost: amountOrZero }),
    step(2, 'peek', { key, cost: amountOrZero }),
    step(1, 'refund', { key, cost: amount }),
    step(5, 'pause', { duration: pause }),
    step(2, 'sweep'),
    step(changing ? 3 : 0, 'resize', { limit: fc.nat(), size }),
  )
  return fc.record({
    sizes: fc.array(size, { minLength: minLimits, maxLength: 3 }),
    byFunction: fc.boolean(),
    steps: fc.array(steps, { minLength: 10, maxLength: 60, size: 'max' }),
  })
}

/** The number that a person would write for an amount. */
export const toTokens = (amount) => Number(`${amount}e-6`)

const toOptions = ({ tokens, per, capacity }) => ({
  rate: { tokens: toTokens(tokens), per: Number(per / MS) },
  capacity: toTokens(capacity),
})

/** Plays a scenario on a real limiter, and yields each call with its decision and circumstances. */
export function* play(scenario) {
  let sizes = scenario.sizes
  let now = 0n
  const asFunctions = (index) => ({
    rate: () => toOptions(sizes[index]).rate,
    capacity: () => toOptions(sizes[index]).capacity,
  })
  const limits = sizes.map((size, index) => ({
    name: `limit-${index}`,
    ...(scenario.byFunction ? asFunctions(index) : toOptions(size)),
  }))
  const { limiter, store, advance } = manualLimiter({ limits })

  for (const step of scenario.steps) {
    if (step.type === 'sweep') store.sweep()
    else if (step.type === 'pause') {
      now += step.duration
      advance(Number(step.duration) / 1000)
    } else if (step.type === 'resize') {
      const index = step.limit % sizes.length
      sizes = sizes.with(index, step.size)
      if (!scenario.byFunction) limiter.update(toOptions(step.size), limits[index].name)
    } else {
      const decision = limiter[step.type](step.key, toTokens(step.cost))
      yield { ...step, decision, sizes, now, limiter, advance }
    }
  }
  void limiter.close()
}
