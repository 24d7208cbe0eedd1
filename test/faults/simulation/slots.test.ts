// Processes with clocks up to ten seconds apart hold, release and crash, against one server, in fake time.
import { createLimiter } from '@spillway/core'
import { Bucket, getExpiryTime, programOf, runProgram, sharedStore } from '@spillway/core/driver'
import { afterEach, expect, it, vi } from 'vitest'
import { seeded } from '../../soak/random.js'

const CAP = 5
const STEP_MS = 250

afterEach(() => void vi.useRealTimers())

function simulate(random) {
  vi.useFakeTimers({ now: Date.UTC(2027, 0, 1) + Math.floor(random() * 15_000) })
  const rows = new Map()
  const serverNow = Date.now
  const realSetInterval = setInterval

  /** A process reads its own clock in its calls and its timers. A dead one's calls do not arrive. */
  function start() {
    const member = { isDead: false, skewMs: Math.floor(random() * 10_000) - 5000 }
    const run = async (batch) => {
      if (member.isDead) throw new Error('Dead.')
      const now = serverNow() * 1000
      const ids = batch.buckets.map(({ keyspace, key }) => `${keyspace}:${key}`)
      const buckets = ids.map((id) => rows.get(id) ?? new Bucket())
      for (const [position, bucket] of runProgram(programOf(batch), buckets, now))
        rows.set(ids[position], bucket)
      return { now, buckets }
    }
    const limiter = createLimiter({
      name: 'a',
      concurrent: CAP,
      store: sharedStore({ name: 'Fake', laneOf: () => 0, run }, { onError: 'deny' }),
    })
    limiter.on('storeError', () => {})
    const onOwnClock = (work) => () => {
      Date.now = () => serverNow() + member.skewMs
      globalThis.setInterval = (tick, ms) => realSetInterval(onOwnClock(tick), ms)
      try {
        return work()
      } finally {
        Date.now = serverNow
      }
    }
    member.take = () =>
      onOwnClock(() => limiter.take('k'))().finally(() => (globalThis.setInterval = realSetInterval))
    return member
  }
  const isExpired = (bucket) => !bucket.rule || getExpiryTime(bucket, bucket.rule) <= serverNow() * 1000
  return { start, allExpired: () => rows.values().every(isExpired) }
}

it.each([1, 2, 3, 4, 5, 6])('never passes the cap, and gets every slot back (seed %i)', async (seed) => {
  const { between } = seeded(seed)
  const random = () => between(0, 1)
  const { start, allExpired } = simulate(random)
  const members = Array.from({ length: 4 }, start)
  let holds = []
  const seen = { most: 0, holds: 0, crashed: 0 }

  for (let step = 0; step < 4000; step++) {
    const index = Math.floor(random() * members.length)
    const member = members[index]
    if (random() < 0.004) {
      member.isDead = true
      seen.crashed += holds.filter((hold) => hold.member === member).length
      holds = holds.filter((hold) => hold.member !== member)
      members[index] = start()
    } else {
      const decision = await member.take()
      const steps = random() < 0.03 ? 400 * random() : 12 * random()
      if (decision.allowed) seen.holds += Math.sign(holds.push({ member, decision, until: step + steps }))
    }
    seen.most = Math.max(seen.most, holds.length)
    for (const { decision, until } of holds) if (until <= step) await decision.release()
    holds = holds.filter(({ until }) => until > step)
    await vi.advanceTimersByTimeAsync(STEP_MS)
  }
  expect(seen.most).toBe(CAP)
  expect(Math.min(seen.holds / 100, seen.crashed)).toBeGreaterThan(1)

  for (const member of members) member.isDead = true
  await vi.advanceTimersByTimeAsync(40_000)
  const last = start()
  expect((await last.take()).remaining).toBe(CAP - 1)
  last.isDead = true
  await vi.advanceTimersByTimeAsync(61_000)
  expect(allExpired()).toBe(true)
})
