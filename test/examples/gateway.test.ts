import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { get } from 'node:http'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { json } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { describe, expect, it, onTestFinished } from 'vitest'
import { startRedis } from '../support/redis/servers.js'
import { busyPort, runExample } from './start-example.js'

const script = join(import.meta.dirname, '../../examples/gateway/dist/server.js')

/** Runs the built example on a Redis of its own, until the test ends. */
async function start() {
  const redis = await startRedis()
  onTestFinished(() => redis.stop())
  const child = spawn(process.execPath, [script], {
    env: { ...process.env, PORT: '0', REDIS_URL: `redis://127.0.0.1:${redis.port}` },
    stdio: ['ignore', 'pipe', 'ignore'],
  })
  onTestFinished(() => child.kill())
  for await (const line of createInterface(child.stdout)) {
    const url = /curl .*"(http:\/\/127\.0\.0\.1:\d+)\//.exec(line)?.[1]
    if (url) return { url, redis }
  }
  throw new Error('The gateway ended without printing a curl line')
}

/** Each request has its own connection, and so goes to the next process. */
async function send(url, apiKey, count) {
  const answers = []
  while (answers.length < count) {
    const [response] = await once(get(url, { agent: false, headers: { 'x-api-key': apiKey } }), 'response')
    answers.push({ ...(await json(response).catch(() => ({}))), status: response.statusCode })
  }
  return answers
}

const statuses = (answers) => answers.map(({ status }) => status)
const allowed = (count) => Array(count).fill(200)

describe('the gateway example', () => {
  it('holds the user, tenant and service limits across its processes', async () => {
    const { url } = await start()
    expect(statuses(await send(url, 'unknown', 1))).toEqual([401])

    const first = await send(url, 'red-1', 7)
    expect(statuses(first)).toEqual([...allowed(6), 429])
    expect(new Set(first.slice(0, 6).map(({ pid }) => pid)).size).toBeGreaterThan(1)

    expect(statuses(await send(url, 'red-2', 4))).toEqual([...allowed(3), 429])
    expect(statuses(await send(url, 'blue-1', 4))).toEqual([...allowed(3), 503])
  })

  it('has a block that is made through one process reach all three', async () => {
    const { url } = await start()
    const question = JSON.stringify({ ask: 'block', limit: '["tenant",null]', key: 'red' })
    expect(
      (await fetch(`${url}/limits`, { method: 'POST', headers: { 'x-spillway': question } })).status,
    ).toBe(200)
    await sleep(1500)
    expect(statuses(await send(url, 'red-1', 6))).toEqual(Array(6).fill(429))
    expect(new Set((await send(url, 'blue-1', 6)).map(({ pid }) => pid)).size).toBe(3)
  })

  it('splits the limit between its processes while Redis is away', async () => {
    const { url, redis } = await start()
    await redis.stop()
    expect(statuses(await send(url, 'red-1', 18)).filter((status) => status === 200)).toHaveLength(6)
    expect(await send(`${url}/health`, '', 1)).toMatchObject([{ storeDown: true }])
  })

  it('asks for REDIS_URL', () => {
    const { status, stderr } = runExample('gateway', {})
    expect([status, stderr]).toEqual([1, expect.stringContaining('Set REDIS_URL')])
  })

  it('says in one line that its port is busy', async () => {
    const redis = await startRedis()
    onTestFinished(() => redis.stop())
    const env = { PORT: await busyPort(), REDIS_URL: `redis://127.0.0.1:${redis.port}` }
    const { status, stderr } = runExample('gateway', env)
    expect([status, stderr]).toEqual([1, expect.stringMatching(/^.*EADDRINUSE.*Set PORT.*\n$/)])
  })
})
