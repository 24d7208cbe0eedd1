// An outage goes on from what each process last saw, and what it admitted is charged afterwards.
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, it, onTestFinished } from 'vitest'
import { backends, redis } from '../support/backends.js'
import { beginOutage, endOutage, remainingFor, useBackend } from './either-server.js'
import { admitted, keysOf, remaining, WAIT_OPTIONS } from './fixtures.js'
import { waitUntil } from '../support/wait.js'

const FIFTY = { rate: '1/day', capacity: 50 }
const LOGIN = { rate: '5/15min', ban: { after: 3, within: '15min', for: '1h' } }
const HOUR_MS = 3_600_000

const onEach = (limiters, use) => Promise.all(limiters.map(use))
const isBanned = ({ limits }) => limits[0].banned === true

/** A connection that has yet to open would wait for its handshake, and the server would never see the batch. */
async function openConnections(limiter) {
  for (let round = 0; round < 5; round++) await Promise.all(keysOf(300).map((key) => limiter.peek(key)))
}

const TROUBLES = {
  'is frozen': { begin: (server) => server.freeze(), end: (server) => server.thaw() },
  'is full': {
    only: redis,
    begin: (server) => server.command('CONFIG', 'SET', 'maxmemory', 1),
    end: (server) => server.command('CONFIG', 'SET', 'maxmemory', 0),
  },
}

describe.each(backends)('on $name', (backend) => {
  const { server, share } = useBackend(backend)
  const troubles = Object.entries(TROUBLES).filter(([, { only = backend }]) => only === backend)

  it('gives back, after an outage, the slots that it gave out and what the server was charged since', async () => {
    const { join, observer } = share({
      limits: [
        { name: 'slots', concurrent: 3 },
        { name: 'rate', rate: '1/day', capacity: 1000 },
      ],
    })
    const limiter = await join()
    const used = (expected) =>
      waitUntil(
        async () => expect((await observer.usage('k')).map((each) => Math.ceil(each.used))).toEqual(expected),
        WAIT_OPTIONS,
      )
    await beginOutage(limiter)
    const [decision, brief] = [await limiter.take('k'), await limiter.take('k')]
    await brief.release()
    await endOutage(limiter)
    await used([1, 2])
    await decision.charge(500, 'rate')
    await decision.settle(100, 'rate')
    await decision.release()
    await used([0, 101])
  })

  it('passes a slot from a store with a backlog to one that waits', async () => {
    const { join, observer } = share({ concurrent: 1 })
    const busy = await join()
    let isServed = false
    async function work() {
      while (!isServed) {
        await using _slot = await busy.wait('k')
        await sleep(20)
      }
    }
    const workers = [work(), work(), work()]
    await waitUntil(() => expect(busy.stats().waiting).toBe(2), WAIT_OPTIONS)
    {
      await using slot = await observer.wait('k', { maxWait: '10s' })
      isServed = true
      expect(slot.allowed).toBe(true)
    }
    await Promise.all(workers)
  })

  it.each(troubles)('a ban and a spent quota hold in four stores while the server %s', async (_, trouble) => {
    const four = ({ join }) => onEach([1, 2, 3, 4], () => join())
    const [login, quota] = [share(LOGIN), share({ rate: '1000/day' })]
    const [logins, quotas] = await onEach([login, quota], four)
    // Banned with tokens left, so that only the ban can refuse.
    for (const cost of [2, 4, 4, 4]) await login.observer.take('mallory', cost)
    await quota.observer.take('alice', 1000)
    await onEach(logins, (each) =>
      waitUntil(async () => expect(isBanned(await each.take('mallory'))).toBe(true), WAIT_OPTIONS),
    )
    await onEach(quotas, (each) => remainingFor(each, 'alice'))

    onTestFinished(() => trouble.end(server()))
    await trouble.begin(server())
    const all = [...logins, ...quotas]
    expect(await onEach(all, (each) => admitted(each, 'newcomer', 1))).toEqual(all.map(() => 1))
    expect(all.map((each) => each.stats().storeDown)).toEqual(all.map(() => true))
    expect(await onEach(logins, (each) => admitted(each, 'mallory', 10))).toEqual([0, 0, 0, 0])
    expect(await onEach(quotas, (each) => admitted(each, 'alice', 1000))).toEqual([0, 0, 0, 0])
  })

  it('10 before an outage and 20 in it leave 20 of 50, through a second outage too', async () => {
    const { join, observer } = share(FIFTY)
    const limiter = await join()
    await limiter.take('alice', 10)
    await beginOutage(limiter)
    expect(await admitted(limiter, 'alice', 20)).toBe(20)
    await endOutage(limiter)
    await waitUntil(async () => expect(await remaining(observer, 'alice')).toBe(20), WAIT_OPTIONS)

    await beginOutage(limiter)
    await endOutage(limiter)
    expect(await remainingFor(limiter, 'alice')).toBe(20)
  })

  it("the charge comes ahead of the process's first decision after the outage", async () => {
    const limiter = await share(FIFTY).join()
    await beginOutage(limiter)
    await limiter.take('alice', 50)
    const first = new Promise((resolve) => limiter.on('storeRecovered', () => resolve(limiter.take('alice'))))
    limiter.relay.resume()
    expect(await first).toMatchObject({ allowed: false })
  })

  it('strikes count on in an outage, and the ban that they lead to is written', async () => {
    const { join, observer } = share(LOGIN)
    const limiter = await join()
    for (const cost of [2, 4, 4]) await limiter.take('mallory', cost)
    await beginOutage(limiter)
    expect(isBanned(await limiter.take('mallory', 4))).toBe(true)
    const bannedBy = performance.now()
    await endOutage(limiter)
    await waitUntil(async () => expect(isBanned(await observer.peek('mallory'))).toBe(true), WAIT_OPTIONS)
    const leftAtMost = HOUR_MS - (performance.now() - bannedBy)
    const { retryAfterMs } = await observer.peek('mallory')
    expect(retryAfterMs).toBeGreaterThan(HOUR_MS - 60_000)
    expect(retryAfterMs).toBeLessThan(leftAtMost + 1000)
  })

  it('a batch that ran, and was answered after its timeout, is charged once', async () => {
    const { join, observer } = share(FIFTY)
    const limiter = await join({ timeout: '1s' })
    await openConnections(limiter)
    limiter.relay.holdReplies()
    expect(await admitted(limiter, 'alice', 10)).toBe(10)
    expect(limiter.stats().storeDown).toBe(true)
    expect(await remaining(observer, 'alice')).toBe(40)
    await endOutage(limiter)
    expect(await remainingFor(limiter, 'alice')).toBe(40)
  })

  it('close waits for the charging', async () => {
    const { join, observer } = share(FIFTY)
    const limiter = await join({}, { roundTripMs: 20 })
    await beginOutage(limiter)
    await limiter.take('alice', 20)
    const closed = new Promise((resolve) => limiter.on('storeRecovered', () => resolve(limiter.close())))
    limiter.relay.resume()
    await closed
    limiter.relay.stop()
    expect(await remaining(observer, 'alice')).toBe(30)
  })

  it.each([
    ['allow', 80],
    ['deny', 0],
  ])("'%s' admits %i of 80, and counts nothing", async (onError, expected) => {
    const limiter = await share(FIFTY).join({ onError })
    await beginOutage(limiter)
    expect(await admitted(limiter, 'alice', 80)).toBe(expected)
    await endOutage(limiter)
    expect(await remainingFor(limiter, 'alice')).toBe(50)
  })

  describe('the exceptions to the ceiling:', () => {
    it('each process admits what it last saw left, and the bucket is then empty, not in debt', async () => {
      const { join, observer } = share(FIFTY)
      const both = await onEach([1, 2], () => join())
      await observer.take('alice', 10)
      await onEach(both, (each) => remainingFor(each, 'alice'))
      await onEach(both, beginOutage)
      expect(await onEach(both, (each) => admitted(each, 'alice', 99))).toEqual([40, 40])
      await onEach(both, endOutage)
      expect(await onEach(both, (each) => remainingFor(each, 'alice'))).toEqual([0, 0])
      expect((await observer.peek('alice')).retryAfterMs).toBeLessThanOrEqual(24 * HOUR_MS)
    })

    it('localShare applies to what was left, and an unseen key counts as full', async () => {
      const { join, observer } = share({ rate: '1/day', capacity: 100 })
      const limiter = await join({ localShare: 0.25 })
      await limiter.take('seen', 60)
      await observer.take('unseen', 100)
      await remainingFor(limiter, 'seen')
      await beginOutage(limiter)
      expect([await admitted(limiter, 'seen', 99), await admitted(limiter, 'unseen', 99)]).toEqual([10, 25])
      await endOutage(limiter)
      expect(await remainingFor(limiter, 'seen')).toBe(30)
    })

    it('a process that closes in an outage does not wait, and never charges', async () => {
      const { join, observer } = share(FIFTY)
      const limiter = await join()
      await beginOutage(limiter)
      await limiter.take('alice', 20)
      await limiter.close()
      limiter.relay.stop()
      expect(await remaining(observer, 'alice')).toBe(50)
    })

    it('a take whose reply is lost for good is charged at most twice', async () => {
      const { join, observer } = share(FIFTY)
      const limiter = await join({ timeout: '1s' })
      await openConnections(limiter)
      limiter.relay.losesReplies = true
      expect(await limiter.take('alice', 10)).toMatchObject({ allowed: true })
      expect(await remaining(observer, 'alice')).toBe(40)
      limiter.relay.cut()
      expect([30, 40]).toContain(await remainingFor(limiter, 'alice'))
    })
  })
})
