import { once } from 'node:events'
import { createServer } from 'node:http'
import { createLimiter } from '@spillway/core'
import { rateLimit } from '@spillway/express'
import { redisStore } from '@spillway/redis'
import { limitedFetch } from '@spillway/traffic'
import express from 'express'
import { Redis } from 'ioredis'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { startRedis } from '../../../test/support/redis/servers.js'

const REFUSED = { code: 'SPILLWAY_REFUSED' }

async function serve(handler, whenFinished = onTestFinished) {
  const server = createServer(handler).listen(0, '127.0.0.1')
  whenFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return `http://127.0.0.1:${server.address().port}/`
}

/** Gives each `[status, headers]` in turn, and then 200. The body is the number of the request. */
async function scripted(...answers) {
  const seen = []
  const url = await serve(async (request, response) => {
    const at = performance.now()
    const count = seen.push({ at, body: (await request.toArray()).join('') })
    response.writeHead(...(answers[count - 1] ?? [200])).end(String(count))
  })
  return { url, seen, gap: (index) => seen[index].at - seen[index - 1].at }
}

const quick = (options) => limitedFetch({ rate: '1000/s', backoff: 1, ...options })

describe("a server's fields", () => {
  it.concurrent.for(['draft-12', 'draft-8', 'draft-7', 'draft-6', 'legacy', 'legacy-delta'])(
    'keep it within the limit of a Spillway server that sends %s',
    async (headers, { expect, onTestFinished }) => {
      const app = express().use(rateLimit({ rate: '2/s', headers }), (_request, response) => response.end())
      const url = await serve(app, onTestFinished)
      const send = quick({ tries: 1 })
      for (let sent = 0; sent < 4; sent++) expect((await send(url)).status).toBe(200)
    },
  )

  it('allow a burst of what is available, and space the rest', async () => {
    const { url } = await scripted([200, { ratelimit: '"a";a=3;w=90', 'ratelimit-policy': '"a";q=4;w=120' }])
    const send = quick({ maxWait: '10s' })
    await send(url)
    const results = await Promise.allSettled([1, 2, 3, 4].map(() => send(url)))
    expect(results.map(({ value, reason }) => value?.status ?? reason.code)).toEqual([
      200,
      200,
      200,
      REFUSED.code,
    ])
  })

  it('hold back calls that were already in line', async () => {
    const { url, seen } = await scripted([200, { ratelimit: '"a";a=0;w=50' }])
    const limiter = createLimiter({ rate: '1/10s' })
    const send = limitedFetch({ limiter, maxWait: '20s' })
    const [first, second] = [send(url), send(url)]
    await first
    limiter.reset(new URL(url).host)
    await expect(second).rejects.toMatchObject(REFUSED)
    expect(seen).toHaveLength(1)
  })

  it('keep those calls ahead of one that came during the pause', async () => {
    const { url, seen } = await scripted([200, { ratelimit: '"a";a=0;w=50' }])
    const limiter = createLimiter({ rate: '1/min' })
    const send = limitedFetch({ limiter, maxPause: 100 })
    const post = (body) => send(url, { method: 'POST', body })
    const [first, second] = [post('first'), post('second')]
    await first
    const third = post('third')
    limiter.reset(new URL(url).host)
    await Promise.race([second, third])
    await Promise.allSettled([second, third, send.close()])
    expect(seen.map(({ body }) => body)).toEqual(['first', 'second'])
  })

  it.each([
    [429, { 'retry-after': '99999999999999999999' }],
    [200, { ratelimit: '"a";a=0;w=999999999999999', 'ratelimit-policy': '"a";q=1;w=999999999999999' }],
  ])('pause a host for maxPause at most: %i %j', async (...answer) => {
    const { url, gap } = await scripted(answer)
    const send = quick({ maxPause: 50, maxWait: '10s' })
    await send(url)
    expect((await send(url)).status).toBe(200)
    expect(gap(1)).toBeGreaterThanOrEqual(49)
  })

  it('pause one host only, and pauses do not add up', async () => {
    const answer = [429, { 'retry-after': '40' }]
    const [paused, other] = [await scripted(answer, answer), await scripted()]
    const send = quick({ tries: 1, maxWait: '10s' })
    await Promise.all([send(paused.url), send(paused.url)])
    expect((await send(other.url)).status).toBe(200)
    const { decision } = await send(paused.url).catch((error) => error)
    expect(decision.retryAfterMs).toBeGreaterThan(10_000)
    expect(decision.retryAfterMs).toBeLessThan(41_000)
  })
})

describe('retries', () => {
  it('wait for Retry-After', async () => {
    const { url, gap } = await scripted([503, { 'retry-after': '1' }])
    expect(await (await quick()(url)).text()).toBe('2')
    expect(gap(1)).toBeGreaterThanOrEqual(999)
  })

  it('back off without a usable Retry-After, and return the last response', async () => {
    const { url, gap } = await scripted([429], [429, { 'retry-after': 'soon' }], [503], [429])
    const response = await quick({ tries: 4, backoff: 40 })(url)
    expect([response.status, await response.text()]).toEqual([429, '4'])
    for (const tried of [1, 2, 3]) expect(gap(tried)).toBeGreaterThanOrEqual(10 * 2 ** tried - 1)
  })

  it('return the last response, unread, when the total wait would run out', async () => {
    const answer = [429, { 'retry-after': '1' }]
    const { url } = await scripted(answer, answer)
    const response = await quick({ maxWait: 1500 })(url)
    expect([response.status, await response.text()]).toEqual([429, '2'])
  })

  it('cancel the body of a response that they replace', async () => {
    let closed
    const url = await serve((_request, response) => {
      if (closed) return response.end()
      closed = once(response, 'close')
      response.writeHead(429).write('endless')
    })
    expect((await quick()(url)).status).toBe(200)
    await closed
  })

  const post = (body) => ({ method: 'POST', body, duplex: 'half' })
  it.each([
    ['text', 429, 2, (url) => [url, post('x')]],
    ['bytes', 429, 2, (url) => [url, post(Buffer.from('x'))]],
    ['a Blob', 429, 2, (url) => [new URL(url), post(new Blob(['x']))]],
    ['a stream', 429, 1, (url) => [url, post(new Blob(['x']).stream())]],
    ['a Request with a body', 429, 1, (url) => [new Request(url, post('x'))]],
    ['a POST', 503, 1, (url) => [url, post('x')]],
    ['a POST Request', 503, 1, (url) => [new Request(url, { method: 'POST' }), { body: 'x' }]],
    ['a PUT', 503, 2, (url) => [url, { method: 'put', body: 'x' }]],
    ['a PUT', 500, 1, (url) => [url, { method: 'PUT', body: 'x' }]],
  ])('of %s after a %i make %i in all', async (_what, status, sent, call) => {
    const { url, seen } = await scripted([status])
    expect((await quick()(...call(url))).status).toBe(sent === 1 ? status : 200)
    expect(seen.map(({ body }) => body)).toEqual(Array(sent).fill('x'))
  })

  it('do not repeat a POST that was redirected', async () => {
    const { url } = await scripted([303, { location: '/done' }], [429])
    expect((await quick()(url, post('x'))).status).toBe(429)
  })
})

describe('a waiting call', () => {
  async function waitingCall(call) {
    const { url } = await scripted([429, { 'retry-after': '50' }])
    const inner = vi.fn(fetch)
    const send = quick({ fetch: inner })
    const result = call(send, url)
    await vi.waitFor(() => expect(inner).toHaveResolved(), 10_000)
    return { send, result }
  }

  it.each([
    ['init', (send, url, signal) => send(url, { signal })],
    ['Request', (send, url, signal) => send(new Request(url, { signal }))],
  ])('rejects when the signal of its %s aborts', async (_where, call) => {
    const controller = new AbortController()
    const { result } = await waitingCall((send, url) => call(send, url, controller.signal))
    controller.abort(new Error('enough'))
    await expect(result).rejects.toThrow('enough')
  })

  it('gets its last response on close', async () => {
    const { send, result } = await waitingCall((send, url) => send(url))
    await send.close()
    expect((await result).status).toBe(429)
  })
})

it('has a bucket for each host', async () => {
  const [a, b] = [await scripted(), await scripted()]
  const send = limitedFetch({ rate: '1/day' })
  expect([(await send(a.url)).status, (await send(b.url)).status]).toEqual([200, 200])
  await expect(send(`${a.url}other`)).rejects.toMatchObject(REFUSED)
})

it('shares a bucket through Redis', async () => {
  const redis = await startRedis()
  const client = new Redis(redis.url)
  const limiters = [1, 2].map(() =>
    createLimiter({ name: 'out', rate: '1/day', store: redisStore({ client }) }),
  )
  onTestFinished(async () => {
    for (const limiter of limiters) await limiter.close()
    client.disconnect()
    await redis.stop()
  })
  await client.ping()
  const { url } = await scripted()
  expect((await limitedFetch({ limiter: limiters[0] })(url)).status).toBe(200)
  await expect(limitedFetch({ limiter: limiters[1] })(url)).rejects.toMatchObject(REFUSED)
})

it('treats URLs without a host as fetch does', async () => {
  expect(await (await quick()('data:,hello')).text()).toBe('hello')
  await expect(quick()('nowhere')).rejects.toThrow(TypeError)
})

it.each([
  { tries: 0 },
  { maxWait: '30d' },
  { maxPause: 'long' },
  { backoff: -1 },
  { fetch: null },
  { rate: 5 },
  { retries: 1 },
  { limiter: {} },
  { limiter: createLimiter(), rate: '1/s' },
])('throws at set-up for bad option %#', (options) => {
  expect(() => limitedFetch(options)).toThrow(expect.objectContaining({ option: Object.keys(options)[0] }))
})
