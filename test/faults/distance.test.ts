// Servers that are far away, with processes that start cold and networks that stall.
import { storeConformance } from '@spillway/core/testing'
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { backends, postgres, STRICT } from '../support/backends.js'
import * as library from '../support/library.js'
import { startMember } from '../support/member.js'
import { startRelay } from '../support/relay-server.js'
import { relayTo } from '../support/relay.js'
import { remainingFor, useBackend } from './either-server.js'
import { admitted, countAllowed, remaining } from './fixtures.js'

const sum = (numbers) => numbers.reduce((total, number) => total + number)

describe.each(backends)('$name', (backend) => {
  const { server, share } = useBackend(backend)

  /** Three processes with default options, which have yet to connect. */
  async function startFleet(limit, roundTripMs) {
    const relay = await relayTo(server().port, { roundTripMs })
    const members = await Promise.all([1, 2, 3].map(() => startMember(backend, relay.port)))
    onTestFinished(() => Promise.all(members.map((member) => member.stop())))
    const onAll = (use) => Promise.all(members.map((member) => use(member.limiter(limit))))
    const admittedBy = (key, count) => onAll(async (each) => countAllowed(await each.takeAtOnce(key, count)))
    return { relay, members, onAll, admittedBy }
  }

  const farMs = backend === postgres ? 100 : 300
  it(`is exact ${farMs} ms away, once warm`, async () => {
    const { join } = share({ rate: '1/day', capacity: 20 })
    const both = await Promise.all([1, 2].map(() => join({}, { roundTripMs: farMs })))
    const counts = []
    for (let round = 0; round < 3; round++)
      counts.push(...(await Promise.all(both.map((limiter) => admitted(limiter, 'alice', 6)))))
    expect(sum(counts)).toBe(20)
    expect(both.flatMap(({ errors }) => errors)).toEqual([])
  })

  it('refuses a drained key to processes that are still connecting', async () => {
    const { limit, observer } = share({ rate: '1/day', capacity: 10 })
    await observer.take('alice', 10)
    const { relay, onAll, admittedBy } = await startFleet(limit, 20)
    relay.handshakeMs = 600
    expect(await admittedBy('alice', 16)).toEqual([0, 0, 0])
    expect(await onAll((each) => each.outages())).toEqual([0, 0, 0])
  })

  it('keeps the count of several processes through stalls, less what a dead one owed', async () => {
    const { limit, observer } = share({ rate: '1/day', capacity: 100 })
    await observer.take('spent', 100)
    const { relay, members, onAll, admittedBy } = await startFleet(limit, 20)
    await onAll((each) => remainingFor(each, 'spent'))

    async function stallWhileTaking() {
      relay.stall()
      expect(await admittedBy('alice', 5)).toEqual([5, 5, 5])
      expect(await onAll(async (each) => (await each.stats()).storeDown)).toEqual([true, true, true])
      expect(await admittedBy('spent', 5)).toEqual([0, 0, 0])
    }
    async function resumeAndExpect(left) {
      relay.resume()
      await onAll((each) => remainingFor(each, 'alice'))
      expect(await remaining(observer, 'alice')).toBe(left)
    }

    await stallWhileTaking()
    await resumeAndExpect(85)
    await stallWhileTaking()
    await resumeAndExpect(70)
    // The outage begins first, so that the doomed process leaves no take on its way to the server.
    relay.stall()
    await onAll((each) => expect(each.peek('alice')).rejects.toThrow())
    await stallWhileTaking()
    await members.pop().stop()
    await resumeAndExpect(60)
  })

  describe('4 ms away', () => {
    let client
    beforeAll(async () => {
      const relay = await startRelay(server().port, { roundTripMs: 4 })
      client = backend.connect(relay.port)
      return async () => {
        await backend.disconnect(client)
        relay.stop()
      }
    })
    for (const { name, run } of storeConformance(() => backend.store(library, client, STRICT))) it(name, run)
  })
})
