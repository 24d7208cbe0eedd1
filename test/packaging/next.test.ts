// The Next.js example and the routes of `next-routes`, installed beside the tarballs, built once and served.
import { spawn } from 'node:child_process'
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest'
import { printedCommands } from '../docs/printed-commands.js'
import { runCommand } from '../docs/shell.js'
import { packAll, run, scratchFolder } from './tarballs.js'

const scratch = scratchFolder()
let server
let url

beforeAll(async () => {
  vi.stubEnv('NEXT_TELEMETRY_DISABLED', '1')
  vi.stubEnv('NODE_ENV', undefined)
  const directory = join(scratch, 'next')
  const filter = (path) => !/node_modules|\.next|package-lock/.test(path.slice(path.indexOf('standalone')))
  cpSync(join(import.meta.dirname, '../../examples/standalone/next'), directory, { recursive: true, filter })
  cpSync(join(import.meta.dirname, 'next-routes'), directory, { recursive: true })
  const tarballs = await packAll(scratch)
  const dependencies = ['@spillway/core', '@spillway/fetch'].map(
    (name) => `dependencies.${name}=file:${tarballs[name]}`,
  )
  await run(directory, 'npm', 'pkg', 'set', ...dependencies)
  await run(directory, 'npm', 'install', '--prefer-offline', '--no-audit', '--no-fund')
  await run(directory, 'npm', 'run', 'build')

  const args = ['node_modules/next/dist/bin/next', 'start', '--hostname', '127.0.0.1', '--port', '0']
  server = spawn(process.execPath, args, { cwd: directory, stdio: ['ignore', 'pipe', 'inherit'] })
  for await (const line of createInterface(server.stdout))
    if ((url = /http:\/\/[\d.:]+/.exec(line)?.[0])) break
}, 300_000)
afterAll(() => server?.kill())

it('limits a Next.js app in its middleware and in a route handler', async () => {
  const send = (path, client) => fetch(url + path, { headers: { 'x-forwarded-for': client } })
  const sendAll = (count, ...request) => Array.fromAsync({ length: count }, () => send(...request))
  const pages = await sendAll(6, '/', '203.0.113.7')
  expect(pages.map(({ status }) => status)).toEqual([200, 200, 200, 200, 200, 429])
  expect(pages[0].headers.get('ratelimit')).toContain('"site";a=4')
  const searches = await sendAll(3, '/api/search/dams', '203.0.113.8')
  expect(searches.map(({ status }) => status)).toEqual([200, 200, 429])
  expect(await searches[0].json()).toEqual({ term: 'dams', remaining: 1 })
  expect(searches[2].headers.get('retry-after')).toBe('30')
  expect(searches[2].headers.get('ratelimit')).toContain('"search";a=0')
})

it("runs the curl line of the example's README", async () => {
  const { command } = printedCommands.find(
    ({ path, command }) => path === 'examples/standalone/next/README.md' && command.startsWith('curl'),
  )
  const output = await runCommand(command.replace('http://127.0.0.1:3000', url))
  expect(output.match(/(?<=HTTP\/1\.1 )\d+/g)).toEqual(['200', '200', '429'])
})

// The example's middleware does not match paths under /api/search.
const sendRequest = (path, init) => fetch(`${url}/api/search/cases/${path}`, { redirect: 'manual', ...init })
const getStatuses = (paths) => Array.fromAsync(paths, async (path) => (await sendRequest(path)).status)

describe('a handler that throws a navigation error', () => {
  const createPost = (headers, body = 'a=1') => ({ method: 'POST', headers, body })
  const summarizeResponse = async (response) => ({
    status: response.status,
    location: response.headers.get('location'),
    cookies: response.headers.getSetCookie(),
    body: await response.text(),
  })

  it.each([
    ['redirect', 307, {}],
    ['redirect', 307, createPost({ 'content-type': 'application/json' }, '{}')],
    ['redirect', 303, createPost({ 'content-type': 'application/x-www-form-urlencoded' })],
    ['redirect', 303, createPost({}, new FormData())],
    ['permanentRedirect', 308, {}],
    ['redirectWithCookie', 307, {}],
    ['notFound', 404, {}],
    ['forbidden', 403, {}],
    ['unauthorized', 401, {}],
  ])(
    '%s sends the same %i as without a limiter, with the RateLimit fields: %j',
    async (name, status, init) => {
      const expected = await summarizeResponse(await sendRequest(`unwrapped/${name}`, init))
      const response = await sendRequest(`navigation/${name}`, init)
      expect(await summarizeResponse(response)).toEqual({ ...expected, status })
      expect(response.headers.get('ratelimit')).toMatch(/^"default";a=\d+/)
    },
  )

  it('leaves any other error to Next.js', async () => {
    expect(await getStatuses(['navigation/error'])).toEqual([500])
  })

  it("is charged for a redirect and refunded for a 404 under refundWhen: 'failure'", async () => {
    const paths = [...Array(3).fill('failures?missing'), ...Array(3).fill('failures')]
    expect(await getStatuses(paths)).toEqual([404, 404, 404, 307, 307, 429])
  })

  it('is refunded for a successful login', async () => {
    const passwords = ['correct', 'correct', 'correct', 'wrong', 'wrong', 'wrong']
    const responses = await Array.fromAsync(passwords, (body) => sendRequest('login', createPost({}, body)))
    expect(responses.map(({ status }) => status)).toEqual([307, 307, 307, 401, 401, 429])
  })

  it('releases its slot', async () => {
    expect(await getStatuses(['slot', 'slot'])).toEqual([307, 307])
  })
})

describe('with cacheComponents, a route that reads nothing from its request', () => {
  it.each(['global', 'check'])('is limited, and not prerendered: %s', async (path) => {
    expect(await getStatuses([path, path, path])).toEqual([200, 200, 429])
  })

  it('reports the current usage', async () => {
    const getUsage = async () => (await sendRequest('usage')).json()
    expect([await getUsage(), await getUsage()]).toEqual([0, 1])
  })
})
