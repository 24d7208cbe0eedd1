// The histories that both implementations are fed.
import * as fc from 'fast-check'
import {
  createBucketConfig,
  SLIDING,
  FIXED_WINDOW,
  UTC_ALIGNED_INTERVAL,
  toUnits,
} from '../../../packages/core/src/algorithms/bucket-config.js'

export const KEYS = ['a', 'b', 'c']

const START = 1.8e15
const DAY_MS = 86_400_000
const often = (arbitrary, weight) => ({ arbitrary, weight })
const rarely = fc.nat(5).map((n) => n === 5)
const upTo = (max) => fc.integer({ min: 1, max })

const tokens = fc.oneof(
  often(upTo(12), 6),
  fc.constantFrom(0, 0.001, 0.1, 2.5, 999_999_937, 1e9, 1e9 + 1, 1e12),
  upTo(1e12),
)
const periodMs = fc.oneof(fc.constantFrom(1, 7, 1000, 60_000, DAY_MS, 3653 * DAY_MS), upTo(400 * DAY_MS))

const tokenBucket = fc
  .tuple(tokens, periodMs, tokens, fc.constantFrom(1, 1, 1, 0.5, 0))
  .map(([gain, per, capacity, filled]) =>
    createBucketConfig({ tokens: gain, per }, capacity, capacity * filled),
  )

/** Few periods, so that one rule often follows another with the same. */
const windowMs = fc.constantFrom(7, 1000, 1000, DAY_MS)

const stepped = fc
  .tuple(tokens, windowMs, tokens, fc.constantFrom(1, 1, 0))
  .map(([gain, per, capacity, filled]) =>
    createBucketConfig({ tokens: gain, per }, capacity, capacity * filled, UTC_ALIGNED_INTERVAL),
  )

const windowed = (refill) =>
  fc
    .tuple(tokens, windowMs)
    .map(([gain, per]) => createBucketConfig({ tokens: gain, per }, gain, gain, refill))

const kinds = [tokenBucket, stepped, windowed(FIXED_WINDOW), windowed(SLIDING)]
const rules = fc.oneof(...[...kinds, fc.oneof(...kinds)].map((rule) => fc.tuple(rule, rule, rule)))

/** Tokens, or a share of the capacity, so that buckets of any size run dry. */
const cost = fc.oneof(
  often(fc.record({ tokens: fc.constantFrom(1, 1, 2, 0, 0.1, 1 / 3) }), 3),
  often(fc.record({ share: fc.constantFrom(0.1, 0.25, 0.5, 1, 1.5) }), 3),
  fc.record({ tokens: fc.constantFrom(1e12, 1e300) }),
)

/** A charge mostly keeps its key's own rule, and otherwise changes it. */
const charge = fc.record({
  key: fc.constantFrom(...KEYS),
  ruleShift: fc.constantFrom(0, 0, 0, 1, 2),
  cost,
  reserved: rarely,
  /** A refund names no period, the one that began with this batch, or the first. */
  period: fc.constantFrom(undefined, undefined, 'now', 'first'),
  held: rarely,
  shadow: rarely,
})

const call = fc.record({
  kind: fc.oneof(
    often(fc.constant('take'), 2),
    fc.constantFrom('peek', 'refund', 'refund', 'debit', 'reset'),
  ),
  charges: fc.uniqueArray(charge, { minLength: 1, maxLength: KEYS.length, selector: ({ key }) => key }),
  repeats: fc.oneof(fc.constant(1), upTo(12)),
})

/** Microseconds, or the time that a share of one rule's capacity takes to refill, give or take a microsecond. */
const pause = fc.oneof(
  fc.record({ micros: fc.constantFrom(0, 1, 1000, 1e6, DAY_MS * 1000, 3700 * DAY_MS * 1000) }),
  fc.record({ micros: fc.integer({ min: -5e6, max: 60e6 }) }),
  fc.record({ micros: fc.constantFrom(-1, -1000, -3600e6) }),
  often(
    fc.record({
      rule: fc.nat(2),
      share: fc.constantFrom(0.01, 0.1, 0.5, 1),
      micros: fc.integer({ min: -1, max: 1 }),
    }),
    3,
  ),
)

function operationsOf({ kind, charges, repeats }, rules, now) {
  const priced = charges.map(({ key, ruleShift, cost, reserved, period, held, shadow }) => {
    const rule = rules[(KEYS.indexOf(key) + ruleShift) % rules.length]
    const units = toUnits(cost.tokens ?? rule.tokens * cost.share, rule.unit)
    const amount = { refund: -units, debit: Math.min(units, 1e15) }[kind] ?? units
    const requiredUnits = reserved ? amount + Math.floor(rule.capacity / 4) : amount
    const chargedIn = { now, first: START }[period]
    return { keyspace: 'limit', key, rule, cost: amount, requiredUnits, chargedIn, held, shadow }
  })
  const operation = { kind: kind === 'refund' || kind === 'debit' ? 'adjust' : kind, requests: priced }
  if (operation.kind === 'adjust' && repeats > 1) operation.stopsAtEmpty = true
  return Array(kind === 'take' ? repeats : 1).fill(operation)
}

function microsOf({ micros, rule, share }, rules) {
  if (rule === undefined) return micros
  const { capacity, period, gain } = rules[rule]
  return micros + Math.min(Math.ceil((capacity * share * period) / (gain || 1)), 400 * DAY_MS * 1000)
}

const calls = fc.array(call, { minLength: 1, maxLength: 4 })

/** Takes that differ only in their key, all under the first rule. */
const uniformCalls = fc
  .tuple(
    charge,
    fc.array(fc.tuple(fc.nat(KEYS.length - 1), fc.oneof(fc.constant(1), upTo(12))), {
      minLength: 1,
      maxLength: 5,
    }),
  )
  .map(([charge, takes]) =>
    takes.map(([index, repeats]) => ({
      kind: 'take',
      charges: [{ ...charge, key: KEYS[index], ruleShift: KEYS.length - index, shadow: false }],
      repeats,
    })),
  )

const createHistory = (rules, calls) =>
  fc
    .tuple(rules, fc.array(fc.tuple(pause, calls), { minLength: 1, maxLength: 16, size: 'max' }))
    .map(([rules, batches]) => {
      let now = START
      return batches.map(([pause, calls]) => ({
        now: (now += microsOf(pause, rules)),
        operations: calls.flatMap((call) => operationsOf(call, rules, now)),
      }))
    })

/** Batches of operations, each with the server's time in microseconds. */
export const history = createHistory(rules, calls)

/** Mostly batches for the Redis script's fast path. The others store the values that make it fall back. */
export const uniformHistory = createHistory(
  fc.tuple(tokenBucket, fc.oneof(...kinds), tokenBucket),
  fc.oneof(often(uniformCalls, 5), calls),
)
