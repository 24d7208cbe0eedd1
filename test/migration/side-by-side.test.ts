// Runs the "Before" and "After" of each page in docs/migrating/, on one fake clock.
import { createServer } from 'node:http'
import { createRequire } from 'node:module'
import { getRequestListener } from '@hono/node-server'
import ts from 'typescript'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { pages } from '../docs/pages.js'
import { times } from '../support/client.js'
import { listen } from '../support/serve.js'

const AsyncFunction = (async () => {}).constructor
const MINUTE = 60_000

async function serveSample(peer, heading) {
  const { blocks } = pages.find(({ path }) => path === `docs/migrating/${peer}.md`)
  const { code } = blocks.find(({ headings }) => headings.at(-1) === heading)
  const exports = {}
  const script = ts.transpile(code, {
    module: ts.ModuleKind.CommonJS,
    target: ts.ScriptTarget.ES2022,
    experimentalDecorators: true,
  })
  await new AsyncFunction('require', 'exports', script)(createRequire(import.meta.url), exports)
  const { app } = exports
  if (app.fetch) return listen(createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false })))
  if (app.getHttpServer) return listen((await app.init()).getHttpServer())
  await app.ready?.()
  return listen(app.server ?? createServer(app.callback?.() ?? app))
}

const login = { method: 'POST', path: '/login' }
const signedIn = { authorization: 'alice' }

/** Each step is `[count, request, status]`, or milliseconds to wait. */
const scripts = {
  'express-rate-limit': [
    [10, '/api', 200],
    [2, '/api', 429],
    [1, '/api/health', 200],
    14 * MINUTE,
    [1, '/api', 429],
    MINUTE,
    [11, { path: '/api', headers: { 'x-plan': 'pro' } }, 200],
    [4, { ...login, headers: signedIn }, 302],
    [3, login, 401],
    [1, login, 429],
  ],
  'fastify-rate-limit': [
    [10, '/items', 200],
    [2, '/items', 429],
    [1, { path: '/items', headers: signedIn }, 200],
    [1, '/status', 200],
    [1, '/health', 200],
    [3, login, 200],
    MINUTE / 2,
    [1, '/items', 429],
    MINUTE / 2,
    [1, '/items', 200],
    [1, login, 429],
  ],
  'nestjs-throttler': [
    [10, '/items', 200],
    [2, '/items', 429],
    [11, '/health', 200],
    [3, login, 201],
    [1, login, 429],
    2 * MINUTE,
    [1, '/items', 200],
    [1, login, 429],
  ],
  'hono-rate-limiter': [
    [10, '/', 200],
    [2, '/', 429],
    [1, { headers: signedIn }, 200],
    [1, '/health', 200],
    MINUTE / 2,
    [1, '/', 429],
    MINUTE,
    [1, '/', 200],
  ],
  'koa-ratelimit': [
    [10, '/', 200],
    [2, '/', 429],
    [1, { headers: signedIn }, 200],
    [1, '/health', 200],
    [1, { headers: { 'user-agent': 'scraper' } }, 403],
    MINUTE / 2,
    [1, '/', 429],
    MINUTE,
    [1, '/', 200],
  ],
}

/** The default refusals have different bodies, and the throttler's has no limit headers. */
const comparable = ({ status, headers, text }, request, peer) => ({
  status,
  headers: Object.fromEntries(
    Object.entries(headers).filter(([name]) =>
      (peer === 'nestjs-throttler' && status === 429 ? /retry-after/ : /ratelimit|retry-after/).test(name),
    ),
  ),
  text: request === login && status === 429 ? undefined : text,
})

describe.each(Object.entries(scripts))('the move from %s', (peer, script) => {
  it('keeps the statuses, the limit headers and the bodies', async () => {
    vi.useFakeTimers({ toFake: ['Date', 'hrtime'], now: Date.UTC(2030, 0, 1) })
    onTestFinished(() => vi.useRealTimers())
    const [before, after] = [await serveSample(peer, 'Before'), await serveSample(peer, 'After')]

    for (const step of script) {
      if (typeof step === 'number') {
        vi.advanceTimersByTime(step)
        continue
      }
      const [count, request, status] = step
      const answersOf = async (app) =>
        (await app.sendAll(times(count, request))).map((response) => comparable(response, request, peer))
      const answers = await answersOf(after)
      expect(answers.map((answer) => answer.status)).toEqual(times(count, status))
      expect(answers).toEqual(await answersOf(before))
    }
  })
})
