// The manual's bounds, held against a simulated fleet. A failure repeats, as its seed is in the test's name.
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest'
import { KEYS, simulate } from './fleet.js'

const ALL_TROUBLES = ['stall', 'refusal', 'lost replies', 'restart']
const BAN_MS = 600_000

/** The most that arrives in a span, as docs/algorithms.md has it. */
const evenly = (tokens, periodMs) => (ms) => (tokens * ms) / periodMs
const inSteps = (tokens, periodMs) => (ms) => tokens * Math.ceil(ms / periodMs)

const REFILLING = [
  { algorithm: 'token-bucket', sizes: { rate: '1/s', capacity: 12 }, capacity: 12, refill: evenly(1, 1000) },
  { algorithm: 'leaky-bucket', sizes: { rate: '2/s' }, capacity: 1, refill: evenly(2, 1000) },
  { algorithm: 'stepped', sizes: { rate: '6/5s', capacity: 12 }, capacity: 12, refill: inSteps(6, 5000) },
  { algorithm: 'fixed-window', sizes: { rate: '12/8s' }, capacity: 12, refill: inSteps(12, 8000) },
  { algorithm: 'sliding-window', sizes: { rate: '12/8s' }, capacity: 12, refill: evenly(12, 8000) },
]

/** SIMULATION_SEEDS asks for a longer search. */
const seeds = Array.from({ length: Number(process.env.SIMULATION_SEEDS ?? 1) }, (_, index) => index + 1)
const withSeeds = (cases) =>
  seeds.flatMap((round) => cases.map((each, index) => ({ ...each, seed: round * 100 + index })))

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0)
const ofKey = (key, list) => list.filter((each) => each.key === key)
const admissions = (decisions) => decisions.filter(({ allowed }) => allowed)
const allOf = (processes, field) => processes.flatMap((process) => process[field])
const outagesOf = (processes) => sum(processes.map(({ outages }) => outages))

beforeEach(() => void vi.useFakeTimers({ now: new Date('2027-01-04T12:00:00Z') }))
afterEach(() => void vi.useRealTimers())

/** The first span in which more was admitted than a bucket holds and regains, if there is one. */
function spanOverCeiling(decisions, { capacity, refill }) {
  const admitted = admissions(decisions).toSorted((a, b) => a.askedAt - b.askedAt)
  for (const [index, first] of admitted.entries()) {
    let end = 0
    for (const [before, last] of admitted.slice(index).entries()) {
      end = Math.max(end, last.answeredAt)
      if (before + 1 > capacity + refill(end - first.askedAt + 1)) return { first, last, count: before + 1 }
    }
  }
}

/** The first admission in an outage beyond `share × (what the process last saw left + refill)`, if there is one. */
function admissionOverShare({ decisions, connection }, key, { capacity, refill }, share) {
  let [seen, count, outages] = [undefined, 0, 0]
  for (const decision of ofKey(key, decisions)) {
    // `remaining` is rounded down.
    if (decision.source === 'server') [seen, count] = [{ ...decision, left: decision.remaining + 0.999 }, 0]
    // Each outage begins with a share of what is left.
    if (decision.outages !== outages) [count, outages] = [0, decision.outages]
    seen ??= { ...decision, left: capacity }
    if (decision.source !== 'local' || !decision.allowed) continue
    const refilled = refill(decision.answeredAt - seen.askedAt + connection.roundTripMs + 1)
    // However small the share, a full bucket admits one request.
    const overdraft = share * capacity < 1 ? 1 : 0
    if (++count > share * (seen.left + refilled) + overdraft) return { seen, decision, count }
  }
}

describe.each(withSeeds(REFILLING))('a refilling $algorithm, seed $seed,', (bucket) => {
  const { seed, algorithm, sizes } = bucket
  const limit = { algorithm, ...sizes }

  it('holds its ceiling at any distance, with no outage', async () => {
    const { processes } = await simulate({ seed, limit, troubles: [] })
    expect(outagesOf(processes)).toBe(0)
    for (const key of KEYS)
      expect(spanOverCeiling(ofKey(key, allOf(processes, 'decisions')), bucket)).toBeUndefined()
  })

  it.each([1, 0.25])('gives a process no more than its share of %d in trouble', async (localShare) => {
    const { processes } = await simulate({ seed, limit, troubles: ALL_TROUBLES, localShare })
    const decisions = allOf(processes, 'decisions')
    expect(admissions(decisions).some(({ source }) => source === 'local')).toBe(true)
    for (const key of KEYS) {
      const byServer = ofKey(key, decisions).filter(({ source }) => source === 'server')
      expect(spanOverCeiling(byServer, bucket)).toBeUndefined()
      for (const each of processes) {
        expect(admissionOverShare(each, key, bucket, localShare)).toBeUndefined()
        // An outage goes on from what was seen, which leaves out the takes that the server has yet to answer.
        const known = ofKey(key, each.decisions).filter(({ source }) => source !== 'either')
        expect(spanOverCeiling(known, bucket)).toBeUndefined()
      }
    }
  })
})

const DAILY = ['token-bucket', 'stepped', 'fixed-window', 'sliding-window'].map((algorithm) => ({
  algorithm,
}))

describe.each(withSeeds(DAILY))('a daily $algorithm, seed $seed,', ({ algorithm, seed }) => {
  const quota = 40
  const limit = { algorithm, rate: `${quota}/day` }
  const admittedOf = (key, processes) => admissions(ofKey(key, allOf(processes, 'decisions'))).length

  it('is charged exactly what was admitted through stalls', async () => {
    const { processes, final } = await simulate({ seed, limit, troubles: ['stall'] })
    expect(outagesOf(processes)).toBeGreaterThan(0)
    const spent = KEYS.map((key) => quota - final.get(key).remaining)
    expect(spent).toEqual(KEYS.map((key) => Math.min(quota, admittedOf(key, processes))))
  })

  it('stays spent, misses only what died with a process, and repeats only lost replies', async () => {
    const { processes, server, final } = await simulate({ seed, limit, troubles: ALL_TROUBLES })
    for (const { decisions } of processes)
      expect(admittedAfter(decisions, ({ remaining }) => remaining === 0)).toEqual([])
    const dead = processes.filter(({ isAlive }) => !isAlive)
    for (const key of KEYS) {
      const [spent, admitted] = [quota - final.get(key).remaining, admittedOf(key, processes)]
      const lost = ofKey(key, allOf(dead, 'uncharged')).length
      expect(spent, key).toBeGreaterThanOrEqual(Math.min(quota, admitted - lost))
      expect(spent, key).toBeLessThanOrEqual(admitted + (server.unheard.get(key) ?? 0))
      // Debt would show as a longer wait. A sliding window takes two periods to fill.
      expect(final.get(key).resetMs).toBeLessThanOrEqual(
        86_400_000 * (algorithm === 'sliding-window' ? 2 : 1),
      )
    }
  })
})

/** The admissions that were asked for after a decision on the same key that `isFinal`. */
function admittedAfter(decisions, isFinal) {
  const finals = decisions.filter(isFinal)
  return admissions(decisions).filter(({ key, askedAt }) =>
    finals.some((final) => final.key === key && final.answeredAt < askedAt),
  )
}

describe.each(withSeeds(REFILLING))('a ban on a $algorithm, seed $seed,', ({ algorithm, sizes, seed }) => {
  const limit = { algorithm, ...sizes, ban: { after: 4, within: '10s', for: BAN_MS } }

  it('holds through trouble, reaches the server, and ends on time', async () => {
    const { processes, final, endedAt } = await simulate({ seed, limit, troubles: ALL_TROUBLES })
    for (const { decisions } of processes)
      expect(admittedAfter(decisions, ({ banned }) => banned)).toEqual([])

    const survivors = processes.filter(({ isAlive }) => isAlive)
    const seenBanned = allOf(survivors, 'decisions').filter(({ banned }) => banned)
    expect(allOf(processes, 'decisions').some(({ banned }) => banned)).toBe(true)
    for (const key of new Set(seenBanned.map(({ key }) => key))) {
      const { limits, retryAfterMs } = final.get(key)
      expect(limits, key).toMatchObject([{ banned: true }])
      // It began when some process imposed it, and not when that process reached the server again.
      const sightings = ofKey(key, allOf(processes, 'decisions')).filter(({ banned }) => banned)
      const firstSeenBy = (process) =>
        sightings.find((each) => process.decisions.includes(each))?.answeredAt ?? 0
      const slackMs = 250
      expect(endedAt + retryAfterMs - BAN_MS, key).toBeLessThan(
        Math.max(...processes.map(firstSeenBy)) + slackMs,
      )
    }
  })
})
