import { fork } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { fileRedis, libraries } from './fixtures.js'

const port = fileRedis()

/** Starts a process for each of `members`, on the client libraries in turn. */
function startFleet(sizes, members) {
  const limit = { name: randomUUID(), ...sizes }
  return Promise.all(
    members.map(async (member, index) => {
      const settings = { library: libraries[index % libraries.length].name, port: port(), limit, ...member }
      const child = fork(join(import.meta.dirname, 'fleet-member.js'), [JSON.stringify(settings)], {
        execArgv: [],
      })
      onTestFinished(() => void child.kill())
      await once(child, 'message')
      return child
    }),
  )
}

async function admittedBy(fleet, count, inFlight) {
  for (const child of fleet) child.send({ count, inFlight })
  const replies = await Promise.all(fleet.map((child) => once(child, 'message')))
  return replies.reduce((sum, [allowed]) => sum + allowed, 0)
}

it('admits exactly 1,000 when four processes race 20,000 requests', async () => {
  const fleet = await startFleet({ rate: '1/day', capacity: 1000 }, [{}, {}, {}, {}])
  expect(await admittedBy(fleet, 5000, 16)).toBe(1000)
})

it('admits exactly 5 of 200 simultaneous requests, and lets the processes exit after close', async () => {
  const fleet = await startFleet({ rate: '1/day', capacity: 5 }, [{}, {}])
  expect(await admittedBy(fleet, 100, 100)).toBe(5)
  for (const child of fleet) child.disconnect()
  const exits = await Promise.all(fleet.map((child) => once(child, 'exit')))
  expect(exits.map(([code]) => code)).toEqual([0, 0])
})

it("ignores the processes' own clocks", async () => {
  const fleet = await startFleet({ rate: '1/min', capacity: 4 }, [{ skewMs: -600_000 }, { skewMs: 600_000 }])
  let allowed = 0
  for (let turn = 0; turn < 20; turn++) allowed += await admittedBy([fleet[turn % 2]], 1, 1)
  expect(allowed).toBe(4)
})
