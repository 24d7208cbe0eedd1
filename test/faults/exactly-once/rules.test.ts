// An operator's rules apply exactly once, and outlast a store's loss of data.
import { describe, expect, it } from 'vitest'
import { DATA_LOSSES } from './data-losses.js'
import { POSTGRES, REDIS, REDIS_CLUSTER, REDIS_SENTINEL } from './deployments.js'
import {
  createFleet,
  createTestStack,
  getTargets,
  KEY,
  startServer,
  useDeployments,
  WAIT_OPTIONS,
} from './fleet.js'
import { waitUntil } from '../../support/wait.js'

const QUOTA = { rate: '100/month' }
const NETWORKED = [REDIS, REDIS_CLUSTER, REDIS_SENTINEL, POSTGRES]
const openFleet = useDeployments(NETWORKED)

const listRuleIds = async ({ admin }) => (await admin.overrides()).map(({ id }) => id)
const getCapacity = async (member) => (await member.usage(KEY))[0].capacity

/** A board has no expiry, so it is never evicted. */
const ROLLBACKS = DATA_LOSSES.filter(({ cause }) => !cause.startsWith('eviction'))

it.concurrent.for(ROLLBACKS)(
  'keeps the newer rules on $name after $cause, and reports it',
  { timeout: 90_000 },
  async ({ deployment, prepare, loseData }, context) => {
    const stack = createTestStack(context)
    const server = await startServer(deployment, stack)
    const fleets = await Promise.all(
      deployment.clients.map(async (client) => {
        const { observer, addMember } = await createFleet(client, server, stack, QUOTA)
        const members = await Promise.all([addMember(), addMember()])
        return { observer, members, lifted: await members[0].admin.block('lifted') }
      }),
    )
    await prepare?.(server)
    for (const fleet of fleets) {
      const { admin } = fleet.members[0]
      await admin.lift(fleet.lifted.id)
      fleet.ruleIds = [(await admin.block('blocked')).id, (await admin.grant(KEY, { tokens: 5 })).id]
      expect(await listRuleIds(fleet.members[1])).toEqual(fleet.ruleIds)
    }
    await loseData(server)

    for (const { observer, members, ruleIds } of fleets) {
      // The observer reads its first rules only now, so it has nothing to restore.
      for (const member of [...members, observer])
        await waitUntil(async () => expect(await listRuleIds(member)).toEqual(ruleIds), {
          ...WAIT_OPTIONS,
          timeout: 30_000,
        })
      const errors = (await Promise.all(members.map((member) => member.getStoreErrors()))).flat()
      expect(errors.filter(({ message }) => message.includes('Rules and lifts restored'))).toHaveLength(1)
    }
  },
)

describe.concurrent.each(getTargets(NETWORKED))('$name', (target) => {
  it('applies a grant once when its connection is reset', async (context) => {
    const { observer, addMember } = await openFleet(target, context, QUOTA)
    const operator = await addMember()
    await Promise.all([operator, observer].map(listRuleIds))
    operator.faults.holdRepliesAfter('tokens')
    const granting = operator.admin.grant(KEY, { tokens: 5 })
    await waitUntil(async () => expect(await listRuleIds(observer)).toHaveLength(1), WAIT_OPTIONS)
    operator.faults.resetConnections()
    operator.faults.resume()
    const { id } = await granting
    expect([await listRuleIds(observer), await getCapacity(observer)]).toEqual([[id], 105])
  })

  it('withdraws a grant that it could not confirm, so that a repeat elsewhere applies once', async (context) => {
    const { observer, addMember } = await openFleet(target, context, QUOTA)
    const operator = await addMember()
    await Promise.all([operator, observer].map(listRuleIds))
    operator.faults.holdRepliesAfter('tokens')
    await expect(operator.admin.grant(KEY, { tokens: 5 })).rejects.toThrow('did not answer')
    const { id } = await observer.admin.grant(KEY, { tokens: 5 })
    operator.faults.resume()
    await waitUntil(async () => expect(await listRuleIds(observer)).toEqual([id]), WAIT_OPTIONS)
    expect(await getCapacity(observer)).toBe(105)
  })
})
