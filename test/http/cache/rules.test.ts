import { SpillwayError } from '@spillway/core'
import { cache } from '@spillway/core/adapter'
import { describe, expect, it } from 'vitest'
import { forwardedFor, times } from '../../support/client.js'
import { quotas } from '../../support/fields.js'
import { frameworks } from '../../support/frameworks.js'
import { asUser } from '../../support/options.js'
import { cached, numbered, outcomes, PUBLIC } from './apps.js'

describe.each(frameworks)('$name', ({ serve }) => {
  it('replays the latest response, only over the limit, with its age and the current quota', async () => {
    const app = await serve(
      cached({}, 2),
      numbered(() => ({ headers: { age: '3', 'x-total': '7' } })),
    )
    const [, fresh] = await app.sendAll(2)
    app.clock.advance(5900)
    const replay = await app.send()
    expect(fresh.headers['cache-status']).toBeUndefined()
    expect(replay.text).toBe('answer 2')
    expect(replay.headers).toMatchObject({ age: '8', 'cache-status': 'spillway;hit', 'x-total': '7' })
    expect(replay.headers['retry-after']).toBeUndefined()
    expect(quotas(replay)).toEqual([{ name: 'default', a: 0, w: 86_395 }])
    expect(app.handled).toHaveLength(2)
  })

  it.each([
    ...[201, 206, 404, 500].map((status) => ({ status })),
    ...['no-store', 'No-Cache', 'must-revalidate', 's-maxage=0'].map((control) => ({
      headers: { 'cache-control': control },
    })),
    { headers: { vary: 'Accept, *' } },
  ])('does not replay %j', async (response) => {
    const app = await serve(
      cached(),
      numbered(() => response),
    )
    expect(await app.statuses(2)).toEqual([response.status ?? 200, 429])
  })

  it.each([
    [{}, 'max-age=1', 60_000],
    [{ maxAge: '5s' }, 'max-age=99, must-revalidate', 5000],
    [{}, 'max-age=10, must-revalidate', 10_000],
    [{}, 'max-age=10, proxy-revalidate', 10_000],
    [{}, 'max-age=99, s-maxage=10', 10_000],
  ])('with %j, replays "%s" for %i ms', async (options, control, lifetime) => {
    const app = await serve(
      cached(options),
      numbered(() => ({ headers: { 'cache-control': control } })),
    )
    await app.send()
    app.clock.advance(lifetime - 1)
    expect(await app.statuses(1)).toEqual([200])
    app.clock.advance(1)
    expect(await app.statuses(1)).toEqual([429])
  })

  it.each([{ method: 'HEAD' }, { method: 'POST' }, { headers: { 'cache-control': 'no-store' } }])(
    'records nothing for %j',
    async (request) => {
      const app = await serve(cached(), numbered(undefined, ['GET /', 'POST /']))
      expect(await app.statuses([request, request, {}])).toEqual([200, 429, 429])
    },
  )

  describe.each([false, true])('shared: %s', (shared) => {
    it.each([
      ...[401, 403, 404, 410].map((status) => [{ status }, 429]),
      [{ headers: { 'cache-control': 'no-store' } }, 429],
      [{ status: 500 }, 'answer 1'],
    ])('after a later %j, answers %s', async (later, expected) => {
      const setup = numbered((_request, count) => (count === 1 ? { headers: PUBLIC } : later))
      const app = await serve(cached({ shared }, 2), setup)
      expect((await outcomes(app, 3))[2]).toBe(expected)
    })
  })

  it.each([
    [200, 429],
    [400, 'answer 1'],
  ])("after another caller's PUT with status %i, answers %s", async (status, expected) => {
    const setup = numbered(({ method }) => (method === 'PUT' ? { status } : {}), ['GET /', 'PUT /'])
    const app = await serve(cached({}, 2), setup)
    expect((await outcomes(app, [{}, { method: 'PUT', ...asUser('bob') }, {}]))[2]).toBe(expected)
  })

  it('records a body of exactly maxEntryBytes, and no more', async () => {
    const setup = numbered((_request, count) => ({ body: 'é'.repeat(500) + '.'.repeat(count - 1) }))
    const app = await serve(cached({ maxEntryBytes: '1 kB' }, 2), setup)
    expect(await app.statuses(['/?a', '/?b', '/?a', '/?b'])).toEqual([200, 200, 200, 429])
  })

  it('drops the oldest entries at maxBytes', async () => {
    const app = await serve(
      cached({ maxBytes: '25KiB' }, 3),
      numbered(() => ({ body: 'x'.repeat(10_000) })),
    )
    const paths = ['/?a', '/?b', '/?c']
    await app.sendAll(paths)
    expect(await app.statuses(paths)).toEqual([429, 200, 200])
  })

  it('allows ten times the limit in replays', async () => {
    const app = await serve(cached())
    expect(await app.statuses(12)).toEqual([...times(11, 200), 429])
  })

  it('gives each client its own replayRate under a common limit', async () => {
    const app = await serve({ ...cached({ replayRate: '1/s' }, 2), key: 'global' }, { trust: 'loopback' })
    const [a, b] = ['203.0.113.1', '203.0.113.2'].map(forwardedFor)
    expect(await app.statuses([a, b, a, a, b, b])).toEqual([200, 200, 200, 429, 200, 429])
    app.clock.advance(1000)
    expect(await app.statuses([a, a])).toEqual([200, 429])
  })

  it('counts replays, and misses by reason', async () => {
    const app = await serve(cached({ replayRate: '1/day' }), numbered(undefined, ['GET /', 'POST /']))
    await app.sendAll([{}, {}, {}, '/?a', '/?b', { method: 'POST' }])
    app.clock.advance(60_000)
    await app.send()
    expect(app.limiter.stats()).toMatchObject({
      cached: 1,
      cacheMisses: { absent: 2, expired: 1, vary: 0, method: 1, replayRate: 1 },
    })
  })
})

it.each([
  ...['', 'soon', -1, NaN, null].map((value) => ['maxAge', value]),
  ...['', '1,000', '5 MX', '32M', 0, -1, Infinity, null].map((value) => ['maxBytes', value]),
  ['maxEntryBytes', 0.5],
  ['shared', 'maybe'],
  ['ignoreHeaders', ['two words']],
  ['ignoreHeaders', 5],
  ['replayRate', 10],
  ['when', true],
  ['maxage', '1s'],
])('refuses %s: %j', (option, value) => {
  const create = () => cache({ [option]: value })
  expect(create).toThrow(SpillwayError)
  expect(create).toThrow(option)
})
