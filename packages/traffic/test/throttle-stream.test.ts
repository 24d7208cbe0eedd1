import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { createLimiter } from '@spillway/core'
import { redisStore } from '@spillway/redis'
import { throttleStream } from '@spillway/traffic'
import { Redis } from 'ioredis'
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { startRedis } from '../../../test/support/redis/servers.js'

/** Sends `data` through a stream, and keeps what comes out. */
function send(limiter, data, options, chunkSize = data.length) {
  const stream = throttleStream(limiter, options)
  const chunks = Array.from({ length: data.length / chunkSize }, (_, index) =>
    data.subarray(index * chunkSize, (index + 1) * chunkSize),
  )
  const pieces = []
  Readable.from(chunks).pipe(stream)
  stream.on('data', (piece) => pieces.push(piece))
  onTestFinished(() => void stream.destroy())
  return { stream, pieces, received: () => Buffer.concat(pieces) }
}

describe('on a simulated clock', () => {
  const data = randomBytes(100_000)
  const pass = (ms) => vi.advanceTimersByTimeAsync(ms)
  beforeEach(() => void vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout', 'hrtime', 'Date'] }))
  afterEach(() => void vi.useRealTimers())

  test('passes a chunk larger than the capacity: a burst, then small pieces at the rate', async () => {
    const { stream, pieces, received } = send(createLimiter({ rate: '10kB/s' }), data)
    await pass(0)
    const burst = pieces.length
    expect(received().length).toBeGreaterThan(9700)
    await pass(4000)
    expect(received().length).toBeGreaterThan(49_700)
    expect(received().length).toBeLessThanOrEqual(50_000)
    await pass(5010)
    expect(Math.max(...pieces.slice(burst).map((piece) => piece.length))).toBeLessThanOrEqual(200)
    expect(received().equals(data)).toBe(true)
    expect(stream.readableEnded).toBe(true)
  })

  test('goes on when the capacity falls below the piece that is waiting', async () => {
    const limiter = createLimiter({ rate: '10kB/s', initial: 0 })
    const { received } = send(limiter, data.subarray(0, 1000))
    await pass(1)
    limiter.update({ capacity: 40 })
    await pass(2000)
    expect(received()).toEqual(data.subarray(0, 1000))
  })

  test.each([
    ['a reserve that keeps most of the bucket', { rate: '100kB/s', reserve: 0.9 }],
    [
      'the smaller of two limits',
      {
        limits: [
          { name: 'a', rate: '1GB/s' },
          { name: 'b', rate: '1MB/s', capacity: '4kB' },
        ],
      },
    ],
    ['a shadow limit', { rate: '1/day', shadow: true }],
    ['no limit', { rate: 'unlimited' }],
  ])('passes everything under %s', async (_, options) => {
    const { received } = send(createLimiter(options), data)
    await pass(2000)
    expect(received().equals(data)).toBe(true)
  })

  test('shares a bucket evenly whatever the size of the chunks, and leaves other keys alone', async () => {
    const limiter = createLimiter({ rate: '30kB/s', initial: 0 })
    const sharing = [100_000, 5000, 50].map((size) => send(limiter, data, { key: 'shared' }, size))
    const alone = send(limiter, data, { key: 'other' })
    await pass(3000)
    for (const { received } of sharing) expect(Math.abs(received().length - 30_000)).toBeLessThan(1500)
    expect(alone.received().length).toBeGreaterThan(89_000)
  })

  test('takes no tokens while its reader is full', async () => {
    const limiter = createLimiter({ rate: '0/s', capacity: '1MB' })
    const stream = throttleStream(limiter, { highWaterMark: '1kB' }).end(data)
    await pass(1000)
    expect([stream.readableLength, limiter.peek('default', 0).remaining]).toEqual([1000, 999_000])
    expect((await buffer(stream)).equals(data)).toBe(true)
    expect(limiter.peek('default', 0).remaining).toBe(900_000)
  })

  test('gives up its place when it is destroyed', async () => {
    const limiter = createLimiter({ rate: '10kB/s', initial: 0 })
    const { stream, pieces } = send(limiter, data)
    await pass(1)
    expect(limiter.stats().waiting).toBe(1)
    stream.destroy()
    await pass(99)
    expect([limiter.stats().waiting, limiter.peek('default', 0).remaining, pieces]).toEqual([0, 1000, []])
  })

  test.each([
    ['the limiter closes', {}, (limiter) => limiter.close()],
    ['not a byte can fit', {}, (limiter) => limiter.update({ capacity: 0 })],
    ['a piece would wait past maxWait', { maxWait: '500ms' }, () => {}],
  ])('fails when %s', async (_, options, act) => {
    const limiter = createLimiter({ rate: '1/s', capacity: 100, initial: 0 })
    const { stream, pieces } = send(limiter, data, options)
    const failure = once(stream, 'error')
    await pass(1)
    await act(limiter)
    expect(await failure).toMatchObject([{ code: 'SPILLWAY_REFUSED' }])
    expect(pieces).toEqual([])
  })
})

test.each([{ maxWait: 'soon' }, { priority: 'high' }, { highWaterMark: 0 }, { cost: 1 }])(
  'refuses the options %j',
  (options) => {
    const [option] = Object.keys(options)
    expect(() => throttleStream(createLimiter(), options)).toThrow(expect.objectContaining({ option }))
  },
)

test('two limiters on Redis share one ceiling', async () => {
  const server = await startRedis()
  onTestFinished(() => server.stop())
  const data = randomBytes(30_000)
  const start = performance.now()
  const copies = [1, 2].map(() => {
    const client = new Redis(server.url)
    onTestFinished(() => client.disconnect())
    const store = redisStore({ client, timeout: '10s' })
    return buffer(
      throttleStream(createLimiter({ name: 'link', store, rate: '100kB/s', capacity: '10kB' })).end(data),
    )
  })
  for (const copy of await Promise.all(copies)) expect(copy.equals(data)).toBe(true)
  expect(performance.now() - start).toBeGreaterThanOrEqual(499)
})
