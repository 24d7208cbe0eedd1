// The bounds on pending writes and on held slots. Both are enforced in core, so one client of each store is enough.
import { expect, it } from 'vitest'
import { STRICT } from '../../support/backends.js'
import { NODE_CLUSTER, POSTGRES, REDIS, SQLITE_DEPLOYMENTS } from './deployments.js'
import { createKeys, getLostWrites, KEY, startOutage, useDeployments, waitForStore } from './fleet.js'

const MAX_PENDING_WRITES = 250_000
const MAX_HELD_SLOTS = 50_000
const CHUNK_SIZE = 10_000
const SAMPLE_INTERVAL = 101

const deployments = [REDIS, POSTGRES, SQLITE_DEPLOYMENTS[0], NODE_CLUSTER]
const startFleet = useDeployments(deployments)
const targets = deployments.map((deployment) => ({
  name: deployment.name,
  deployment,
  client: deployment.clients[0],
}))

it.for(targets)(
  'stores or reports the charge of each key in a large outage, on $name',
  { timeout: 120_000 },
  async (target, context) => {
    // One store goes past the log's bound. The others have enough keys for many batches.
    const keys = createKeys(target.deployment === REDIS ? MAX_PENDING_WRITES + CHUNK_SIZE : CHUNK_SIZE)
    const { observer, addMember } = await startFleet(target, context, {
      limits: [{ name: 'monthly', rate: '100/month' }],
    })
    const member = await addMember()
    await startOutage(member)
    for (let start = 0; start < keys.length; start += CHUNK_SIZE)
      expect(await member.countAdmitted(keys.slice(start, start + CHUNK_SIZE))).toBe(CHUNK_SIZE)
    const { pendingWrites } = await member.stats()
    member.faults.resume()
    await waitForStore(member, 90_000)

    const lostWrites = await getLostWrites(member)
    const lostKeys = new Set(lostWrites.map(({ key }) => key))
    const sampledKeys = keys.filter((_, index) => index % SAMPLE_INTERVAL === 0)
    const totals = await Promise.all(
      sampledKeys.map(async (key) => (await observer.getUsed(key)) + Number(lostKeys.has(key))),
    )
    expect(totals.filter((total) => total !== 1).length).toBe(0)

    expect(pendingWrites).toBe(Math.min(keys.length, MAX_PENDING_WRITES))
    expect([lostWrites.length, lostKeys.size]).toEqual(Array(2).fill(keys.length - pendingWrites))
    expect(
      lostWrites.find(({ limit, amount, isUncertain }) => limit !== 'monthly' || amount !== 1 || isUncertain),
    ).toBeUndefined()
  },
)

it.for(targets)(
  'holds at most 50,000 of 60,000 simultaneous slots, on $name',
  { timeout: 120_000 },
  async (target, context) => {
    const { observer, addMember } = await startFleet(target, context, { concurrent: 1_000_000 })
    const member = await addMember(STRICT)
    expect(await member.countAdmitted(Array(60_000).fill(KEY))).toBe(MAX_HELD_SLOTS)
    expect(await member.stats()).toMatchObject({ slotsInUse: MAX_HELD_SLOTS })
    expect(await observer.getUsed(KEY)).toBe(MAX_HELD_SLOTS)
    await member.close()
    expect(await observer.getUsed(KEY)).toBe(0)
  },
)
