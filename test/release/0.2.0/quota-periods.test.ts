// Quotas that release 0.2.0 has charged or overridden, through a change of time zone and a reset.
import { randomUUID } from 'node:crypto'
import { createAdmin } from '@spillway/admin'
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { limiterOn } from '../../stores/fixtures.js'
import { redis, STRICT } from '../../support/backends.js'
import * as library from '../../support/library.js'
import { buildRelease } from '../release.js'

let release, client
beforeAll(async () => {
  const [bundle, server] = await Promise.all([buildRelease('0.2.0'), redis.start()])
  release = await import(bundle.url)
  client = redis.connect(server.port)
  return () => {
    bundle.remove()
    redis.disconnect(client)
    return server.stop()
  }
}, 60_000)

/** Returns the limiter of the release, that of this version, and a function that lists their Redis keys. A subject is a time zone. */
function createLimiters(unit) {
  const options = {
    name: randomUUID(),
    algorithm: 'calendar',
    rate: `100/${unit}`,
    key: () => 'k',
    anchor: '2026-01-10T20:00Z',
    timeZone: (timeZone) => timeZone,
  }
  return [
    release.createLimiter({ ...options, store: redis.store(release, client, STRICT) }),
    limiterOn(redis.store(library, client, STRICT), options),
    () => client.keys(`*${options.name}/=*`),
  ]
}

const getUsed = async (limiter, timeZone) => (await limiter.usage(timeZone))[0].used

describe.each(['day', 'week', 'month', 'year'])('a %s that the release has charged', (unit) => {
  it.each([
    ['UTC', 'Asia/Tokyo'],
    ['Asia/Tokyo', 'UTC'],
  ])('keeps its count from %s to %s, in both versions', async (firstZone, secondZone) => {
    const [released, current] = createLimiters(unit)
    const decision = await released.take(firstZone, 90)
    await current.take(firstZone, 5)
    await decision.settle(35)
    await current.take(firstZone, 5)
    expect(await current.take(secondZone, 5)).toMatchObject({ allowed: true, remaining: 50 })
    expect(await getUsed(released, secondZone)).toBe(50)
  })

  it('is reset from the key alone', async () => {
    const [released, current] = createLimiters(unit)
    await released.take('Asia/Tokyo', 90)
    await current.resetKey('k')
    expect(await getUsed(released, 'Asia/Tokyo')).toBe(0)
  })
})

it('stores one bucket where the local date is the UTC date', async () => {
  const [, current, listKeys] = createLimiters('month')
  await current.take('America/Lima')
  expect(await listKeys()).toEqual([expect.stringMatching(/\/=month-\d{4}-\d\d-10:k$/)])
})

it('does not count twice after the baseline is evicted', async () => {
  const [, current, listKeys] = createLimiters('month')
  await current.take('Asia/Tokyo', 40)
  expect(await client.del((await listKeys()).filter((key) => key.endsWith('-11-east:k')))).toBe(1)
  expect(await current.take('Asia/Tokyo', 10)).toMatchObject({ allowed: true, remaining: 50 })
  expect(await getUsed(current, 'UTC')).toBe(50)
})

it("counts in the month under the release's override by the day, and shares the day with it", async () => {
  const [released, current] = createLimiters('month')
  const [releasedAdmin, admin] = [release.createAdmin(released), createAdmin(current)]
  onTestFinished(() => Promise.all([releasedAdmin.close(), admin.close()]))
  const { id } = await releasedAdmin.override('k', { rate: '5000/day' })
  await admin.overrides()
  await current.take('Asia/Tokyo', 3)
  expect(await released.usage('Asia/Tokyo')).toMatchObject([{ capacity: 5000, used: 3 }])
  await admin.lift(id)
  expect(await current.usage('Asia/Tokyo')).toMatchObject([{ capacity: 100, used: 3 }])
})
