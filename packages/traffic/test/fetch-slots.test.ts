import { once } from 'node:events'
import { createServer } from 'node:http'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { createLimiter } from '@spillway/core'
import { limitedFetch } from '@spillway/traffic'
import { expect, it, onTestFinished, vi } from 'vitest'

setFlagsFromString('--expose-gc')
const collectGarbage = runInNewContext('gc')

async function setUp(handler, concurrent = 1) {
  const server = createServer(handler).listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  const limiter = createLimiter({ concurrent })
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    send: limitedFetch({ limiter, backoff: 1 }),
    getSlotCount: () => limiter.stats().slotsInUse,
  }
}

it('keeps no more downloads open than there are slots', async () => {
  const openCounts = []
  let openCount = 0
  const { url, send } = await setUp((_request, response) => {
    openCounts.push(++openCount)
    response.write('a')
    setTimeout(() => (openCount--, response.end('b')), 40)
  }, 2)
  const bodies = await Promise.all(Array.from({ length: 10 }, async () => (await send(url)).text()))
  expect(bodies).toEqual(Array(10).fill('ab'))
  expect(Math.max(...openCounts)).toBe(2)
})

it.each([
  ['is read', ({ response, upstream }) => (upstream.end(), response.text())],
  ['is read through a clone', ({ response, upstream }) => (upstream.end(), response.clone().text())],
  ['is piped', ({ response, upstream }) => (upstream.end(), response.body.pipeTo(new WritableStream()))],
  ['is cancelled', ({ response }) => response.body.cancel()],
  ['is aborted', ({ controller }) => controller.abort()],
  ['loses its connection', ({ upstream }) => upstream.destroy()],
])('holds the slot until the body %s', async (_event, endBody) => {
  let upstream
  const { url, send, getSlotCount } = await setUp((_request, response) => (upstream = response).write('a'))
  const controller = new AbortController()
  const response = await send(url, { signal: controller.signal })
  expect(getSlotCount()).toBe(1)
  await endBody({ response, upstream, controller })
  await expect.poll(getSlotCount).toBe(0)
  expect(response.status).toBe(200)
})

it.each([
  ['unread and endless', 'write', () => {}],
  ['unread and complete', 'end', () => {}],
  ['locked and complete', 'end', (response) => void response.body.getReader()],
])('releases the slot when a body that is %s is collected', async (_state, method, useResponse) => {
  const { url, send, getSlotCount } = await setUp((_request, response) => response[method]('a'))
  await send(url).then(useResponse)
  expect(getSlotCount()).toBe(1)
  await vi.waitFor(() => (collectGarbage(), expect(getSlotCount()).toBe(0)), 4000)
})

it('holds the slot for a reader whose Response was collected', async () => {
  const { url, send, getSlotCount } = await setUp((_request, response) => response.write('a'))
  let isCollected = false
  const registry = new FinalizationRegistry(() => (isCollected = true))
  const reader = await send(url).then(
    (response) => (registry.register(response, 0), response.body.getReader()),
  )
  await vi.waitFor(() => (collectGarbage(), expect([isCollected, registry]).toContain(true)), 4000)
  expect(getSlotCount()).toBe(1)
  await reader.cancel()
  await expect.poll(getSlotCount).toBe(0)
})

it.each([
  ['HEAD', 200],
  ['GET', 204],
  ['GET', 200],
])('releases the slot at once for an empty response to %s with status %i', async (method, statusCode) => {
  const { url, send, getSlotCount } = await setUp((_request, response) =>
    Object.assign(response, { statusCode }).end(),
  )
  await send(url, { method })
  expect(getSlotCount()).toBe(0)
})

it('retries on a single slot, and returns the original Response', async () => {
  const heads = [[429], [302, { location: '/moved' }], [200]]
  const { url, send } = await setUp((_request, response) => response.writeHead(...heads.shift()).end('body'))
  const response = await send(url)
  for (const each of [response.clone(), response]) {
    expect([each.url, each.redirected, each.type]).toEqual([`${url}moved`, true, 'basic'])
    expect(await each.text()).toBe('body')
  }
})
