// Builds fleets on the deployments, for tests that run concurrently.
import { randomUUID } from 'node:crypto'
import { beforeAll, expect } from 'vitest'
import { STRICT } from '../../support/backends.js'
import { waitUntil } from '../../support/wait.js'

export const KEY = 'tenant-7'
export const UNAVAILABLE = { code: 'SPILLWAY_STORE_UNAVAILABLE' }
export const POLICIES = ['local', 'allow', 'deny']

export const WAIT_OPTIONS = { timeout: 15_000, interval: 20 }
export const createKeys = (count) => Array.from({ length: count }, (_, index) => `tenant-${index}`)
export const sumNumbers = (numbers) => numbers.reduce((sum, number) => sum + number, 0)

/** Each client of each deployment. */
export const getTargets = (deployments) =>
  deployments.flatMap((deployment) =>
    deployment.clients.map((client) => ({
      name: `${deployment.name} with ${client.name}`,
      deployment,
      client,
    })),
  )

/** A stack that is disposed of when the test of `context` ends. */
export function createTestStack(context) {
  const stack = new AsyncDisposableStack()
  context.onTestFinished(() => stack.disposeAsync(), 30_000)
  return stack
}

export async function startServer(deployment, stack, options) {
  return stack.adopt(await deployment.start(options), (server) => server.stop())
}

/**
 * Returns `{ observer, addMember }` for one limit. `addMember(storeOptions)` resolves with a connected limiter that has a
 * store of its own, its `faults`, and `addLimiter(options)` for another limiter on that store. `observer` is a member
 * with a long timeout, into whose connection no test injects a fault.
 */
export async function createFleet(client, server, stack, limitOptions) {
  const name = randomUUID()

  async function addMember(storeOptions = {}) {
    const { limiter: createLimiter, faults } = await client.startMember(server, storeOptions, stack)
    function addLimiter(options) {
      const limiter = createLimiter(options)
      stack.defer(() => (faults.resume(), limiter.close()))
      return { ...limiter, faults, addLimiter }
    }
    const member = addLimiter({ name, ...limitOptions })
    await waitForStore(member)
    return member
  }

  return { observer: await addMember(STRICT), addMember }
}

/** Starts one server of each deployment for the file. Returns `(target, context, limitOptions) => fleet`. */
export function useDeployments(deployments) {
  const servers = new Map()
  beforeAll(async () => {
    const stack = new AsyncDisposableStack()
    const shared = deployments.filter(({ hasServerPerFleet }) => !hasServerPerFleet)
    await Promise.all(
      shared.map(async (deployment) => servers.set(deployment, await startServer(deployment, stack))),
    )
    return () => stack.disposeAsync()
  }, 60_000)

  return async ({ deployment, client }, context, limitOptions) => {
    const stack = createTestStack(context)
    const server = servers.get(deployment) ?? (await startServer(deployment, stack))
    return createFleet(client, server, stack, limitOptions)
  }
}

/** Waits until the store answers `member`, and has acknowledged all of its writes. It reads no tenant's key. */
export function waitForStore(member, timeout) {
  return waitUntil(
    async () => {
      await member.usage('probe')
      const { storeDown, pendingWrites } = await member.stats()
      expect(storeDown).toBe(false)
      expect(pendingWrites).toBeFalsy()
    },
    { ...WAIT_OPTIONS, timeout: timeout },
  )
}

/** Stalls the store for each of `members`, and waits until each has detected the outage. */
export async function startOutage(...members) {
  for (const { faults } of members) faults.stall()
  await Promise.all(members.map((member) => expect(member.usage(KEY)).rejects.toThrow()))
}

export async function endOutage(...members) {
  for (const { faults } of members) faults.resume()
  await Promise.all(members.map((member) => waitForStore(member)))
}

/** Every entry of `lostWrites` that `member` has reported. */
export async function getLostWrites(member) {
  const errors = (await member.getStoreErrors()).filter(({ lostWrites }) => lostWrites !== undefined)
  for (const error of errors) expect(error).toMatchObject(UNAVAILABLE)
  return errors.flatMap(({ lostWrites }) => lostWrites)
}
