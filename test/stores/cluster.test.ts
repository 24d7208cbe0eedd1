import { beforeEach, describe, expect, it } from 'vitest'
import { getHashSlot as slotInTypeScript } from '../../packages/redis/src/slot.js'
import { startCluster } from '../support/redis/servers.js'
import { LIBRARIES, SETUPS } from './clients.js'
import {
  countAllowed,
  itConforms,
  limiterOn,
  SLOW,
  strictStore,
  times,
  useClient,
  useServer,
} from './fixtures.js'

const cluster = useServer(startCluster)
const onEachNode = (...command) => Promise.all(cluster.nodes.map((node) => node.command(...command)))
const slotOf = (key) => cluster.nodes[0].command('CLUSTER', 'KEYSLOT', key)
const slotsInUse = async () => new Set(await Promise.all((await onEachNode('KEYS', '*')).flat().map(slotOf)))

const BRACES = ['{a}', '{b}', '{}', '}{', '{', '}', 'x{c}y', '{{d}}']
const user = { name: 'user', key: (subject) => subject.user, rate: SLOW, capacity: 2 }
const tenant = { name: 'tenant', key: (subject) => subject.tenant, rate: SLOW, capacity: 3 }
const service = { name: 'service', key: 'global', rate: SLOW, capacity: 20 }

/** Each tenant has two users, who ask three times each. */
const requestsOf = (tenants) =>
  tenants.flatMap((name) => times(6, (index) => ({ tenant: name, user: `{${index % 2}}${name}` })))

beforeEach(() => onEachNode('FLUSHALL'))

describe.each(SETUPS)('a cluster through %s', (_, library, options) => {
  const client = useClient(() => library.cluster(cluster, options))

  it('spreads the keys of a single limit over all nodes', async () => {
    await onEachNode('SCRIPT', 'FLUSH')
    const limiter = limiterOn(strictStore(client()), { rate: SLOW })
    expect(
      await countAllowed(
        limiter,
        times(1200, (index) => `user-${index % 600}`),
      ),
    ).toBe(600)
    for (const size of await onEachNode('DBSIZE')) expect(size).toBeGreaterThan(140)
  })

  it('keeps user, tenant and global limits in one slot, whatever braces the keys hold', async () => {
    const limiter = limiterOn(strictStore(client()), { name: '{api}', limits: [user, tenant, service] })
    expect(await countAllowed(limiter, requestsOf(BRACES))).toBe(20)
    expect((await slotsInUse()).size).toBe(1)
  })
})

describe.each(LIBRARIES)('a cluster through $name', (library) => {
  const client = useClient(() => library.cluster(cluster))
  itConforms(() => strictStore(client()))

  it('spreads tenants over all nodes with shardBy, and holds each to its limit', async () => {
    const limiter = limiterOn(strictStore(client()), { limits: [user, tenant], shardBy: 'tenant' })
    const tenants = [...BRACES, ...times(52, (index) => `tenant-${index}`)]
    expect(await countAllowed(limiter, requestsOf(tenants))).toBe(60 * 3)
    for (const size of await onEachNode('DBSIZE')) expect(size).toBeGreaterThan(15)
  })

  it("refunds, peeks and resets on the tenant's shard", async () => {
    const limiter = limiterOn(strictStore(client()), { limits: [user, tenant], shardBy: 'tenant' })
    for (const name of BRACES) {
      const subject = { tenant: name, user: `${name}/alice` }
      const remaining = async () => (await limiter.peek(subject)).limits.map((limit) => limit.remaining)
      await limiter.take(subject, 2)
      await limiter.refund(subject, 1)
      expect(await remaining()).toEqual([1, 2])
      await limiter.reset(subject, { limit: 'user' })
      expect(await remaining()).toEqual([2, 2])
    }
  })
})

describe('the choice of slot', () => {
  const client = useClient(() => LIBRARIES[0].cluster(cluster))

  it("is not the client's, even if all its keys carry one hash tag", async () => {
    const limiter = limiterOn(strictStore(client()), { rate: SLOW })
    await countAllowed(
      limiter,
      times(200, (index) => `{chosen}${index}`),
    )
    const slots = await slotsInUse()
    expect(slots.size).toBe(16)
    expect(slots).not.toContain(await slotOf('chosen'))
  })

  it("is the operator's, if the prefix has a hash tag", async () => {
    const limiter = limiterOn(strictStore(client(), { prefix: '{limits}:' }), { rate: SLOW })
    expect(await countAllowed(limiter, BRACES)).toBe(BRACES.length)
    expect([...(await slotsInUse())]).toEqual([await slotOf('limits')])
  })

  it.each(['spillway:{u0}', 'app:{limits}:{qp}', 'a{b:{ha}', '{größe}'])(
    'is known to the store for %s',
    async (start) => {
      expect(slotInTypeScript(start)).toBe(await slotOf(`${start}key`))
    },
  )

  it('is refused at setup where a global limit would span the shards', () => {
    const options = { limits: [user, tenant, service], shardBy: 'tenant' }
    expect(() => limiterOn(strictStore(client()), options)).toThrow(/global limit 'service'/)
  })
})

describe.each(LIBRARIES)('one node through a plain client of $name', (library) => {
  const client = useClient(() => library.single(cluster.nodes[2]))

  it('says to use a cluster client', async () => {
    const limiter = limiterOn(strictStore(client()))
    limiter.on('storeError', () => {})
    await expect(limiter.peek('k')).rejects.toThrow('cluster client')
  })
})
