import { createLimiter } from '@spillway/core'
import { Bucket, sharedStore } from '@spillway/core/driver'
import { describe, expect, it } from 'vitest'

/** Every bucket holds five tokens, and gains none in a test's time. */
const SIZES = { name: 'api', rate: '1/day', capacity: 10, initial: 5, cost: 8 }
const run = async ({ buckets }) => ({ now: Date.now() * 1000, buckets: buckets.map(() => new Bucket()) })
const turn = () => new Promise(setImmediate)

describe.each([
  ['in line', () => ({}), turn],
  ['still reading its key', () => ({ key: async (key) => key }), () => {}],
  [
    'on its first round trip',
    () => ({ store: sharedStore({ name: 'server', laneOf: () => 0, run }, {}) }),
    () => {},
  ],
])('a waiter that is %s', (_, optionsOf, settle) => {
  async function updatedDuringWait(changes, waitOptions) {
    const limiter = createLimiter({ ...SIZES, ...optionsOf() })
    const waiting = limiter.wait('k', waitOptions)
    const pause = settle()
    if (pause) await pause
    limiter.update(changes)
    for (let count = 0; count < 5; count++) await turn()
    await limiter.close()
    return waiting
  }

  it('pays an updated cost', async () => {
    expect(await updatedDuringWait({ cost: 2 })).toMatchObject({ allowed: true, remaining: 3 })
  })

  it('keeps a cost that its caller gave', async () => {
    expect(await updatedDuringWait({ cost: 2 }, { cost: 7 })).toMatchObject({ allowed: false })
  })

  it.each([[() => 2], [async () => 2]])('pays what an updated function says', async (cost) => {
    expect(await updatedDuringWait({ cost })).toMatchObject({ allowed: true, remaining: 3 })
  })

  it('gets an updated rate', async () => {
    expect(await updatedDuringWait({ rate: 'unlimited' })).toMatchObject({ allowed: true })
  })
})
