// A driver that uses only what the release's docs/stores.md describes. It has to keep working as it stands.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { Bucket, ONCE_MEMORY, programOf, runProgram, sharedStore, timeoutOf } from '@spillway/core/driver'
import { describe, expect, it, vi } from 'vitest'
import { countAllowed, itConforms, limiterOn, SLOW } from '../stores/fixtures.js'
import { STRICT } from '../support/backends.js'

const createServer = () => ({ values: new Map(), replies: new Map(), isDown: false })

function myStore(server, options) {
  async function run(batch, notAfter) {
    const program = programOf(batch)
    const names = batch.buckets.map(({ keyspace, key }) => JSON.stringify([keyspace, key]))
    const { onceId } = batch
    await nextTurn()
    if (server.isDown) throw new Error('Connection refused')

    const now = Date.now() * 1000
    const earlier = server.replies.get(onceId)
    if (earlier && now <= earlier.keptUntil) return earlier.reply
    if (now > notAfter) return { now, buckets: undefined }
    const buckets = names.map((name) =>
      Object.assign(new Bucket(), JSON.parse(server.values.get(name) ?? '{}')),
    )
    for (const [position, bucket] of runProgram(program, buckets, now)) {
      if (bucket.rule === undefined) server.values.delete(names[position])
      else server.values.set(names[position], JSON.stringify(bucket))
    }
    const reply = { now, buckets }
    if (onceId !== undefined) server.replies.set(onceId, { reply, keptUntil: notAfter + ONCE_MEMORY })
    return reply
  }
  return sharedStore({ name: 'MyServer', laneOf: () => 0, run }, options)
}

describe('a driver written for the release', () => {
  const server = createServer()
  itConforms(() => myStore(server, STRICT))

  it('reads the timeout in milliseconds', () => {
    expect([timeoutOf({}), timeoutOf({ timeout: '2s' })]).toEqual([250, 2000])
  })

  it('survives an outage', async () => {
    const server = createServer()
    const limiter = limiterOn(myStore(server, { timeout: '20s' }), { rate: SLOW, capacity: 3 })
    const events = []
    limiter.on('storeError', ({ code, message }) => void events.push([code, message]))
    limiter.on('storeRecovered', () => void events.push('recovered'))
    await limiter.take('alice')

    server.isDown = true
    expect(await countAllowed(limiter, Array(5).fill('bob'))).toBe(3)
    await expect(limiter.peek('alice')).rejects.toMatchObject({ code: 'SPILLWAY_STORE_UNAVAILABLE' })

    server.isDown = false
    await vi.waitFor(() => expect(limiter.stats().storeDown).toBe(false), 20_000)
    expect(await limiter.take('alice')).toMatchObject({ allowed: true, remaining: 1 })
    expect(events).toEqual([['SPILLWAY_STORE_UNAVAILABLE', expect.stringContaining('MyServer')], 'recovered'])
  })
})
