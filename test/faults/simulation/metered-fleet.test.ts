// A quota's usage and the slots, held against a simulated fleet. A failure repeats, as its seed is in the test's name.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { ESTIMATED_COST, KEYS, simulateMeteredFleet } from './metered-fleet.js'

const NETWORK_FAULTS = ['stall', 'refusal', 'lost replies', 'resends']
const STORE_OPTIONS = [{}, { localShare: 0.3 }, { onError: 'allow' }, { onError: 'deny' }]

/** SIMULATION_SEEDS asks for a longer search. */
const cases = Array.from({ length: Number(process.env.SIMULATION_SEEDS ?? 1) }).flatMap((_, round) =>
  STORE_OPTIONS.map((storeOptions, index) => ({ storeOptions, seed: (round + 1) * 100 + index })),
)

beforeEach(() => void vi.useFakeTimers({ now: new Date('2027-01-04T12:00:00Z') }))
afterEach(() => void vi.useRealTimers())

const sumCosts = (requests, getCost) => requests.reduce((sum, request) => sum + getCost(request), 0)
const getSettledCost = ({ isAdmitted, cost }) => (isAdmitted ? cost : 0)

/** The tokens, or slots, of one key in the batches that had run and were unanswered when the server rolled back. */
function sumUncertainTokens(uncertainTerms, key, isSlot) {
  const bucketRequests = uncertainTerms.filter(
    (bucketRequest) => bucketRequest.key === key && bucketRequest.keyspace.includes('slots') === isSlot,
  )
  return sumCosts(bucketRequests, ({ costSpec }) =>
    costSpec.durable ? Math.abs(costSpec.cost) / costSpec.rule.unit : 0,
  )
}

/** Each key's usage is the sum of its settled costs, give or take those tokens and the requests that are `isUncertain`. */
function expectExactUsage(run, isUncertain = () => false) {
  const { requests, usage, pendingWrites, slotSamples, uncertainTerms } = run
  expect(pendingWrites).toEqual([0, 0, 0, 0])
  for (const key of KEYS) {
    const [tolerance, slotTolerance] = [false, true].map((isSlot) =>
      sumUncertainTokens(uncertainTerms, key, isSlot),
    )
    const { true: uncertain = [], false: certain = [] } = Object.groupBy(
      requests.filter((request) => request.key === key),
      isUncertain,
    )
    const [quota, slots] = usage.get(key)
    const settled = sumCosts(certain, getSettledCost)
    expect(quota.used, key).toBeGreaterThanOrEqual(settled - tolerance)
    expect(quota.used, key).toBeLessThanOrEqual(
      settled + tolerance + sumCosts(uncertain, ({ cost }) => Math.max(cost, ESTIMATED_COST)),
    )
    expect(slots.used, key).toBeLessThanOrEqual(uncertain.length + slotTolerance)
    const isOverdue = (sample) => sample.key === key && sample.used > sample.holderCount + slotTolerance
    expect(slotSamples.filter(isOverdue)).toEqual([])
  }
  expect(slotSamples.some(({ used }) => used > 0)).toBe(true)
}

const isUnwritten = ({ process, endedAt }) => process.isKilled && endedAt > process.lastCaughtUpAt

describe.each(cases)('a metered fleet with $storeOptions, seed $seed,', (options) => {
  it('records exactly what it settled through stalls, lost replies and resends', async () => {
    const run = await simulateMeteredFleet({ ...options, faults: NETWORK_FAULTS })
    expect(run.processes.some(({ errors }) => errors.length > 0)).toBe(true)
    expectExactUsage(run)
  })

  it('misses only what a killed process had not written', async () => {
    const run = await simulateMeteredFleet({ ...options, faults: ['kill', ...NETWORK_FAULTS] })
    expectExactUsage(run, isUnwritten)
  })

  it('restores what a rollback lost, once, and reports it', async () => {
    const run = await simulateMeteredFleet({ ...options, faults: ['rollback', 'resends'] })
    expect(run.processes.some(({ errors }) => errors.some(({ restoredKeys }) => restoredKeys > 0))).toBe(true)
    expectExactUsage(run)
  })

  it('restores rollbacks among the other faults', async () => {
    const run = await simulateMeteredFleet({ ...options, faults: ['rollback', ...NETWORK_FAULTS] })
    expectExactUsage(run)
  })
})
