import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { DatabaseSync } from 'node:sqlite'
import { promisify } from 'node:util'
import { createLimiter } from '@spillway/core'
import { redisStore } from '@spillway/redis'
import { sqliteStore } from '@spillway/sqlite'
import { limitedFetch } from '@spillway/traffic'
import { Redis } from 'ioredis'
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest'
import { startRedis } from '../../../test/support/redis/servers.js'

let redis
beforeAll(async () => void (redis = await startRedis()))
afterAll(() => redis.stop())

/** Answers the first `batchSize` requests together, with `head`, and later ones with 200. */
async function startServer(head, batchSize = 1) {
  const arrivalTimes = []
  const batch = []
  const server = createServer((_request, response) => {
    if (arrivalTimes.push(performance.now()) > batchSize) return response.end()
    if (batch.push(response) === batchSize) for (const each of batch) each.writeHead(...head).end()
  }).listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return { url: `http://127.0.0.1:${server.address().port}/`, arrivalTimes }
}

/** A `limitedFetch` with a connection, a store and a limiter of its own. */
async function createWorker(options = {}, limits = { rate: '1000/s' }, redisUrl = redis.url) {
  const client = new Redis(redisUrl).on('error', () => {})
  const limiter = createLimiter({ name: 'out', ...limits, store: redisStore({ client }) })
  limiter.on('storeError', () => {})
  onTestFinished(() => limiter.close().then(() => client.disconnect()))
  await client.ping()
  return limitedFetch({ limiter, tries: 1, backoff: 1, maxWait: '5s', ...options })
}

const getPauseMs = (send, url) =>
  send(url).then(
    () => 0,
    ({ decision }) => decision.retryAfterMs,
  )
const RETRY_AFTER_30 = [429, { 'retry-after': '30' }]

it.each([
  [RETRY_AFTER_30, { rate: '1000/s' }],
  [RETRY_AFTER_30, { concurrent: 2 }],
  [[200, { 'x-ratelimit-remaining-requests': '0', 'x-ratelimit-reset-requests': '0m30s' }], { rate: '9/s' }],
])('pauses every worker after %j under %j, for that host only', async (head, limits) => {
  const [paused, other] = [await startServer(head), await startServer([200])]
  const [first, ...workers] = await Promise.all([1, 2, 3].map(() => createWorker({}, limits)))
  await first(paused.url)
  for (const send of workers) {
    expect(await getPauseMs(send, paused.url)).toBeGreaterThan(20_000)
    expect((await send(other.url)).status).toBe(200)
  }
  expect(paused.arrivalTimes).toHaveLength(1)
})

it('keeps the pause of a process that has exited', async () => {
  const { url } = await startServer(RETRY_AFTER_30)
  const script = `
    import { createLimiter } from '@spillway/core'
    import { redisStore } from '@spillway/redis'
    import { limitedFetch } from '@spillway/traffic'
    import { Redis } from 'ioredis'
    const store = redisStore({ client: new Redis('${redis.url}'), timeout: '5s' })
    await limitedFetch({ limiter: createLimiter({ name: 'out', rate: '1000/s', store }), tries: 1 })('${url}')
    process.exit()`
  await promisify(execFile)(process.execPath, ['--input-type=module', '--eval', script])
  expect(await getPauseMs(await createWorker(), url)).toBeGreaterThan(20_000)
})

it('does not add up simultaneous pauses, or apply them to another limiter', async () => {
  const { url } = await startServer(RETRY_AFTER_30, 3)
  const workers = await Promise.all([1, 2, 3].map(() => createWorker()))
  await Promise.all(workers.map((send) => send(url)))
  const pauseMs = await getPauseMs(await createWorker(), url)
  expect(pauseMs).toBeGreaterThan(20_000)
  expect(pauseMs).toBeLessThan(31_000)
  expect(await getPauseMs(await createWorker({}, { name: 'other', rate: '9/s' }), url)).toBe(0)
})

it('resumes the other workers after maxPause', async () => {
  const { url, arrivalTimes } = await startServer(RETRY_AFTER_30)
  const [first, second] = [await createWorker({ maxPause: 200 }), await createWorker()]
  await first(url)
  expect((await second(url)).status).toBe(200)
  expect(arrivalTimes[1] - arrivalTimes[0]).toBeGreaterThanOrEqual(199)
})

it('sends requests and pauses locally during a store outage', async () => {
  const { url } = await startServer(RETRY_AFTER_30)
  const ownRedis = await startRedis()
  const send = await createWorker({}, undefined, ownRedis.url)
  await ownRedis.stop()
  expect((await send(url)).status).toBe(429)
  expect(await getPauseMs(send, url)).toBeGreaterThan(20_000)
})

it('shares a pause between the users of one limiter in memory', async () => {
  const { url } = await startServer(RETRY_AFTER_30)
  const options = { limiter: createLimiter({ rate: '9/s' }), tries: 1, maxWait: '5s' }
  await limitedFetch(options)(url)
  expect(await getPauseMs(limitedFetch(options), url)).toBeGreaterThan(20_000)
})

it('shares a pause through SQLite', async () => {
  const { url } = await startServer(RETRY_AFTER_30)
  const database = new DatabaseSync(':memory:')
  const [first, second] = [1, 2].map(() => {
    const limiter = createLimiter({ name: 'out', rate: '9/s', store: sqliteStore({ database }) })
    onTestFinished(() => limiter.close())
    return limitedFetch({ limiter, tries: 1, maxWait: '5s' })
  })
  await first(url)
  expect(await getPauseMs(second, url)).toBeGreaterThan(20_000)
})
