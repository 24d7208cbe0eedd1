import { expect, it } from 'vitest'
import { seeded } from '../../../test/soak/random.js'
import { administered } from './support.js'

it('adds up the processes, by requests or refusals, for five minutes', async () => {
  const { limiter, admin, join, pass } = administered({
    rate: (key) => (key === 'busy' ? '100/day' : '2/day'),
  })
  const other = join()
  for (const each of [limiter, other.limiter])
    for (const key of ['busy', 'busy', 'busy', 'greedy', 'greedy']) each.take(key)
  await pass(61_000)
  other.limiter.take('busy')
  await pass(2000)
  const [busy, greedy] = [
    { key: 'busy', allowed: 7, refused: 0 },
    { key: 'greedy', allowed: 2, refused: 2 },
  ]
  expect([
    await admin.top(),
    await admin.top({ by: 'refused' }),
    await other.admin.top({ count: 1 }),
  ]).toEqual([[busy, greedy], [greedy], [busy]])
  await pass(297_000)
  expect(await admin.top()).toEqual([{ ...busy, allowed: 1 }])
  await pass(60_000)
  expect(await admin.top()).toEqual([])
})

it('finds the heavy keys exactly in a flood of distinct ones', async () => {
  const { between } = seeded(3)
  const { limiter, admin, join, pass } = administered({ rate: '500/day' })
  const limiters = [limiter, join().limiter]
  const exact = new Map()
  for (let index = 0; index < 200_000; index++) {
    const key = index % 10 === 0 ? `heavy-${Math.floor(between(0, 1) ** 2 * 10)}` : `flood-${index}`
    const { allowed } = limiters[index % 3 === 0 ? 0 : 1].take(key)
    if (index % 10 === 0)
      exact.getOrInsert(key, { key, allowed: 0, refused: 0 })[allowed ? 'allowed' : 'refused']++
  }
  await pass(2000)
  expect(await admin.top()).toEqual([...exact.values()].sort((a, b) => b.refused - a.refused))
})

it('finds a heavy key after many keys were only looked at', async () => {
  const { limiter, admin, pass } = administered({ rate: '500/day' })
  await admin.block('other', { for: '1h' })
  for (let index = 0; index < 20_000; index++) limiter.peek(`seen-${index}`)
  for (let index = 0; index < 40_000; index++) limiter.take(index % 100 === 0 ? 'heavy' : `flood-${index}`)
  await pass(2000)
  expect(await admin.top({ count: 1 })).toEqual([{ key: 'heavy', allowed: 400, refused: 0 }])
})
