import { connect } from 'node:net'
import { PassThrough, Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter, memoryStore } from '@spillway/core'
import { queue } from '@spillway/core/adapter'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'
import { afterHangUp, familyOf, sending, serveNative } from './cache/apps.js'
import { waitUntil } from '../support/wait.js'

const GET = 'GET / HTTP/1.1\r\nHost: localhost\r\n\r\n'

describe.each(frameworks)('$name', (framework) => {
  const { serve, name } = framework

  /** Its route works until `finish` is called, with what it is to do then. */
  async function serveSlow(limit, setup) {
    const working = []
    const handler = (request) =>
      new Promise((resolve) => working.push({ user: userOf(request), resolve })).then((then) => then?.())
    const app = await serve(limit, { routes: { 'GET /': { handler } }, ...setup })
    function open(text = GET) {
      const socket = connect(Number(new URL(app.url).port), '127.0.0.1')
      onTestFinished(() => socket.destroy())
      socket.write(text)
      return socket
    }
    return {
      ...app,
      working,
      open,
      begun: (count) => waitUntil(() => expect(working).toHaveLength(count)),
      finish: (index, then) => working[index].resolve(then),
      inUse: (count) => waitUntil(() => expect(app.limiter.stats().slotsInUse).toBe(count)),
    }
  }

  it('refuses past the cap, says so in its headers, and frees a slot with its response', async () => {
    const app = await serveSlow({ concurrent: 1 })
    const first = app.send().then()
    await app.begun(1)
    const policy = '"default";q=1;qu="concurrent-requests"'
    expect(await app.send()).toMatchObject({
      status: 429,
      headers: { 'retry-after': '1', 'ratelimit-policy': policy },
    })
    app.finish(0)
    expect((await first).headers.ratelimit).toBe('"default";a=0')
    await app.inUse(0)
  })

  it.each([
    ['a thrown error', {}, () => Promise.reject(new Error('Broken')), 500],
    ['an empty answer', {}, () => ({ status: 204, body: '' }), 204],
    ['HEAD', { method: 'HEAD' }, () => {}, 200],
  ])('frees it after %s', async (_, request, then, status) => {
    const app = await serveSlow({ concurrent: 1 })
    const response = app.send(request).then()
    await app.begun(1)
    app.finish(0, then)
    expect((await response).status).toBe(status)
    await app.inUse(0)
  })

  it('frees it when a later limiter refuses', async () => {
    const app = await serve([{ concurrent: 1 }, { name: 'later', rate: '0/s' }])
    expect((await app.sendAll(2)).map(({ body }) => body['violated-policies'])).toEqual([
      ['later'],
      ['later'],
    ])
  })

  it.each([
    ['answers', () => {}],
    ['throws', () => Promise.reject(new Error('Broken'))],
  ])('holds it after a hang-up until the route %s', async (_, then) => {
    const app = await serveSlow({ concurrent: 1 })
    const socket = app.open()
    await app.begun(1)
    socket.destroy()
    await sleep(20)
    await app.send().expect(429)
    app.finish(0, then)
    await app.inUse(0)
  })

  it('keeps no timer for a request that was answered', async () => {
    const app = await serve({ concurrent: 1 })
    const timers = vi.spyOn(globalThis, 'setTimeout')
    onTestFinished(() => timers.mockRestore())
    await app.send().expect(200)
    await sleep(20)
    expect(timers.mock.calls.map(([, ms]) => ms)).not.toContain(30_000)
  })

  it('frees those of a connection that pipelined and closed', async () => {
    const app = await serveSlow({ concurrent: 3 })
    const socket = app.open(GET.repeat(3))
    await app.begun(3)
    socket.destroy()
    await sleep(20)
    for (const index of [0, 1, 2]) app.finish(index)
    await app.inUse(0)
  })

  it('frees it when the client has left during the decision', async () => {
    const { promise, resolve } = Promise.withResolvers()
    const key = vi.fn(() => promise)
    const app = await serveSlow({ concurrent: 1, key })
    const socket = app.open()
    await waitUntil(() => expect(key).toHaveBeenCalled())
    socket.destroy()
    await sleep(20)
    resolve('k')
    await app.begun(1)
    app.finish(0)
    await app.inUse(0)
  })

  it('keeps it through close(), until the response ends', async () => {
    const app = await serveSlow({ concurrent: 1 })
    const first = app.send().then()
    await app.begun(1)
    await app.limiter.close()
    await app.send().expect(429)
    app.finish(0)
    await first
    await app.inUse(0)
  })

  if (framework.writesResponses) {
    it.each(['before', 'after'])('holds it after a hang-up, with a head written %s that', async (when) => {
      let response
      const app = await serveSlow(
        { concurrent: 1 },
        { before: (_, raw) => (response ??= raw.socket._httpMessage) },
      )
      const socket = app.open()
      await app.begun(1)
      if (when === 'before') response.writeHead(200)
      socket.destroy()
      await sleep(20)
      if (when === 'after') response.writeHead(200)
      await app.send().expect(429)
      response.end()
      await app.inUse(0)
    })

    it('frees it when the app destroys the response', async () => {
      let response
      const app = await serveSlow(
        { concurrent: 1 },
        { before: (_, raw) => (response = raw.socket._httpMessage) },
      )
      app.open()
      await app.begun(1)
      response.destroy()
      await app.inUse(0)
    })

    it('frees it when something else answers, as a timeout does', async () => {
      let response
      const app = await serveSlow(
        { concurrent: 1 },
        { before: (_, raw) => (response = raw.socket._httpMessage) },
      )
      const first = app.send().then()
      await app.begun(1)
      response.writeHead(504).end()
      await first
      await app.inUse(0)
    })
  }

  it('queues for a slot, in turns among tenants', async () => {
    const app = await serveSlow({ concurrent: 1, key: 'global', onLimit: queue({ fairBy: userOf }) })
    const responses = []
    for (const user of 'aaaab') {
      responses.push(app.send(asUser(user)).then())
      await waitUntil(() => expect(app.limiter.stats().waiting + app.working.length).toBe(responses.length))
    }
    for (let index = 0; index < 5; index++) {
      await app.begun(index + 1)
      app.finish(index)
    }
    await Promise.all(responses)
    expect(app.working.map(({ user }) => user).join('')).toBe('aabaa')
    await app.inUse(0)
  })

  describe.each([false, ...(/Express/.test(name) ? [] : [true])])('with HTTP/2 %s', (h2) => {
    const oneSlot = () => ({
      name: 'streams',
      key: 'global',
      concurrent: 1,
      store: memoryStore(),
      clock: undefined,
    })
    const freed = (limit) => waitUntil(() => expect(createLimiter(limit).peek('global').remaining).toBe(1))

    it('frees it when the route answers a client that has left with a stream', async () => {
      const limit = oneSlot()
      const bodyOf =
        familyOf(framework) === 'Fastify' ? () => new Blob(['late']).stream() : () => new PassThrough()
      const { route, hangUp } = afterHangUp(sending(framework, bodyOf))
      await hangUp(await serveNative(framework, limit, { h2, route }))
      await freed(limit)
    })

    it('frees it when the route answers HEAD with a stream', async () => {
      const limit = oneSlot()
      const route = sending(framework, () => Readable.from(['first', 'second']))
      const app = await serveNative(framework, limit, { h2, route })
      expect((await app.get({ method: 'HEAD' })).status).toBe(200)
      await freed(limit)
    })

    it.each(['ends', 'is left'])('holds it while a reply streams, until that %s', async (ending) => {
      const limit = oneSlot()
      const source = new PassThrough()
      source.write('first')
      const app = await serveNative(framework, limit, { h2, route: sending(framework, () => source) })
      const { stream } = await app.open()
      expect((await app.get()).status).toBe(429)
      if (ending === 'ends') {
        source.end()
        stream.resume()
      } else stream.destroy()
      await freed(limit)
    })
  })
})
