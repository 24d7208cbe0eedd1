// The limits and rules that release 0.2.0 was asked to store. All use the key `KEY` unless they name another.
export const KEY = 'tenant-7'

const CYCLES = {
  default: {},
  zone: { timeZone: 'America/New_York' },
  anchor: { anchor: '2026-03-14T20:00:00Z' },
  'local-anchor': { anchor: '2026-01-31T09:30', timeZone: 'Europe/Berlin' },
  // The local date of each of these instants differs from its UTC date.
  'instant-anchor-east': { anchor: '2026-03-14T20:00:00Z', timeZone: 'Asia/Tokyo' },
  'instant-anchor-west': { anchor: Date.UTC(2026, 6, 15, 3), timeZone: 'America/Los_Angeles' },
  'instant-anchor-next-year': { anchor: '2025-12-31T20:00:00Z', timeZone: 'Pacific/Auckland' },
}

/** Quotas of 100 tokens whose options can be serialized as JSON. */
export const QUOTAS = ['day', 'week', 'month', 'year'].flatMap((unit) =>
  Object.entries(CYCLES).map(([name, cycle]) => ({
    name: `${unit}-${name}`,
    algorithm: 'calendar',
    rate: `100/${unit}`,
    ...cycle,
  })),
)

const MONTHLY = { rate: '100/month' }
const CYCLE_FUNCTIONS = { anchor: () => new Date('2026-03-14T20:00:00Z'), timeZone: () => 'Asia/Tokyo' }

/** The key takes `cost`, and then settles `settledCost` if there is one. */
export const QUOTA_CASES = [
  ...QUOTAS.map((options, index) => ({ options, cost: 30 + index })),
  { options: { name: 'functions', ...MONTHLY, ...CYCLE_FUNCTIONS }, cost: 30 },
  { options: { name: 'exhausted', ...MONTHLY }, cost: 100 },
  { options: { name: 'settled-lower', ...MONTHLY }, cost: 80, settledCost: 25 },
  { options: { name: 'above-capacity', ...MONTHLY }, cost: 80, settledCost: 130 },
  { options: { name: 'coarse', rate: '5000000000/month' }, cost: 3e9 },
  {
    options: {
      name: 'several',
      limits: [
        { name: 'monthly', ...MONTHLY, ...CYCLES['instant-anchor-east'] },
        { name: 'yearly', key: 'global', rate: '1000/year' },
      ],
    },
    cost: 30,
  },
]

export const FRACTIONAL_CASE = { options: { name: 'fractional', ...MONTHLY }, cost: 30.25 }

/** The key acquires `acquiredCount` slots, and releases `releasedCount` of them. */
export const SLOT_CASES = [
  { options: { name: 'slots', concurrent: 5 }, acquiredCount: 4, releasedCount: 1 },
  { options: { name: 'slots-global', key: 'global', concurrent: 2 }, acquiredCount: 2, releasedCount: 0 },
]

const createBanOptions = (name, durations) => ({
  name,
  rate: '1/day',
  capacity: 1,
  ban: { after: 2, within: '1h', for: durations },
})

/** The key is banned `banCount` times, and then refused `strikeCount` times. Each ban of 100 ms has ended. */
export const BAN_CASES = {
  firstEnded: {
    options: createBanOptions('ban-first-ended', [100, '2h', '1day']),
    banCount: 1,
    strikeCount: 0,
  },
  secondActive: {
    options: createBanOptions('ban-second-active', [100, '2h', '1day']),
    banCount: 2,
    strikeCount: 0,
  },
  secondEnded: {
    options: createBanOptions('ban-second-ended', [100, 100, '1day']),
    banCount: 2,
    strikeCount: 1,
  },
}

const SLOW = { rate: '1/day', capacity: 10 }

/**
 * `rules` are calls of the admin's methods, and the rule at `liftedIndex` is then lifted. `capacities` gives the
 * resulting capacity of some keys, or `'blocked'`.
 */
export const RULE_CASES = [
  {
    options: { name: 'block-key', ...SLOW },
    rules: [
      ['block', KEY, { note: 'Chargeback: "ключ" = 1' }],
      ['block', 'tenant-8', { for: '2h' }],
    ],
    capacities: { [KEY]: 'blocked', 'tenant-8': 'blocked', other: 10 },
  },
  {
    options: { name: 'block-secret', key: { header: 'x-api-key' }, ...SLOW },
    rules: [['block', 'secret']],
    capacities: { secret: 'blocked', other: 10 },
  },
  {
    options: { name: 'block-range', key: 'ip', ...SLOW },
    rules: [
      ['block', '203.0.113.0/24'],
      ['block', '2001:db8:0:1200::1', { for: '2h' }],
    ],
    capacities: { '203.0.113.200': 'blocked', '2001:db8:0:1200::2': 'blocked', '192.0.2.1': 10 },
  },
  {
    options: { name: 'override', ...SLOW },
    rules: [
      ['override', KEY, { capacity: 20 }],
      ['override', KEY, { rate: '30/day', for: '2h' }],
    ],
    capacities: { [KEY]: 30, other: 10 },
  },
  {
    options: { name: 'override-slots', concurrent: 2 },
    rules: [['override', KEY, { concurrent: 7 }]],
    capacities: { [KEY]: 7, other: 2 },
  },
  {
    options: { name: 'override-all', ...MONTHLY },
    rules: [
      ['override', KEY, { rate: '500/month' }],
      ['overrideAll', { rate: '50/month' }],
    ],
    capacities: { [KEY]: 500, other: 50 },
  },
  {
    options: { name: 'grant', ...MONTHLY, ...CYCLES['instant-anchor-east'] },
    rules: [
      ['grant', KEY, { tokens: 40 }],
      ['grant', KEY, { tokens: 2 }],
    ],
    capacities: { [KEY]: 142, other: 100 },
  },
  {
    options: { name: 'lifted-block', ...SLOW },
    rules: [
      ['block', KEY],
      ['block', 'tenant-8'],
    ],
    liftedIndex: 0,
    capacities: { [KEY]: 10, 'tenant-8': 'blocked' },
  },
  {
    options: { name: 'lifted-grant', ...MONTHLY },
    rules: [
      ['grant', KEY, { tokens: 40 }],
      ['grant', KEY, { tokens: 2 }],
    ],
    liftedIndex: 0,
    capacities: { [KEY]: 102 },
  },
]

export const SHADOW_CASE = {
  options: { name: 'shadow', ...SLOW },
  rules: [['overrideAll', { shadow: true }]],
}

/** The period of this grant is stored only after the key's next request. */
export const FUNCTION_GRANT_CASE = {
  options: { name: 'grant-functions', ...MONTHLY, ...CYCLE_FUNCTIONS },
  rules: [['grant', KEY, { tokens: 40 }]],
  capacities: { [KEY]: 140, other: 100 },
}

/** Reads what `capacities` of a rule case describes. */
export async function getCapacities(limiter, keys) {
  const entries = keys.map(async (key) => {
    const [{ banned, capacity }] = (await limiter.peek(key)).limits
    return [key, banned ? 'blocked' : capacity]
  })
  return Object.fromEntries(await Promise.all(entries))
}
