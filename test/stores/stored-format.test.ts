// Processes of different releases share one Redis, so a change to any text here needs a new format version.
import { beforeEach, describe, expect, it } from 'vitest'
import { KeyNames } from '../../packages/redis/src/key-names.js'
import { startRedis } from '../support/redis/servers.js'
import { connect } from './clients.js'
import { limiterOn, SLOW, strictStore, useClient, useServer } from './fixtures.js'

const DAY_MS = 86_400_000
const server = useServer(startRedis)
const client = useClient(() => connect(server))
const api = (options, storeOptions) =>
  limiterOn(strictStore(client(), storeOptions), { name: 'api', ...options })
const keys = async () => (await client().keys('*')).sort()

async function serverMicros() {
  const [seconds, micros] = await client().time()
  return seconds * 1e6 + Number(micros)
}

beforeEach(() => client().flushall())

describe('a key', () => {
  it.each([
    [{ header: 'x-api-key' }, 'secret', '~sha:K7gNU3sdo-OL0wNhqoVWhr'],
    ['ip', '::ffff:192.0.2.1', '192.0.2.1'],
    ['ip', '2001:DB8:0:12ff::1', '2001:db8:0:1200::/56'],
    [['ip', 'global'], '192.0.2.1', '["192.0.2.1","global"]'],
  ])('by %o spells %s as %s', async (key, subject, spelling) => {
    await api({ rate: SLOW, key }).take(subject)
    expect(await keys()).toEqual([`spillway:api/api:${spelling}`])
  })

  it('is the prefix, the limiter, the limit and the key', async () => {
    await api({
      limits: [
        { name: 'user', rate: SLOW },
        { name: 'all', key: 'global', rate: SLOW },
      ],
    }).take('alice')
    await api({ rate: SLOW }, { prefix: 'mine/' }).take('bob')
    expect(await keys()).toEqual(['mine/api/api:bob', 'spillway:api/all:global', 'spillway:api/user:alice'])
  })

  it('has, on a cluster, a hash tag that depends on its shard alone', () => {
    const names = new KeyNames('spillway:', true)
    const nameOf = (key) => names.bucket(names.laneOf({ shard: key }), { keyspace: 'api/api', key })
    expect(['alice', 'bob'].map(nameOf)).toMatchInlineSnapshot(`
      [
        "spillway:{pv}api/api:alice",
        "spillway:{dj}api/api:bob",
      ]
    `)
  })
})

/** The numbers are gain, period, spent, fading and anchor. */
function value(version, mode, numbers) {
  const bytes = Buffer.alloc(42).fill(version, 0, 1).fill(mode, 1, 2)
  numbers.forEach((number, index) => bytes.writeDoubleLE(number, 2 + index * 8))
  return bytes
}

describe('a value', () => {
  it.each([
    [1, { algorithm: 'fixed-window' }],
    [2, { algorithm: 'stepped' }],
    [3, { algorithm: 'sliding-window' }],
    [4, { capacity: 2e9 }],
    [8, { initial: 5 }],
  ])('has mode %i with %o', async (mode, options) => {
    await api({ rate: '7/h', ...options }).take('alice')
    expect((await client().getBuffer('spillway:api/api:alice'))[1]).toBe(mode)
  })

  it("is the version, what was spent, since when on the server's clock, and how it refills", async () => {
    const before = await serverMicros()
    await api({ rate: '7/h', capacity: 10 }).take('alice', 2.5)
    const stored = await client().getBuffer('spillway:api/api:alice')
    const anchor = stored.readDoubleLE(34)
    expect(stored).toEqual(value(1, 0, [7, 3600, 2_500_000, 0, anchor]))
    expect(anchor).toBeGreaterThanOrEqual(before)
    expect(anchor).toBeLessThanOrEqual(await serverMicros())
  })

  it('is read as another process wrote it', async () => {
    const anHourAgo = (await serverMicros()) - 3600e6
    await client().set('spillway:api/api:alice', value(1, 0, [7, 3600, 9_000_000, 0, anHourAgo]))
    expect((await api({ rate: '7/h', capacity: 10 }).peek('alice')).remaining).toBe(8)
  })

  it('is left alone if it has a later version', async () => {
    await client().set('spillway:api/api:alice', value(99, 0, [7, 3600, 0, 0, 0]))
    await expect(api({}).peek('alice')).rejects.toMatchObject({ code: 'SPILLWAY_STORE_UNAVAILABLE' })
    expect(await client().getBuffer('spillway:api/api:alice')).toEqual(value(99, 0, [7, 3600, 0, 0, 0]))
  })
})

describe('expiry', () => {
  it.each([
    ['when the bucket is full again', { rate: '1/h', capacity: 5 }, 2 * 3_600_000],
    [
      'a day later, where a new bucket would hold less',
      { rate: '1/h', capacity: 5, initial: 4 },
      3 * 3_600_000 + DAY_MS,
    ],
    ['after ten years at rate 0', { rate: '0/s', capacity: 5 }, 3653 * DAY_MS],
    ['after ten years at the latest', { rate: '0.000001/day', capacity: 5 }, 3654 * DAY_MS],
  ])('comes %s', async (_, options, expectedMs) => {
    await api(options).take('alice', 2)
    expect(Math.abs((await client().pttl('spillway:api/api:alice')) - expectedMs)).toBeLessThan(30_000)
  })

  it('is set on the marks that refunds and resets leave', async () => {
    const limiter = api({ rate: SLOW })
    await limiter.refund('alice')
    await limiter.reset('bob')
    const marks = await keys()
    expect(marks).toEqual([
      expect.stringMatching(/^spillway:!once:/),
      expect.stringMatching(/^spillway:!once:/),
    ])
    for (const key of marks) expect(await client().pttl(key)).toBeGreaterThan(0)
  })

  it('is not needed for a peek or a refusal, which store nothing', async () => {
    const limiter = api({ rate: SLOW })
    await limiter.peek('alice')
    expect((await limiter.take('bob', 2)).limits).toMatchObject([{ allowed: false }])
    expect(await keys()).toEqual([])
  })
})
