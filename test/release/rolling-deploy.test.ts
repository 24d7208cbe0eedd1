// A process of the release and one of this version, on one server.
import { randomUUID } from 'node:crypto'
import { beforeAll, describe, expect, it } from 'vitest'
import { backends, STRICT } from '../support/backends.js'
import { startMember } from '../support/member.js'
import { ALGORITHMS } from './cases.js'
import { buildRelease } from './release.js'

const limits = Object.entries(ALGORITHMS).map(([algorithm, sizes]) => ({ algorithm, ...sizes }))
const bursting = limits.filter(({ algorithm }) => algorithm !== 'leaky-bucket')
const countAllowed = (decisions) => decisions.filter(({ allowed }) => allowed).length

let release
beforeAll(async () => {
  release = await buildRelease('0.1.0')
  return release.remove
}, 60_000)

describe.each(backends)('a rolling deploy on $name', (backend) => {
  let members
  beforeAll(async () => {
    const server = await backend.start()
    const start = (library) => startMember(backend, server.port, { library, store: STRICT })
    members = await Promise.all([start(release.url), start(undefined)])
    return () => Promise.all([...members, server].map((each) => each.stop()))
  }, 60_000)

  /** The old process's limiter, then the new one's. */
  function share(options) {
    const name = randomUUID()
    return members.map((member) => member.limiter({ name, ...options }))
  }

  it.each(bursting)('counts each take of a $algorithm once, in turns', async (options) => {
    const both = share(options)
    const remaining = []
    for (let turn = 0; turn < 10; turn++) remaining.push((await both[turn % 2].take('alice', 10)).remaining)
    expect(remaining).toEqual([90, 80, 70, 60, 50, 40, 30, 20, 10, 0])
    for (const limiter of both) expect((await limiter.take('alice')).allowed).toBe(false)
  })

  it.each(limits)('admits exactly what a $algorithm holds, in a race', async (options) => {
    async function keepTaking(limiter) {
      let allowed = 0
      for (const count of [1, 1, 5, 1, 1, 10, 1, 20, 1, 1])
        allowed += countAllowed(await limiter.takeAtOnce('alice', count))
      return allowed
    }
    const both = share(options)
    const counts = await Promise.all([...both, ...both].map(keepTaking))
    expect(counts.reduce((sum, count) => sum + count)).toBe(options.algorithm === 'leaky-bucket' ? 1 : 100)
  })

  describe.each([
    ['the release', (both) => both],
    ['this version', (both) => both.toReversed()],
  ])('where %s goes first', (_, order) => {
    const banning = { rate: '1/day', capacity: 2, ban: { after: 3, within: '1h', for: '2h' } }
    const isBanned = ({ limits }) => limits[0].banned === true

    it('shares a leaky bucket', async () => {
      const [first, second] = order(share({ algorithm: 'leaky-bucket', rate: '1/h' }))
      await first.take('alice', 3)
      expect((await second.take('alice')).retryAfterMs / 3_600_000).toBeCloseTo(3, 1)
    })

    it('adds up strikes, and holds the ban in both', async () => {
      const [first, second] = order(share(banning))
      await first.take('alice')
      const banned = []
      for (const limiter of [first, second, first]) banned.push(isBanned(await limiter.take('alice', 2)))
      expect(banned).toEqual([false, false, true])
      expect((await second.peek('alice')).retryAfterMs / 3_600_000).toBeCloseTo(2, 1)
      await second.reset('alice')
      expect(await first.peek('alice')).toMatchObject({ allowed: true, remaining: 2 })
    })

    it("refunds the other's charge", async () => {
      const [first, second] = order(share({ rate: '1/day', capacity: 10 }))
      await first.take('alice', 7)
      await second.refund('alice', 3)
      expect((await first.peek('alice')).remaining).toBe(6)
    })
  })

  it('bans a key that both refuse at once', async () => {
    const both = share({ rate: '1/day', capacity: 5, ban: { after: 20, within: '1h', for: '2h' } })
    const decisions = await Promise.all(both.map((limiter) => limiter.takeAtOnce('alice', 13)))
    expect(countAllowed(decisions.flat())).toBe(5)
    for (const limiter of both) expect((await limiter.peek('alice')).limits).toMatchObject([{ banned: true }])
  })
})
