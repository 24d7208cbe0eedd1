import { createLimiter } from '@spillway/core'
import { Bucket, ONCE_MEMORY, sharedStore } from '@spillway/core/driver'
import { expect, it } from 'vitest'

it.each([
  ['is sent again while the server would know it for a repeat', ONCE_MEMORY, 2],
  ['is not sent again once the server may have forgotten running it', ONCE_MEMORY + 1, 1],
])('a refund that came late %s', async (_, lateness, sends) => {
  let sent = 0
  async function run({ buckets }, notAfter) {
    if (buckets.length > 0 && ++sent === 1) return { now: notAfter + lateness, buckets: undefined }
    return { now: notAfter, buckets: buckets.map(() => new Bucket()) }
  }
  const limiter = createLimiter({ name: 'n', store: sharedStore({ name: 'late', laneOf: () => 0, run }, {}) })
  limiter.on('storeError', () => {})
  await limiter.refund('key')
  expect(sent).toBe(sends)
  await limiter.close()
})
