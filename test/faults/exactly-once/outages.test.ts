// A quota records exactly what callers were told, and a slot is freed exactly once, through stalls and lost replies.
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, it } from 'vitest'
import { DEPLOYMENTS, NODE_CLUSTER, SQLITE_DEPLOYMENTS } from './deployments.js'
import {
  endOutage,
  getLostWrites,
  getTargets,
  KEY,
  POLICIES,
  startOutage,
  sumNumbers,
  useDeployments,
  waitForStore,
  WAIT_OPTIONS,
} from './fleet.js'
import { waitUntil } from '../../support/wait.js'

const STALL_MS = 600
/** For a test in which a write has to reach the server before its deadline, on a busy machine too. */
const STORE_OPTIONS = { timeout: '1s' }
const QUOTA = { rate: '1000000/month' }

const startFleet = useDeployments(DEPLOYMENTS)
const targets = getTargets(DEPLOYMENTS)
/** SQLite is called synchronously, so it has no reply that could be late. */
const remoteTargets = targets.filter(({ deployment }) => !SQLITE_DEPLOYMENTS.includes(deployment))
/** An IPC channel cannot be reset and reopened. */
const networkTargets = remoteTargets.filter(({ deployment }) => deployment !== NODE_CLUSTER)

const withPolicies = (list) => list.flatMap((target) => POLICIES.map((onError) => ({ ...target, onError })))
/** Every policy with a deployment's first client, and the default policy with its other clients. */
const withPoliciesPerDeployment = (list) =>
  withPolicies(list).filter(
    ({ deployment, client, onError }) => onError === 'local' || client === deployment.clients[0],
  )
const acquireAtOnce = (member, count, cost = 1) =>
  Promise.all(Array.from({ length: count }, () => member.acquire(KEY, cost)))
const countAllowed = (decisions) => decisions.filter(({ allowed }) => allowed).length

/** Calls `write` with the replies to `member` held, and waits until the server has run some of it. Returns `{ result }`, a promise. */
async function runWithReplyHeld(member, observer, write) {
  // Opens the connection to the node of `KEY`, as a handshake would wait for a held reply.
  await waitUntil(() => member.usage(KEY), WAIT_OPTIONS)
  await waitForStore(member)
  const usedBefore = await observer.getUsed(KEY)
  member.faults.holdReplies()
  const result = write()
  await waitUntil(async () => expect(await observer.getUsed(KEY)).not.toBe(usedBefore), WAIT_OPTIONS)
  return { result }
}

/** Starts a stall of at least `STALL_MS`. Calls half of `writes` before the members detect it, and half after. */
async function writeInStall(members, writes) {
  const callHalf = (parity) =>
    Promise.all(writes.filter((_, index) => index % 2 === parity).map((write) => write()))
  await Promise.all([startOutage(...members).then(() => callHalf(1)), callHalf(0), sleep(STALL_MS)])
}

function discardReplies({ faults }) {
  faults.resetConnections()
  faults.resume()
}

/** Loads what the server needs to write `KEY`, so that the next write takes one round trip. */
async function prepareKey(member) {
  await waitUntil(() => member.usage(KEY), WAIT_OPTIONS)
  const decision = await member.acquire(KEY)
  await decision.settle(0)
  await decision.release()
  await waitForStore(member)
}

// Not concurrent with the other suites, whose load would delay the probes.
describe('a stall with slots held', () => {
  it.concurrent.for(targets)(
    'frees the slots released in it within a second of its end, on $name',
    async (target, context) => {
      const { observer, addMember } = await startFleet(target, context, { key: 'global', concurrent: 20 })
      const members = await Promise.all([addMember(), addMember()])
      const slots = (await Promise.all(members.map((member) => acquireAtOnce(member, 10)))).flat()
      await Promise.all(members.map((member) => waitForStore(member)))
      expect(await observer.getUsed(KEY)).toBe(20)

      await writeInStall(
        members,
        slots.slice(1).map((slot) => () => slot.release()),
      )
      for (const { faults } of members) faults.resume()
      // The members make no further call.
      await sleep(1000)
      expect(await observer.getUsed(KEY)).toBe(1)
      expect(await observer.countAdmitted(Array(25).fill(KEY))).toBe(19)
    },
  )
})

describe.concurrent('an outage of more than 10 s after a lost reply', { timeout: 60_000 }, () => {
  it('records takes and a settle once, on every server and client', async (context) => {
    async function getUsedAfterOutage(target) {
      const { observer, addMember } = await startFleet(target, context, QUOTA)
      const member = await addMember(STORE_OPTIONS)
      await prepareKey(member)
      const decision = await member.acquire(KEY, 4000)
      const { result } = await runWithReplyHeld(member, observer, () =>
        Promise.all([decision.settle(100), acquireAtOnce(member, 20, 100)]),
      )
      member.faults.stall()
      member.faults.resetConnections()
      expect(countAllowed((await result)[1])).toBe(20)
      await sleep(12_000)
      member.faults.resume()
      await waitForStore(member, 30_000)
      return [target.name, await observer.getUsed(KEY)]
    }
    expect(await Promise.all(networkTargets.map(getUsedAfterOutage))).toEqual(
      networkTargets.map(({ name }) => [name, 2100]),
    )
  })
})

describe.concurrent('a stall', () => {
  it.for(withPoliciesPerDeployment(targets))(
    "records each settle and charge under '$onError', on $name",
    async (target, context) => {
      const { observer, addMember } = await startFleet(target, context, QUOTA)
      const member = await addMember({ onError: target.onError })
      const decisions = []
      await waitUntil(async () => {
        decisions.push(
          ...(await acquireAtOnce(member, 11 - decisions.length, 4000)).filter(({ allowed }) => allowed),
        )
        expect(decisions).toHaveLength(11)
      }, WAIT_OPTIONS)

      const [charged, ...settled] = decisions
      const charge = () => charged.charge(7)
      await writeInStall([member], [charge, charge, ...settled.map((decision) => () => decision.settle(100))])
      await endOutage(member)
      expect(await observer.getUsed(KEY)).toBe(4014 + 1000)
      expect(await getLostWrites(member)).toEqual([])
    },
  )

  it.for(withPoliciesPerDeployment(targets))(
    "records what two processes admit under '$onError', on $name",
    async (target, context) => {
      const { onError } = target
      const { observer, addMember } = await startFleet(target, context, { rate: '100/month' })
      const members = await Promise.all([addMember({ onError }), addMember({ onError })])
      await observer.take(KEY, 18)
      for (const member of members) await waitUntil(() => member.usage(KEY), WAIT_OPTIONS)

      await startOutage(...members)
      const admittedCounts = await Promise.all(
        members.map((member) => member.countAdmitted(Array(120).fill(KEY))),
      )
      expect(admittedCounts).toEqual(Array(2).fill({ local: 82, allow: 120, deny: 0 }[onError]))
      const statsInOutage = await members[0].stats()
      await endOutage(...members)

      expect(await observer.getUsed(KEY)).toBe(18 + sumNumbers(admittedCounts))
      if (onError !== 'deny') expect(statsInOutage).toMatchObject({ storeDown: true, pendingWrites: 1 })
      expect(await members[0].stats()).toMatchObject({ pendingWrites: 0 })
    },
  )
})

describe.concurrent.each([
  { fault: 'a lost reply', faultTargets: networkTargets, endFault: discardReplies },
  {
    fault: 'a reply after the timeout',
    faultTargets: remoteTargets,
    endFault: async ({ faults }, result) => (await result, faults.resume()),
  },
])('$fault', ({ faultTargets, endFault }) => {
  async function runWithFault(member, observer, write) {
    const { result } = await runWithReplyHeld(member, observer, write)
    await endFault(member, result)
    await result
    await waitForStore(member)
    return result
  }

  it.for(withPolicies(faultTargets))(
    "records only the admitted takes under '$onError', on $name",
    async (target, context) => {
      const { observer, addMember } = await startFleet(target, context, QUOTA)
      const member = await addMember({ ...STORE_OPTIONS, onError: target.onError })
      await prepareKey(member)
      const decisions = await runWithFault(member, observer, () => acquireAtOnce(member, 20, 100))
      if (target.onError !== 'deny') expect(countAllowed(decisions)).toBe(20)
      expect(await observer.getUsed(KEY)).toBe(100 * countAllowed(decisions))
    },
  )

  it.for(faultTargets)('applies a settle and a charge once, on $name', async (target, context) => {
    const { observer, addMember } = await startFleet(target, context, QUOTA)
    const member = await addMember(STORE_OPTIONS)
    await prepareKey(member)
    const [settled, charged] = await acquireAtOnce(member, 2, 4000)
    await waitForStore(member)
    await runWithFault(member, observer, () => charged.charge(7))
    expect(await observer.getUsed(KEY)).toBe(8007)
    await runWithFault(member, observer, () => settled.settle(100))
    expect(await observer.getUsed(KEY)).toBe(4107)
  })

  it.for(withPoliciesPerDeployment(faultTargets))(
    "neither leaks a slot nor frees one twice under '$onError', on $name",
    async (target, context) => {
      const { observer, addMember } = await startFleet(target, context, { concurrent: 50 })
      const member = await addMember({ ...STORE_OPTIONS, onError: target.onError })
      await prepareKey(member)
      await acquireAtOnce(observer, 10)

      const slots = await runWithFault(member, observer, () => acquireAtOnce(member, 5))
      await Promise.all(slots.map((slot) => slot.release()))
      await waitForStore(member)
      expect(await observer.getUsed(KEY)).toBe(10)

      const slot = await waitUntil(async () => {
        const decision = await member.acquire(KEY)
        expect(decision.allowed).toBe(true)
        return decision
      }, WAIT_OPTIONS)
      await waitUntil(async () => expect(await observer.getUsed(KEY)).toBe(11), WAIT_OPTIONS)
      await runWithFault(member, observer, () => slot.release())
      expect(await observer.getUsed(KEY)).toBe(10)
    },
  )
})

describe.concurrent('close() in an outage', { timeout: 120_000 }, () => {
  it.for(targets)('stores the pending writes if the store returns, on $name', async (target, context) => {
    const { observer, addMember } = await startFleet(target, context, { rate: '100/month' })
    const member = await addMember()
    await startOutage(member)
    expect(await member.countAdmitted(Array(30).fill(KEY))).toBe(30)

    const closing = member.close()
    await sleep(STALL_MS)
    member.faults.resume()
    await closing
    expect(await observer.getUsed(KEY)).toBe(30)
    expect(await getLostWrites(member)).toEqual([])
  })

  it("reports its own pending writes after 5 s, and leaves another limiter's, on every store and client", async (context) => {
    async function closeInOutage(target) {
      const { observer, addMember } = await startFleet(target, context, {
        limits: [{ name: 'monthly', ...QUOTA }],
      })
      const member = await addMember()
      const siblingOptions = { name: `sibling of ${target.name}`, ...QUOTA }
      const sibling = member.addLimiter(siblingOptions)
      const decision = await member.acquire('settled', 4000)
      await waitForStore(member)

      await startOutage(member)
      await Promise.all([
        member.take(KEY, 2.5),
        member.take(KEY, 10),
        decision.settle(100),
        sibling.take(KEY, 9),
      ])
      await member.close()
      const lostWrites = (await getLostWrites(member)).toSorted((a, b) => a.amount - b.amount)
      await endOutage(sibling)
      return {
        name: target.name,
        lostWrites: lostWrites.map(({ limit, key, amount }) => ({ limit, key, amount })),
        // A write that the server ran after all must have been reported as uncertain.
        areCertainWritesAbsent:
          (lostWrites[0]?.isUncertain || (await observer.getUsed('settled')) === 4000) &&
          (lostWrites[1]?.isUncertain || (await observer.getUsed(KEY)) === 0),
        siblingUsed: await observer.addLimiter(siblingOptions).getUsed(KEY),
        siblingLostWrites: await getLostWrites(sibling),
      }
    }
    expect(await Promise.all(targets.map(closeInOutage))).toEqual(
      targets.map(({ name }) => ({
        name,
        lostWrites: [
          { limit: 'monthly', key: 'settled', amount: -3900 },
          { limit: 'monthly', key: KEY, amount: 12.5 },
        ],
        areCertainWritesAbsent: true,
        siblingUsed: 9,
        siblingLostWrites: [],
      })),
    )
  })

  it('reports a write whose reply never arrived as uncertain, on every server and client', async (context) => {
    async function closeWithoutReply(target) {
      const { observer, addMember } = await startFleet(target, context, {
        limits: [{ name: 'monthly', ...QUOTA }],
      })
      const member = await addMember(STORE_OPTIONS)
      await prepareKey(member)
      const { result } = await runWithReplyHeld(member, observer, () => member.take(KEY, 40))
      member.faults.stall()
      await result
      await member.close()
      return [target.name, await getLostWrites(member)]
    }
    expect(await Promise.all(remoteTargets.map(closeWithoutReply))).toMatchObject(
      remoteTargets.map(({ name }) => [
        name,
        [{ limit: 'monthly', key: KEY, amount: 40, isUncertain: true }],
      ]),
    )
  })
})
