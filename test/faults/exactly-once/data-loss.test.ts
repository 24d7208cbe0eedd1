// Running processes restore the quota usage that a store has lost, and never undo a deliberate decrease.
import { describe, expect, it } from 'vitest'
import { DATA_LOSSES } from './data-losses.js'
import { DEPLOYMENTS, NODE_CLUSTER } from './deployments.js'
import {
  createFleet,
  createKeys,
  createTestStack,
  getTargets,
  KEY,
  startServer,
  sumNumbers,
  UNAVAILABLE,
  useDeployments,
  waitForStore,
  WAIT_OPTIONS,
} from './fleet.js'
import { waitUntil } from '../../support/wait.js'

/** SQLite has neither replicas nor eviction, so its store keeps no receipts. */
const QUOTA_LOSSES = DATA_LOSSES.filter(({ name }) => !name.startsWith('SQLite'))
const QUOTA = { rate: '100/month' }
/** With a long timeout the store decides each take, and with `'allow'` no refusal can come from an outage. */
const STORE_OPTIONS = { timeout: '5s', onError: 'allow' }
const TENANTS = createKeys(24)
const [EXHAUSTED_TENANTS, PARTIAL_TENANTS] = [TENANTS.slice(0, 12), TENANTS.slice(12)]

const takeFromEach = (member, keys, cost) => Promise.all(keys.map((key) => member.take(key, cost)))
const getDistinctUsed = async (member, keys) => [
  ...new Set(await Promise.all(keys.map((key) => member.getUsed(key)))),
]

async function countRestoredKeys(members) {
  const errors = (await Promise.all(members.map((member) => member.getStoreErrors()))).flat()
  const reports = errors.filter(({ restoredKeys }) => restoredKeys !== undefined)
  for (const report of reports) expect(report).toMatchObject(UNAVAILABLE)
  return sumNumbers(reports.map(({ restoredKeys }) => restoredKeys))
}

/** One loss of data serves all the clients of a deployment, as some take seconds. */
async function expectRestoration({ deployment, serverOptions, prepare, loseData }, context) {
  const stack = createTestStack(context)
  const server = await startServer(deployment, stack, serverOptions)
  const fleets = await Promise.all(
    deployment.clients.map(async (client) => {
      const { observer, addMember } = await createFleet(client, server, stack, QUOTA)
      return {
        name: client.name,
        observer,
        members: await Promise.all([addMember(STORE_OPTIONS), addMember(STORE_OPTIONS)]),
      }
    }),
  )
  const mapFleets = (action) => Promise.all(fleets.map(action))

  await mapFleets(({ members }) => takeFromEach(members[0], TENANTS, 10))
  await prepare?.(server)
  await mapFleets(async ({ members: [first, second] }) => {
    await takeFromEach(second, EXHAUSTED_TENANTS, 90)
    await takeFromEach(second, PARTIAL_TENANTS, 30)
    expect(await getDistinctUsed(first, TENANTS)).toEqual([100, 40])
  })

  await loseData(server, fleets[0].observer)

  const outcomes = await mapFleets(async ({ name, observer, members }) => {
    // These keys reach every node of a cluster.
    const probeKeys = createKeys(32).map((key) => key.replace('tenant', 'probe'))
    for (const member of [...members, observer])
      await waitUntil(() => getDistinctUsed(member, probeKeys), { ...WAIT_OPTIONS, timeout: 40_000 })
    const admittedCounts = await Promise.all(
      members.flatMap((member) => [
        member.countAdmitted(EXHAUSTED_TENANTS),
        member.countAdmitted(PARTIAL_TENANTS),
      ]),
    )
    await Promise.all(members.map((member) => waitForStore(member)))
    return {
      name,
      admittedCounts,
      // The observer has never read these keys, so it can only report what the store holds.
      exhaustedUsed: await getDistinctUsed(observer, EXHAUSTED_TENANTS),
      partialUsed: await getDistinctUsed(observer, PARTIAL_TENANTS),
      isReported: (await countRestoredKeys(members)) > 0,
    }
  })
  expect(outcomes).toEqual(
    fleets.map(({ name }) => ({
      name,
      admittedCounts: [0, 12, 0, 12],
      exhaustedUsed: [100],
      partialUsed: [42],
      isReported: true,
    })),
  )
}

describe('two running processes restore usage once', { timeout: 90_000 }, () => {
  const [primaryLosses, serverLosses] = [true, false].map((isPrimary) =>
    QUOTA_LOSSES.filter(({ deployment }) => (deployment === NODE_CLUSTER) === isPrimary),
  )
  it.concurrent.for(serverLosses)('after $cause, on $name', expectRestoration)
  // A process can run only one serveClusterStore() at a time.
  it.for(primaryLosses)('after $cause, on $name', expectRestoration)
})

describe("another process's decrease", () => {
  const startFleet = useDeployments(DEPLOYMENTS)

  it.concurrent.for(getTargets(DEPLOYMENTS))('is not undone, on $name', async (target, context) => {
    const { observer, addMember } = await startFleet(target, context, QUOTA)
    const [writer, reader] = await Promise.all([addMember(STORE_OPTIONS), addMember(STORE_OPTIONS)])
    const decreases = {
      reset: (key) => writer.reset(key),
      resetAndTake: async (key) => (await writer.reset(key), writer.take(key, 5)),
      settleToZero: (_key, decision) => decision.settle(0),
      settleLower: (_key, decision) => decision.settle(20),
      refund: (key) => writer.refund(key, 100),
    }
    const used = {}
    for (const [name, decrease] of Object.entries(decreases)) {
      const key = `${KEY}-${name}`
      const decision = await writer.acquire(key, 100)
      expect(await reader.getUsed(key)).toBe(100)
      await decrease(key, decision)
      expect((await reader.take(key, 1)).allowed).toBe(true)
      await waitForStore(reader)
      used[name] = await observer.getUsed(key)
    }
    expect(used).toEqual({ reset: 1, resetAndTake: 6, settleToZero: 1, settleLower: 21, refund: 1 })
    expect(await countRestoredKeys([writer, reader, observer])).toBe(0)
  })
})
