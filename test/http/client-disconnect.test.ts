// Each shape of handler against each moment of a disconnection: a slot is held for exactly as long as the work runs.
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter, memoryStore } from '@spillway/core'
import { describe, expect, it, vi } from 'vitest'
import { frameworks } from '../support/frameworks.js'
import { afterHangUp, familyOf, sending, serveNative } from './cache/apps.js'
import { createWork, OBSERVABLE_SHAPES, SHAPES, VERSION_SHAPES } from './handler-shapes.js'
import { waitUntil } from '../support/wait.js'

/** Far shorter than `releaseTimeout`, so that only the end of the work can free a slot in time. */
const WAIT_OPTIONS = { timeout: 3000, interval: 2 }
/** For the server to see a disconnection, and for any early release to happen. */
const SETTLE_MS = 25

function createLimit(options) {
  const limit = { name: 'work', key: 'global', store: memoryStore(), clock: undefined, ...options }
  const observer = createLimiter({
    name: 'work',
    key: 'global',
    store: limit.store,
    concurrent: limit.concurrent,
    rate: limit.rate,
  })
  return { limit, getRemaining: () => observer.peek('global').remaining }
}

/** Starts a request, and returns a function that disconnects its client. */
function startRequest(app, options) {
  const controller = new AbortController()
  app.open({ ...options, signal: controller.signal }).then(
    ({ stream }) => stream.on('error', () => {}).resume(),
    () => {},
  )
  return () => controller.abort()
}

describe.each(frameworks)('$name', (framework) => {
  const family = familyOf(framework)
  const shapes = Object.entries({ ...SHAPES[family], ...VERSION_SHAPES[framework.name] })

  /** With `isDelayed`, the limiter's decision waits for `admit`. */
  async function serveShape(createRoute, { isDelayed = false, isSse = false, ...options } = {}) {
    const work = createWork()
    const { limit, getRemaining } = createLimit({ concurrent: 1, ...options })
    const { promise, resolve } = Promise.withResolvers()
    const skip = vi.fn(() => isDelayed && promise)
    const app = await serveNative(framework, { ...limit, skip }, { route: createRoute(work), isSse })
    return { work, skip, getRemaining, admit: () => resolve(false), disconnect: startRequest(app) }
  }

  async function expectHeldUntilEnd({ work, getRemaining }) {
    await sleep(SETTLE_MS)
    if (work.state === 'running') expect(getRemaining()).toBe(0)
    work.end()
    await waitUntil(() => expect(getRemaining()).toBe(1), WAIT_OPTIONS)
    expect(work.state).not.toBe('running')
  }

  describe.each(shapes)('a handler that is %s', (shapeName, createRoute) => {
    it('holds its slot until its work ends, with a client that stays', async () => {
      const served = await serveShape(createRoute)
      await waitUntil(() => expect(served.work.state).toBe('running'), WAIT_OPTIONS)
      await expectHeldUntilEnd(served)
    })

    it('does so with a client that disconnects during the work', async () => {
      const served = await serveShape(createRoute)
      await waitUntil(() => expect(served.work.state).toBe('running'), WAIT_OPTIONS)
      served.disconnect()
      await expectHeldUntilEnd(served)
    })

    it('does so with a client that disconnects before the handler is called', async () => {
      // Such a handler finds its signal aborted, and leaves its stream open. Nothing shows that it has stopped.
      const releaseTimeout = shapeName === 'an event stream that stops by a signal' ? 50 : undefined
      const served = await serveShape(createRoute, { isDelayed: true, releaseTimeout })
      await waitUntil(() => expect(served.skip).toHaveBeenCalled(), WAIT_OPTIONS)
      served.disconnect()
      await sleep(SETTLE_MS)
      served.admit()
      await expectHeldUntilEnd(served)
    })
  })

  if (framework.name.startsWith('Nest')) {
    it.each(Object.entries(OBSERVABLE_SHAPES))(
      'holds the slot of @Sse with %s until its work ends',
      async (_, shape) => {
        const served = await serveShape((work) => () => shape(work), { isSse: true })
        await waitUntil(() => expect(served.work.state).toBe('running'), WAIT_OPTIONS)
        served.disconnect()
        await expectHeldUntilEnd(served)
      },
    )
  }

  async function disconnectDuring(shapeName, options) {
    const served = await serveShape(SHAPES[family][shapeName], options)
    await waitUntil(() => expect(served.work.state).toBe('running'), WAIT_OPTIONS)
    served.disconnect()
    return served
  }

  it("holds a slot past releaseTimeout while the handler's promise is pending", async () => {
    await expectHeldUntilEnd(await disconnectDuring('buffered', { releaseTimeout: 1 }))
  })

  it('frees a slot after releaseTimeout where nothing shows the end of the work', async () => {
    const { work, getRemaining } = await disconnectDuring('written in parts, in callbacks', {
      releaseTimeout: 50,
    })
    await waitUntil(() => expect(getRemaining()).toBe(1), WAIT_OPTIONS)
    expect(work.state).toBe('running')
    work.end()
  })

  if (framework.writesResponses) {
    it('frees the slot of a handler that destroys its socket and returns', async () => {
      const route = vi.fn((first) => {
        if (family === 'Koa') first.respond = false
        first.socket.destroy()
      })
      const { getRemaining } = await serveShape(() => route)
      await waitUntil(() => expect([route.mock.calls.length, getRemaining()]).toEqual([1, 1]), WAIT_OPTIONS)
    })
  }

  describe('refundWhen', () => {
    const REFUNDING = { rate: '1/day', refundWhen: 'success' }

    it.each([
      ['refunds a streamed response that is read to its end', 1],
      ['does not refund a client that disconnects in the body', 0],
    ])('%s', async (_, expected) => {
      const { limit, getRemaining } = createLimit(REFUNDING)
      const source = new Readable({ read() {} })
      source.push('first')
      const app = await serveNative(framework, limit, { route: sending(framework, () => source) })
      const { stream } = await app.open()
      if (expected === 0) stream.destroy()
      await sleep(SETTLE_MS)
      expect(getRemaining()).toBe(0)
      source.push(null)
      stream.resume()
      await sleep(SETTLE_MS)
      await waitUntil(() => expect(getRemaining()).toBe(expected), WAIT_OPTIONS)
    })

    // Express has no HTTP/2, and @hono/node-server does not abort the signal of such a request.
    if (family !== 'Express' && family !== 'fetch') {
      it('does not refund an HTTP/2 HEAD request whose client has disconnected', async () => {
        const { limit, getRemaining } = createLimit(REFUNDING)
        const { route, hangUp } = afterHangUp(sending(framework, () => 'late'))
        await hangUp(await serveNative(framework, limit, { h2: true, route }), { method: 'HEAD' })
        await sleep(SETTLE_MS)
        expect(getRemaining()).toBe(0)
      })
    }
  })
})
