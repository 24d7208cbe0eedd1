// tsc checks and compiles apps/ under each decorator protocol, and the output runs on every framework.
import { join } from 'node:path'
import { RateLimit, SkipRateLimit } from '@spillway/express'
import { beforeAll, describe, expect, it, onTestFinished, vi } from 'vitest'
import { run, tool } from '../packaging/tarballs.js'
import { times } from '../support/client.js'
import { manualClock } from '../support/clock.js'
import { withDecorators as frameworks } from '../support/frameworks.js'
import { listen } from '../support/serve.js'

describe.each([
  ['standard', []],
  ['experimental', ['--experimentalDecorators']],
])('%s decorators', (protocol, flags) => {
  const output = join(import.meta.dirname, 'dist', protocol)
  let diagnostics

  beforeAll(async () => {
    // tsc emits despite type errors, so those fail only their own test.
    const compiling = run(import.meta.dirname, tool('tsc'), '-p', 'apps', '--outDir', output, ...flags)
    diagnostics = await compiling.catch((error) => error.message)
  }, 120_000)

  it('type-check', () => {
    expect(diagnostics).toBe('')
  })

  describe.each(frameworks)('$name', ({ name, create }) => {
    async function serve() {
      const { build } = await import(join(output, `${name.split(' ')[0].toLowerCase()}.js`))
      const clock = manualClock()
      const app = await build(create, clock)
      onTestFinished(() => app.queued.close())
      return { ...app, ...(await listen(app.server)), clock }
    }

    it('limit one method, which keeps its this', async () => {
      const app = await serve()
      expect(await app.sendAll(['/limited', '/limited', '/free'])).toMatchObject([
        { status: 200, text: 'private' },
        { status: 429, headers: { 'retry-after': expect.any(String) } },
        { status: 200, text: 'free' },
      ])
    })

    it.each([
      ['method', 'inherited'],
      ['inherited', 'inherited'],
      ['arrow', 'ARROW'],
      ['bound', 'bound'],
      ['staticMethod', 'staticMethod'],
      ['staticArrow', 'staticArrow'],
    ])("charge /%s once to its class's allowance", async (handler, text) => {
      const app = await serve()
      const responses = await app.sendAll(['/method', `/${handler}`, `/${handler}`])
      expect(responses).toMatchObject([{ status: 200 }, { status: 200, text }, { status: 429 }])
    })

    it("add a method's limit to its class's", async () => {
      const app = await serve()
      expect(await app.statuses(['/tighter', '/tighter', '/method'])).toEqual([200, 429, 429])
    })

    it('exempt a skipped method, and the methods that it calls', async () => {
      const app = await serve()
      const paths = ['/skipped', '/method', '/method', '/method', '/skipped']
      expect(await app.statuses(paths)).toEqual([200, 200, 200, 429, 200])
    })

    it("keep a skipped method's own limit", async () => {
      const app = await serve()
      expect(await app.statuses(times(4, '/own'))).toEqual([200, 200, 200, 429])
    })

    it('limit a handler that comes after skipped middleware', async () => {
      const app = await serve()
      expect(await app.statuses(times(3, '/middleware/method'))).toEqual([200, 200, 429])
    })

    it("leave a helper method, and the class's name, as they were", async () => {
      const { whole } = await serve()
      expect(times(3, 'a').map((text) => whole.shout(text))).toEqual(['A', 'A', 'A'])
      expect(whole.constructor.name).toBe('Whole')
    })

    it('throw when a limited method is called without a request', async () => {
      const { methods } = await serve()
      expect(() => methods.limited('text')).toThrow("the framework's handler arguments")
    })

    it("send a method's rejection to the error handler", async () => {
      const app = await serve()
      expect(await app.statuses(['/failing', '/failing'])).toEqual([500, 429])
    })

    it.each([
      ['its token is due', (app) => app.clock.advance(10), { status: 200, text: 'waited' }],
      ['the limiter closes', (app) => app.queued.close(), { status: 503 }],
    ])('queue a request until %s', async (_, release, expected) => {
      const app = await serve()
      await app.send('/waiting')
      const waiter = Promise.resolve(app.send('/waiting'))
      await vi.waitUntil(() => app.queued.stats().waiting === 1, { timeout: 10_000, interval: 5 })
      expect(await app.statuses(['/waiting'])).toEqual([429])
      await release(app)
      expect(await waiter).toMatchObject(expected)
      expect(app.queued.stats().waiting).toBe(0)
    })
  })
})

it.each([
  ['RateLimit on a standard field', () => RateLimit()(undefined, { kind: 'field', name: 'list' })],
  ['RateLimit on an experimental field', () => RateLimit()({}, 'list', undefined)],
  ['SkipRateLimit on a class', () => SkipRateLimit()(class {})],
])('refuses %s', (_, decorate) => {
  expect(decorate).toThrow('Put it on a method')
})
