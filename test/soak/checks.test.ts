// The soak runs outside CI. This shows that its checks pass what is right and catch what is not.
import { describe, expect, test } from 'vitest'
import { checkCallers } from './checks/callers.js'
import { Ceiling, Ceilings } from './checks/ceiling.js'
import { Books } from './checks/counts.js'
import { Coverage } from './checks/coverage.js'
import { MAX_GROWTH, steepestStep } from './checks/growth.js'
import { checkOutageBounds } from './checks/outage-bounds.js'
import { checkOutcomes, joinVisits } from './checks/outcomes.js'
import { checkQuotas } from './checks/quotas.js'
import { checkExit, checkResources } from './checks/resources.js'
import { checkRules } from './checks/rules.js'
import { checkSlotCap, StoredSlots } from './checks/slots.js'
import { Findings } from './findings.js'
import { readPage, writePage } from './page.js'
import { CAPACITY, LOCAL_SHARE, PLAIN, QUOTA, RAISED, SLOTS } from './settings.js'

const kinds = (faults: Iterable<unknown[]>) => [...faults].map(([kind]) => kind)
const only = (kind: string | undefined) => (kind === undefined ? [] : [expect.stringContaining(kind)])
const page = (changes = {}) => readPage(writePage({ caller: 'ann', url: '/a', id: 7, ...changes }))

/** A request that was admitted and answered, but for the changes. */
const request = (changes = {}, visit = {}) => ({
  ...{ id: 7, framework: 'koa', kind: 'rate', policy: 'local', account: 'ann', caller: 'ann', url: '/a' },
  ...{ ending: 'answered', status: 200, isReplay: false, addressee: 'ann', page: page(), ...changes },
  visit: {
    ...{ arrivedAt: 0, decidedAt: 1, ranAt: 2, closedAt: 3, stalledMs: 0 },
    ...{ decisions: 1, runs: 1, allowed: true, decider: 'store', ...visit },
  },
})
const refused = { allowed: false, runs: 0, ranAt: undefined }

test.each([
  [undefined, {}, {}],
  [undefined, { isReplay: true }, refused],
  [undefined, { status: 429, retryAfter: '1' }, { ...refused, queuedAt: 1 }],
  [undefined, { ending: 'left' }, { ...refused, decisions: 0, queuedAt: 1 }],
  [undefined, { url: '/a/broken', status: 500 }, {}],
  [undefined, { kind: 'rules', status: 429 }, { ...refused, decider: 'block' }],
  ['not the one that was decided', { kind: 'rules' }, { ...refused, decider: 'block' }],
  ['not the one that was decided', { url: '/a/broken' }, {}],
  ['got no answer', { ending: 'hung' }, {}],
  ['decided twice', {}, { decisions: 2 }],
  ['ran twice', {}, { runs: 2 }],
  ['not admitted', {}, { allowed: false }],
  ['had left the queue', { ending: 'left' }, { queuedAt: 1, ranAt: 4 }],
  ['stayed open', {}, { closedAt: undefined }],
  ['never decided', { ending: 'left' }, { ...refused, decisions: 0 }],
  ['first request of a key', { isNewcomer: true }, refused],
  ['did not reach its route', {}, { runs: 0 }],
  ['not the one that was decided', { status: 500 }, {}],
  [
    'not the one that was decided',
    { status: 429, retryAfter: '1' },
    { ...refused, queuedAt: 1, decider: 'policy' },
  ],
])('outcomes, case %#: %s', (kind, changes, visit) => {
  expect(kinds(checkOutcomes([request(changes, visit)]))).toEqual(only(kind))
})

test('a visit needs a request of its own', () => {
  expect(kinds(joinVisits([{ id: 1 }], [{ id: 1 }, { id: 1 }, { id: 2 }]))).toHaveLength(2)
})

test.each([
  [undefined, {}],
  [undefined, { isReplay: true, page: page({ id: 3 }) }],
  ['wrong caller', { page: page({ id: 3 }) }],
  ['wrong caller', { isReplay: true, page: page({ id: 3, caller: 'bob' }) }],
  ['wrong caller', { addressee: 'bob' }],
  ['wrong caller', { page: page({ url: '/b' }) }],
  ['incomplete', { page: readPage('ann /a 7 ...') }],
])('callers, case %#: %s', (kind, changes) => {
  expect(kinds(checkCallers([request(changes)]))).toEqual(only(kind))
})

const at = (arrivedAt: number, tookMs = 1) => ({ arrivedAt, decidedAt: arrivedAt + tookMs })

const outage = { store: 'redis', kind: 'kill', from: 1000, begunAt: 1000, to: 3000 }

test.each([
  [undefined, 'local', { ...at(1000, 260), decider: 'process' }],
  [undefined, 'local', { ...at(1000, 900), decider: 'process', stalledMs: 700 }],
  [undefined, 'deny', { ...at(2000), ...refused, decider: 'policy' }],
  ['beyond the timeout', 'local', { ...at(1000, 900), decider: 'process' }],
  ['known outage', 'local', { ...at(2000, 250), decider: 'process', wasDown: true }],
  ['beyond maxWait', 'local', { ...at(4000, 2000), queuedAt: 4001 }],
  ['while the store was away', 'local', at(2000)],
  ['did not decide', 'local', { ...at(6000), decider: 'process' }],
  ['wrong policy', 'deny', { ...at(2000), decider: 'policy' }],
  ['wrong policy', 'local', { ...at(2000), decider: 'policy' }],
])('outages, case %#: %s', (kind, policy, visit) => {
  expect(kinds(checkOutageBounds([request({ policy }, visit)], outage))).toEqual(only(kind))
})

describe('the ceiling', () => {
  const admitted = (...times: number[]) => times.map((time) => ({ bucket: 'a', from: time, to: time }))

  test('allows the capacity and the refill, and no more in any span', () => {
    expect(new Ceiling(2, 1).breaches(admitted(0, 0, 1000, 2000), 2000)).toEqual([])
    expect(new Ceiling(2, 1).breaches(admitted(0, 9000, 9000, 9900), 9900)).toMatchObject([
      { admitted: 3, spanMs: 900 },
    ])
  })

  test('gives a slow decision the benefit of the doubt', () => {
    expect(
      new Ceiling(2, 1).breaches([{ bucket: 'a', from: 0, to: 1000 }, ...admitted(1000, 1000)], 1000),
    ).toEqual([])
  })

  test('follows a span through several rounds', () => {
    const ceiling = new Ceiling(2, 1)
    const breaches = [0, 700, 1400, 2100, 2800].map((time) => ceiling.breaches(admitted(time), time).length)
    expect(breaches).toEqual([0, 0, 0, 0, 1])
  })

  test('grants a second capacity only after a restart, and a process only its share', () => {
    const burst = (length: number, visit: object) => Array.from({ length }, () => request({}, visit))
    const twice = [...burst(CAPACITY, at(0)), ...burst(CAPACITY, at(100))]
    const local = burst(CAPACITY * LOCAL_SHARE + 1, { decider: 'process' })
    expect(kinds(new Ceilings().check(twice, { ...outage, emptiedAt: 50 }, 200))).toEqual([])
    expect(kinds(new Ceilings().check(twice, outage, 200))).toEqual(only('The fleet'))
    expect(kinds(new Ceilings().check(local, outage, 200))).toEqual(only('its share'))
  })
})

describe('a quota', () => {
  const calls = (length: number, time: number, visit = {}) =>
    Array.from({ length }, () =>
      request({ kind: 'quota', renewsAt: 9000 }, { ...at(time), remaining: QUOTA, ...visit }),
    )
  const local = (length: number) => calls(length, 2000, { decider: 'process' })
  const share = QUOTA * LOCAL_SHARE

  test.each([
    [undefined, [calls(QUOTA, 0), calls(1, 500, refused), calls(QUOTA, 9500)]],
    [undefined, [local(share), calls(QUOTA - share, 6000)]],
    [undefined, [calls(1, 4000, refused)]],
    ['was passed', [calls(QUOTA, 0), calls(1, 4000)]],
    ['was passed', [calls(QUOTA + 1, 500)]],
    ['passed its share', [local(share + 1)]],
    ['passed its share', [calls(1, 0, { remaining: 0 }), local(1)]],
    ['not charged', [local(share), calls(QUOTA - share + 1, 6000)]],
    ['before it was spent', [calls(QUOTA - 1, 0), calls(1, 500, refused)]],
    ['before it was spent', [calls(QUOTA, 0), calls(1, 9500, refused)]],
  ])('case %#: %s', (kind, groups) => {
    expect(kinds(checkQuotas(groups.flat(), outage))).toEqual(only(kind))
  })

  test('starts afresh in a store that was emptied', () => {
    const twice = [...calls(QUOTA, 0), ...calls(QUOTA, 4000)]
    expect(kinds(checkQuotas(twice, { ...outage, emptiedAt: 2900 }))).toEqual([])
  })
})

describe('slots', () => {
  const job = (ranAt: number, visit = {}) =>
    request({ kind: 'slots' }, { ...at(ranAt), ranAt, answeredAt: ranAt + 80, closedAt: ranAt + 5, ...visit })

  test('cap the routes that run, even once their clients have left', () => {
    const full = Array.from({ length: SLOTS }, () => job(0))
    expect(kinds(checkSlotCap([...full, job(80), job(40, { decider: 'process' })]))).toEqual([])
    expect(kinds(checkSlotCap([...full, job(40)]))).toEqual(only('More routes'))
  })

  test.each([
    [undefined, 0, 0, 10_000],
    [undefined, 2000, 1, 4000],
    ['stayed held', 0, 1, 10_000],
    ['stayed held', 6000, 1, 10_000],
    ['stayed held', 2000, 1, 10_000],
  ])('come back to the store, case %#: %s', (kind, ranAt, held, askedAt) => {
    const slots = new StoredSlots()
    slots.add([job(ranAt)], outage)
    expect(kinds(slots.check([{ held }], askedAt))).toEqual(only(kind))
    expect(slots.watched).toHaveLength(kind === undefined ? held : 0)
  })

  test('of a killed server show at first, and expire', () => {
    const slots = new StoredSlots()
    expect(kinds(new StoredSlots().killed([{ held: 0 }], 0))).toEqual(only('does not show'))
    expect(kinds(slots.killed([{ held: 1 }], 0))).toEqual([])
    expect(kinds(slots.check([{ held: 1 }], 29_000))).toEqual([])
    expect(kinds(slots.check([{ held: 1 }], 31_000))).toEqual(only('stayed held'))
  })
})

describe.each([
  ['block', refused],
  ['override', { capacities: [RAISED, PLAIN] }],
  ['grant', { capacities: [PLAIN, RAISED] }],
])('a rule: %s', (kind, shown) => {
  const plain = { capacities: [PLAIN, PLAIN] }
  const made = { from: -1000, to: -990 }
  const lifted = { from: 6000, to: 6010 }
  const overtaken = { from: 500, to: 510 }

  test.each([
    [undefined, { lifted }, -500, plain],
    [undefined, { lifted }, 2000, shown],
    [undefined, { lifted }, 6500, shown],
    [undefined, { lifted }, 7100, plain],
    [undefined, { made: overtaken }, 2000, plain],
    ['not in force', { lifted }, 100, plain],
    ['not in force', { lifted }, 2000, plain],
    ['not in force', { made: overtaken }, 7000, plain],
    ['not in force', { forMs: 3000 }, 1500, plain],
    ['outlasted', { forMs: 3000 }, 2500, shown],
    ['outlasted', { lifted }, 7100, shown],
    ['could not change', { lifted: { ...lifted, error: 'Down' } }, 7100, shown],
  ])('case %#: %s', (fault, changes, time, visit) => {
    const rule = { kind, account: 'ann', made, ...changes }
    expect(kinds(checkRules([request({}, { ...at(time), ...visit })], [rule], outage))).toEqual(only(fault))
  })
})

test('every count is compared', () => {
  const none = { cached: 0, queued: 0, banned: 0, slotsInUse: 0, allowed: 1 }
  const stats = { ...none, refused: 0, waiting: 0, storeDown: false, cacheMisses: {} }
  const metrics = { ...none, requests: 1, rejected: 0, cacheMisses: 0, waits: 0, queueDepth: 0, storeDown: 0 }
  const check = (changes = {}) => kinds(new Books().check('koa', [request()], { stats, metrics, ...changes }))
  expect(check()).toEqual([])
  for (const name in stats)
    expect(check({ stats: { ...stats, [name]: name === 'cacheMisses' ? { absent: 9 } : 9 } })).toHaveLength(1)
  for (const name in metrics) expect(check({ metrics: { ...metrics, [name]: 9 } })).toHaveLength(1)
})

test.each([
  [undefined, (round: number) => ({ bytes: Math.min(round, 15) * 1e6 })],
  [undefined, (round: number) => ({ bytes: (round % 7) * 2e5 + (round === 59 ? 1e8 : 0) })],
  ['grew', (round: number) => ({ bytes: round * 1e5 })],
  ['grew', (round: number) => ({ handles: round })],
  ['grew', (round: number) => ({ descriptors: round })],
])('resources, case %#: %s', (kind, sampleOf) => {
  const samples = Array.from({ length: 60 }, (_, round) => ({
    bytes: 0,
    handles: 0,
    descriptors: 0,
    ...sampleOf(round),
  }))
  expect(kinds(checkResources('koa', samples))).toEqual(only(kind))
})

test('a server has to exit by itself, in silence', () => {
  expect(kinds(checkExit('koa', 0, ''))).toEqual([])
  expect(kinds(checkExit('koa', undefined, ''))).toEqual(only('did not exit'))
  expect(kinds(checkExit('koa', 0, 'Warning'))).toEqual(only('printed'))
})

test('what a run did not exercise is a fault', () => {
  const coverage = new Coverage()
  coverage.add([request()], outage)
  const gaps = [...coverage.check(new Ceilings())].map(([, what]) => what)
  expect(gaps).toEqual(
    expect.arrayContaining([
      'express: allowed',
      'koa: replayed',
      'koa: back on redis after kill',
      'nest: back on sqlite after lock',
      'hono: quota spent',
      'fetch: slot, route broke',
      'node: grant lifted',
      'no store bucket came near its ceiling',
    ]),
  )
  expect(gaps).not.toContain('koa: allowed')
})

test('growth tells linear time from quadratic', async () => {
  const growthOf = async (timeOf: (size: number) => number) =>
    (await steepestStep([1, 10, 100], timeOf)).growth
  expect(await growthOf((size) => size)).toBeLessThan(MAX_GROWTH)
  expect(await growthOf((size) => size ** 2)).toBeGreaterThan(MAX_GROWTH)
})

test('the report counts every fault, and keeps three examples', () => {
  const findings = new Findings()
  findings.add(Array(1000).fill(['Wrong', { id: 1 }]), 'round 1')
  expect(findings.isClean).toBe(false)
  expect(String(findings)).toBe(`FAILED (1000): Wrong${'\n    round 1: {"id":1}'.repeat(3)}`)
})
