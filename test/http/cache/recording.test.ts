import { Readable } from 'node:stream'
import { cache } from '@spillway/core/adapter'
import { memoryStore } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { manualClock } from '../../support/clock.js'
import { frameworks } from '../../support/frameworks.js'
import { cached, numbered, outcomes, sending, serveNative } from './apps.js'

describe.each(frameworks)('$name', (framework) => {
  it.each([
    ['a stream', 'text/plain', 10, 200],
    ['an event stream', 'text/event-stream', 10, 429],
    ['a stream of more tiny chunks than maxBytes can hold', 'text/plain', 500, 429],
  ])('after %s (%s, %i chunks), answers %i', async (_, type, chunks, status) => {
    const route = sending(framework, () => Readable.from([...'x'.repeat(chunks)]), { 'content-type': type })
    const app = await serveNative(framework, cached({ maxBytes: '20kB' }), { route })
    await app.get()
    expect((await app.get()).status).toBe(status)
  })

  it.each([
    ['"1"', 'answer 1'],
    ['"2"', 429],
  ])('after a 304 for %s, answers %s', async (etag, expected) => {
    const responseTo = (_, count) =>
      count === 1 ? { headers: { etag: '"1"' } } : { status: 304, headers: { etag } }
    const app = await framework.serve(cached({}, 2), numbered(responseTo))
    await app.send()
    app.clock.advance(50_000)
    await app.send({ headers: { 'if-none-match': etag } })
    app.clock.advance(50_000)
    expect(await outcomes(app, 1)).toEqual([expected])
  })

  it('replays under a leaky bucket with a high cost', async () => {
    const limit = { rate: '100/day', algorithm: 'leaky-bucket', cost: 50, onLimit: cache() }
    expect(await outcomes(await framework.serve(limit, numbered()), 2)).toEqual(['answer 1', 'answer 1'])
  })

  it("ages entries by the store's clock", async () => {
    const clock = manualClock()
    const limit = { ...cached(), clock: undefined, store: memoryStore({ clock }) }
    const app = await serveNative(framework, limit, { route: sending(framework, () => 'news') })
    await app.get()
    clock.advance(5000)
    expect((await app.get()).headers.age).toBe('5')
  })
})
