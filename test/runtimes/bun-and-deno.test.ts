// The built fetch and Hono adapters, served by Bun and by Deno, and the SQLite store on Bun.
import { spawn, spawnSync } from 'node:child_process'
import { mkdtempDisposableSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { getRuntimeBinary } from '../../scripts/runtime-binary.js'

const env = { ...process.env, DO_NOT_TRACK: '1', DENO_NO_UPDATE_CHECK: '1' }
const flags = {
  bun: ['--no-install'],
  deno: [
    'run',
    '--no-lock',
    '--cached-only',
    '--node-modules-dir=manual',
    '--allow-net=127.0.0.1',
    '--allow-env',
  ],
}

function spawnScript(runtime, script, ...scriptArgs) {
  const binary = getRuntimeBinary(runtime)
  if (spawnSync(binary, ['--version'], { env }).status !== 0)
    throw new Error(`${runtime} is not installed. Run: node scripts/programs.js ${runtime}`)
  const args = [...flags[runtime], join(import.meta.dirname, script), ...scriptArgs]
  return spawn(binary, args, { env, stdio: ['ignore', 'pipe', 'inherit'] })
}

async function readFirstLine(child) {
  for await (const line of createInterface(child.stdout)) return line
  throw new Error(`${child.spawnargs.join(' ')} exited without output.`)
}

const summarizeResponse = async (response) => ({
  status: response.status,
  contentType: response.headers.get('content-type'),
  location: response.headers.get('location'),
  body: await response.bytes(),
})

describe.each(['bun', 'deno'])('%s', (runtime) => {
  let server
  let port
  beforeAll(async () => {
    server = spawnScript(runtime, 'server.js')
    port = await readFirstLine(server)
  }, 30_000)
  afterAll(() => server?.kill())

  describe.each(['fetch', 'hono'])('spillway/%s', (adapter) => {
    const sendRequest = (path, init) =>
      fetch(`http://127.0.0.1:${port}/${adapter}/${path}`, { redirect: 'manual', ...init })
    const cacheableBodies = ['string', 'unicode', 'bytes', 'json', 'blob', 'form', 'stream']

    it("limits by the connection's address", async () => {
      const responses = await Array.fromAsync({ length: 3 }, () => sendRequest('rate/string'))
      expect(responses.map(({ status }) => status)).toEqual([200, 200, 429])
      expect(responses[0].headers.get('ratelimit')).toContain('a=1')
    })

    it("replaces an upstream's RateLimit field", async () => {
      const response = await sendRequest('rate/upstream')
      expect(response.headers.get('ratelimit')).toMatch(/^"default";a=1;w=\d+$/)
    })

    it.each([...cacheableBodies, 'untypedStream', 'slowStream', 'redirect'])(
      'sends the same %s under concurrent as without a limiter',
      async (body) => {
        const expected = await summarizeResponse(await sendRequest(`none/${body}`))
        expect(await summarizeResponse(await sendRequest(`concurrent/${body}`))).toEqual(expected)
        expect(await summarizeResponse(await sendRequest(`concurrent/${body}`))).toEqual(expected)
      },
    )

    it.each(cacheableBodies)(
      'sends and replays the same %s under cache() as without a limiter',
      async (body) => {
        const expected = await summarizeResponse(await sendRequest(`none/${body}`))
        expect(await summarizeResponse(await sendRequest(`cache/${body}`))).toEqual(expected)
        const replay = await sendRequest(`cache/${body}`)
        expect(replay.headers.get('cache-status')).toBe('spillway;hit')
        expect(await summarizeResponse(replay)).toEqual(expected)
      },
    )

    it('holds the slot of a generator that works on after its client has disconnected', async () => {
      const controller = new AbortController()
      await sendRequest('concurrent/slowStream', { signal: controller.signal })
      await sleep(50)
      controller.abort()
      await sleep(50)
      expect((await sendRequest('concurrent/slowStream')).status).toBe(429)
      await expect.poll(async () => (await sendRequest('concurrent/slowStream')).status).toBe(200)
    })

    it('holds the slot of a stream until its client disconnects', async () => {
      const controller = new AbortController()
      const response = await sendRequest('concurrent/endless', { signal: controller.signal })
      expect([response.status, (await sendRequest('concurrent/endless')).status]).toEqual([200, 429])
      controller.abort()
      await expect.poll(async () => (await sendRequest('concurrent/endless')).status).toBe(200)
    })
  })
})

it('keeps a count in bun:sqlite through a restart', async () => {
  const directory = mkdtempDisposableSync(join(tmpdir(), 'spillway-bun-'))
  onTestFinished(() => directory.remove())
  const runProcess = async () =>
    JSON.parse(await readFirstLine(spawnScript('bun', 'bun-sqlite.js', join(directory.path, 'limits.db'))))
  expect(await runProcess()).toEqual({ allowed: [true, true], errors: [] })
  expect(await runProcess()).toEqual({ allowed: [true, false], errors: [] })
})
