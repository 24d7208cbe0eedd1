import { BlockList } from 'node:net'
import { createAdmin } from '@spillway/admin'
import { createLimiter } from '@spillway/core'
import { sharedStore } from '@spillway/core/driver'
import { describe, expect, it, vi } from 'vitest'
import { seeded } from '../../../test/soak/random.js'
import { captureWarnings } from '../../../test/support/warnings.js'
import { administered, DAY, START } from './support.js'

const capacityOf = (limiter, subject) => limiter.peek(subject).limits[0]?.capacity
const TWO = {
  limits: [
    { name: 'user', key: ({ user }) => user, rate: '5/day' },
    { name: 'tenant', key: ({ tenant }) => tenant, rate: '9/month' },
  ],
}

describe('block', () => {
  it('refuses as a ban does, charges nothing, and ends on time', async () => {
    const { limiter, admin, pass } = administered({ rate: '5/day' })
    const rule = await admin.block(' mallory ', { for: '1234ms', note: 'scraper' })
    expect(rule).toMatchObject({
      kind: 'block',
      key: 'mallory',
      note: 'scraper',
      end: new Date(START + 1234),
    })
    await pass(1233)
    expect(limiter.take('mallory')).toMatchObject({
      allowed: false,
      retryAfterMs: 1,
      limits: [{ banned: true }],
    })
    expect([
      limiter.take('alice').allowed,
      limiter.peekKey('mallory').allowed,
      limiter.stats().banned,
    ]).toEqual([true, false, 1])
    await pass(1)
    expect([limiter.take('mallory').remaining, await admin.overrides()]).toEqual([4, []])
  })

  it.each([
    { rate: 'unlimited' },
    { rate: () => 'unlimited' },
    { shadow: true },
    { concurrent: 1 },
    { rate: '5/month' },
    { key: async (key) => key },
  ])('holds under %o until it is lifted', async (options) => {
    const { limiter, admin } = administered(options)
    const { id } = await admin.block('mallory')
    expect(await limiter.wait('mallory')).toMatchObject({ allowed: false, retryAfterMs: Infinity })
    expect([await admin.lift(id), await admin.lift(id)]).toEqual([true, false])
    expect((await limiter.take('mallory')).allowed).toBe(true)
  })

  it('leaves what is skipped alone, and an unlimited subject that has no key', async () => {
    const { limiter, admin } = administered({
      skip: (key) => key === 'probe',
      rate: (key) => (key ? '1/s' : 'unlimited'),
    })
    await admin.block('probe')
    expect([limiter.take('probe').allowed, limiter.take('').allowed]).toEqual([true, true])
  })

  it('turns away those who are waiting', async () => {
    const { limiter, admin } = administered({ rate: '1/s' })
    limiter.take('mallory')
    const waiters = [limiter.wait('mallory'), limiter.wait('mallory')]
    await admin.block('mallory')
    expect((await Promise.all(waiters)).map(({ limits }) => limits[0].banned)).toEqual([true, true])
  })

  it.each([
    ['203.0.113.9/24', '203.0.113.0/24', '::ffff:203.0.113.200', '203.0.114.0'],
    [' 203.0.113.0 / 24 ', '203.0.113.0/24', '203.0.113.0', '203.0.112.255'],
    [{ address: '203.0.113.7:80' }, '203.0.113.7', '203.0.113.7', '203.0.113.8'],
    ['~ip:203.0.113.7', '203.0.113.7', '203.0.113.7', '203.0.113.8'],
    ['2001:DB8::1', '2001:db8::/56', '2001:db8:0:ff::9', '2001:db8:0:100::'],
    ['2001:db8::/64', '2001:db8::/64', '2001:db8::9', '2001:db8:0:1::'],
  ])('reads %o as %s', async (given, key, inside, outside) => {
    for (const options of [{ key: 'ip' }, {}]) {
      const { limiter, admin } = administered(options)
      expect((await admin.block(given)).key).toBe(key)
      expect([limiter.take(inside).allowed, limiter.take(outside).allowed]).toEqual([false, true])
    }
  })

  it("agrees with Node's BlockList on ranges that nest", async () => {
    const { between } = seeded(7)
    const whole = (below) => Math.floor(between(0, below))
    const { limiter, admin } = administered({ key: 'ip', rate: '1000/s' })
    const families = [
      ['ipv4', () => `10.${whole(8)}.${whole(256)}.${whole(256)}`, () => 16 + whole(17)],
      ['ipv6', () => `2001:db8:${whole(8)}:${whole(9999)}::${whole(9)}`, () => 48 + whole(17)],
    ]
    for (const [family, address, bits] of families) {
      const list = new BlockList()
      const ranges = Array.from({ length: 40 }, () => [address(), bits()])
      for (const range of ranges) list.addSubnet(...range, family)
      await Promise.all(ranges.map((range) => admin.block(range.join('/'))))
      const probes = [...ranges.map(([first]) => first), ...Array.from({ length: 3000 }, address)]
      expect(probes.filter((probe) => limiter.take(probe).allowed)).toEqual(
        probes.filter((probe) => !list.check(probe, family)),
      )
    }
  })

  it('holds where the limit that it did not name is missing, and warns of one that it did', async () => {
    const warnings = captureWarnings()
    const { admin, join } = administered({ limits: [{ name: 'burst' }, { name: 'daily' }] })
    await admin.block('a')
    for (const name of ['daily', 'renamed'])
      expect(join({ limits: [{ name }] }).limiter.take('a').allowed).toBe(false)
    expect(warnings()).toEqual([])
    await admin.lift((await admin.overrides())[0].id)
    await admin.block('b', { limit: 'burst' })
    expect(join({ limits: [{ name: 'renamed' }] }).limiter.take('b').allowed).toBe(true)
    expect(warnings()).toMatchObject([{ code: 'SPILLWAY_RULE_IGNORED' }])
  })

  it('finds an address in a header, and takes a key in brackets as text', async () => {
    const { limiter, admin } = administered({ key: { header: 'x-real-ip' } })
    await Promise.all([admin.block('203.0.113.5'), admin.block(['12::34::56'])])
    expect(['203.0.113.5', '12::34::56', '203.0.113.6'].map((key) => limiter.take(key).allowed)).toEqual([
      false,
      false,
      true,
    ])
  })

  it('keeps only the digest of a secret', async () => {
    const { limiter, admin, store } = administered({ key: { header: 'x-api-key' } })
    const { key } = await admin.block('hunter2')
    expect(limiter.take('hunter2').limits).toMatchObject([{ key, banned: true }])
    const stored = JSON.stringify([store.board({ name: 'api/rules', changes: [] }), await admin.top()])
    expect([stored.includes(key), stored.includes('hunter2')]).toEqual([true, false])
  })
})

describe('overrides', () => {
  it('beat the code, those for a key beat those for all, and the latest wins', async () => {
    const { limiter, admin } = administered({ rate: '10/day', capacity: 5 })
    const capacities = () => ['vip', 'other'].map((key) => capacityOf(limiter, key))
    limiter.take('vip', 3)
    await admin.override('vip', { rate: '1000/day' })
    const all = await admin.overrideAll({ capacity: 2 })
    expect([capacities(), limiter.usage('vip')[0].used]).toEqual([[1000, 2], 3])
    const latest = await admin.override('vip', { rate: 'unlimited' })
    limiter.update({ capacity: 7 })
    expect(capacities()).toEqual([undefined, 2])
    await Promise.all([admin.lift(all.id), admin.lift(latest.id)])
    expect([capacities(), limiter.peekKey('vip').limits[0].capacity]).toEqual([[1000, 7], 1000])
  })

  it('limit a key that was unlimited, and make a shadow of a limit that bans', async () => {
    const { limiter, admin } = administered({ rate: 'unlimited', ban: { after: 1, within: '1h', for: '1h' } })
    await admin.override('a', { rate: '1/day' })
    expect([limiter.take('a').allowed, limiter.take('a').allowed]).toEqual([true, false])
    await admin.overrideAll({ shadow: true })
    expect([limiter.take('a').allowed, limiter.stats().shadowRefused]).toEqual([true, 1])
  })

  it('raise a cap for those who are waiting', async () => {
    const { limiter, admin } = administered({ concurrent: 1 })
    using _held = limiter.take('a')
    const waiter = limiter.wait('a')
    await admin.override('a', { concurrent: 2 })
    expect((await waiter).allowed).toBe(true)
  })

  it('are ignored, with a warning, by a limit that no longer suits them', async () => {
    const warnings = captureWarnings()
    const { admin, join } = administered({ concurrent: 1 })
    await admin.overrideAll({ concurrent: 2 })
    expect(capacityOf(join({ concurrent: undefined, rate: '5/s' }).limiter, 'a')).toBe(5)
    expect(warnings()).toMatchObject([{ code: 'SPILLWAY_RULE_IGNORED' }])
  })
})

describe('grant', () => {
  it.each([
    [{ rate: '10/month' }, Date.UTC(2027, 1, 1)],
    [{ rate: () => '10/month', algorithm: 'calendar', anchor: () => '2026-03-15' }, Date.UTC(2027, 0, 15)],
  ])('adds to the present period alone under %o', async (options, end) => {
    const { limiter, admin } = administered(options)
    limiter.take('a', 10)
    await admin.grant('a', { tokens: 5 })
    await admin.grant('a', { tokens: ' 2 ' })
    expect([limiter.take('a', 6).remaining, capacityOf(limiter, 'b')]).toEqual([1, 10])
    expect(limiter.usage('a')).toMatchObject([{ capacity: 17, used: 16 }])
    expect(await admin.overrides()).toMatchObject([{ end: new Date(end) }, { end: new Date(end) }])
    vi.setSystemTime(end)
    expect([capacityOf(limiter, 'a'), await admin.overrides()]).toEqual([10, []])
  })
})

it.each([
  ['block', ['203.0.113.0/33'], 'INVALID_KEY', 'key'],
  ['block', ['203.0.113.300'], 'INVALID_KEY', 'key'],
  ['block', ['203.0.113.*'], 'INVALID_KEY', 'key'],
  ['block', ['10.0/8'], 'INVALID_KEY', 'key'],
  ['block', ['2001:db8::/129'], 'INVALID_KEY', 'key'],
  ['block', [' '], 'INVALID_KEY', 'key'],
  ['block', [undefined], 'INVALID_KEY', 'key'],
  ['block', [{ id: 7 }], 'INVALID_KEY', 'key'],
  ['block', ['7'], 'UNKNOWN_LIMIT', 'limit'],
  ['block', ['7', { limit: 'users' }], 'UNKNOWN_LIMIT', 'limit'],
  ['block', ['7', { route: 'GET /' }], 'UNKNOWN_LIMIT', 'route'],
  ['block', ['7', { limit: 'user', for: 'soon' }], 'INVALID_DURATION', 'for'],
  ['block', ['7', { limit: 'user', for: 0 }], 'INVALID_OPTION', 'for'],
  ['block', ['7', { limit: 'user', note: 'x'.repeat(501) }], 'INVALID_OPTION', 'note'],
  ['block', ['7', { until: 1 }], 'UNKNOWN_OPTION', 'until'],
  ['override', ['7', { limit: 'user' }], 'INVALID_OPTION', 'rate'],
  ['override', ['7', { limit: 'user', rate: '100' }], 'INVALID_RATE', 'rate'],
  ['override', ['7', { limit: 'user', rate: () => '1/s' }], 'INVALID_OPTION', 'rate'],
  ['override', ['7', { limit: 'user', concurrent: 2 }], 'CONFLICTING_OPTIONS', 'concurrent'],
  ['override', ['7', { limit: 'tenant', rate: '5/s' }], 'INVALID_RATE', 'rate'],
  ['overrideAll', [{ rate: '1/s' }], 'UNKNOWN_LIMIT', 'limit'],
  ['grant', ['7', { limit: 'user', tokens: 5 }], 'INVALID_OPTION', 'limit'],
  ['grant', ['7', { tokens: -5 }], 'INVALID_OPTION', 'tokens'],
  ['lift', [{}], 'INVALID_OPTION', 'id'],
  ['top', [{ limit: 'user', by: 'size' }], 'INVALID_OPTION', 'by'],
])('%s%j is %s, and changes nothing', async (method, args, code, option) => {
  const { admin } = administered(TWO)
  await expect(admin[method](...args)).rejects.toMatchObject({
    code: `SPILLWAY_${code}`,
    option: expect.stringContaining(option),
  })
  expect(await admin.overrides()).toEqual([])
})

it('holds 10,000 rules, and has room again once one has ended', async () => {
  const { limiter, admin, pass } = administered()
  await Promise.all(
    Array.from({ length: 10_000 }, (_, index) => admin.block(`k${index}`, { for: index ? DAY : 10 })),
  )
  await expect(admin.block('more')).rejects.toThrow('10000')
  await pass(10)
  await admin.block('more')
  expect(['k0', 'k9999', 'more'].map((key) => limiter.take(key).allowed)).toEqual([true, false, false])
})

it('tells listeners of each change, whatever another listener does', async () => {
  const warnings = captureWarnings()
  const { admin } = administered()
  const changes = []
  admin.on('change', () => Promise.reject(new Error('Broken')))
  const stop = admin.on('change', (change) => changes.push(change))
  const rule = await admin.block('a')
  await admin.lift(rule.id)
  stop()
  await admin.block('b')
  expect(changes).toEqual([
    { action: 'block', rule },
    { action: 'lift', rule },
  ])
  expect(warnings()).toMatchObject([{ code: 'SPILLWAY_LISTENER_FAILED' }])
})

it('stops applying rules on close, and leaves them for the next', async () => {
  const { limiter, admin } = administered()
  await admin.block('a')
  expect(() => createAdmin(limiter)).toThrow('has an admin')
  await admin.close()
  await expect(admin.block('b')).rejects.toThrow('closed')
  expect(limiter.take('a').allowed).toBe(true)
  createAdmin(limiter)
  expect(limiter.take('a').allowed).toBe(false)
})

it.each(['stale', 'informed'])(
  'after the store loses its rules, all come back but the lifted (%s process first)',
  async (first) => {
    const { admin: informed, join, store } = administered()
    const [kept, lifted] = [await informed.block('kept'), await informed.block('lifted')]
    const stale = join().admin
    await informed.lift(lifted.id)
    store.boards.byName.clear()
    const newcomer = join().admin
    const added = await newcomer.block('added')
    for (const admin of first === 'stale' ? [stale, informed] : [informed, stale]) await admin.overrides()
    for (const admin of [stale, informed, newcomer])
      expect(new Set(await admin.overrides())).toEqual(new Set([kept, added]))
  },
)

it('makes two small calls a second while idle', async () => {
  const { admin, store, pass } = administered()
  await admin.block('a')
  const board = vi.spyOn(store.boards, 'run')
  await pass(10_000)
  expect(board.mock.results.map(({ value }) => value.fields)).toEqual(Array(20).fill(undefined))
})

it('says what it needs', () => {
  expect(() => createAdmin({})).toThrow('Give a limiter')
  const store = sharedStore({ name: 'Old', laneOf: () => 0, run: () => {} }, {})
  expect(() => createAdmin(createLimiter({ name: 'a', store }))).toThrow('board()')
})
