import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { limitConnections, limitedFetch, pace, throttle } from '@spillway/traffic'
import { expect, it, onTestFinished, vi } from 'vitest'

it.each([
  ['throttle', (work, limiter) => throttle(work, limiter)],
  ['limitedFetch', (fetch, limiter) => limitedFetch({ fetch, limiter })],
])('%s holds a slot until its call settles, however it does', async (_, limit) => {
  const limiter = createLimiter({ concurrent: 2 })
  const seen = []
  function work(url) {
    seen.push(limiter.stats().slotsInUse)
    if (url.endsWith('0')) throw new Error('At once')
    return sleep(2).then(() => (url.endsWith('1') ? Promise.reject(new Error('Later')) : new Response()))
  }
  const limited = limit(work, limiter)
  const results = await Promise.allSettled([...'012345'].map((id) => limited(`http://127.0.0.1/${id}`)))
  expect(results.filter(({ status }) => status === 'fulfilled')).toHaveLength(4)
  expect([Math.max(...seen), limiter.stats().slotsInUse]).toEqual([2, 0])
})

it('pace holds a slot while its item is being handled', async () => {
  const limiter = createLimiter({ concurrent: 1 })
  for await (const item of pace([1, 2, 3], limiter)) {
    expect(limiter.stats().slotsInUse).toBe(1)
    if (item === 2) break
  }
  expect(limiter.stats().slotsInUse).toBe(0)
})

it('limitConnections holds a slot for each open connection', async () => {
  const server = createServer((socket) => socket.resume()).listen(0, '127.0.0.1')
  onTestFinished(() => server.close())
  const { limiter } = limitConnections(server, { concurrent: 1 })
  await once(server, 'listening')
  const open = () => connect(server.address().port, '127.0.0.1').on('error', () => {})
  const first = open()
  await once(server, 'connection')
  open()
  await once(server, 'drop')
  first.destroy()
  await vi.waitFor(() => expect(limiter.stats().slotsInUse).toBe(0))
})
