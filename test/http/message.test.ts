import { queue, respond } from '@spillway/core/adapter'
import { sharedStore } from '@spillway/core/driver'
import { describe, expect, it, vi } from 'vitest'
import { frameworks } from '../support/frameworks.js'

const CLOSED = { rate: '1/h', initial: 0 }
const TEXT = 'text/plain; charset=utf-8'
const JSON_TYPE = 'application/json; charset=utf-8'

const answerOf = ({ status, headers, text }) => [status, headers['content-type'], text]

describe.each(frameworks)('message on $name', ({ serve }) => {
  it.each([
    ['text, even if it looks like a page', '<b>Später</b>', TEXT, '<b>Später</b>'],
    ['empty text', '', TEXT, ''],
    ['an object', { error: 'slow' }, JSON_TYPE, '{"error":"slow"}'],
    ['a function', ({ method }, { retryAfterMs }) => [method, retryAfterMs], JSON_TYPE, '["GET",3600000]'],
    ['an asynchronous function', async () => 'Later.', TEXT, 'Later.'],
  ])('replaces only the body with %s', async (_, message, type, body) => {
    const app = await serve({ ...CLOSED, message })
    const response = await app.send()
    expect(answerOf(response)).toEqual([429, type, body])
    expect(response.headers).toMatchObject({
      'retry-after': '3600',
      'cache-control': 'no-store',
      ratelimit: '"default";a=0;w=3600',
    })
    expect(app.limiter.stats()).toMatchObject({ refused: 1, degraded: 0 })
  })

  it('leaves the usual body where a function returns nothing', async () => {
    const app = await serve({ ...CLOSED, message: () => {} })
    expect((await app.send()).body).toMatchObject({ status: 429 })
  })

  it('is the body during a ban, where no step runs', async () => {
    const ban = { after: 1, within: '1min', for: '2h' }
    const app = await serve({
      ...CLOSED,
      ban,
      message: 'No.',
      onLimit: respond(() => {}, { when: () => false }),
    })
    expect((await app.sendAll(2)).map(answerOf)).toEqual(Array(2).fill([429, TEXT, 'No.']))
    expect(app.limiter.stats().banned).toBe(1)
  })

  it("keeps an outage's 503", async () => {
    const down = { name: 'down', laneOf: () => 0, run: () => Promise.reject(new Error('Down.')) }
    const app = await serve({ name: 'api', store: sharedStore(down, { onError: 'deny' }), message: 'No.' })
    expect(answerOf(await app.send())).toEqual([503, TEXT, 'No.'])
  })

  it("keeps a shutdown's 503", async () => {
    const app = await serve({ ...CLOSED, message: 'No.', onLimit: queue({ maxWait: '1 day' }) })
    const response = app.send().then()
    await vi.waitFor(() => expect(app.limiter.stats().waiting).toBe(1))
    await app.limiter.close()
    expect(answerOf(await response)).toEqual([503, TEXT, 'No.'])
  })

  it.each([() => 1n, () => Promise.reject(new Error('Oops'))])(
    'runs no route if its function fails',
    async (message) => {
      const app = await serve({ ...CLOSED, message })
      expect([(await app.send()).status, app.errors.length, app.handled]).toEqual([500, 1, []])
    },
  )

  it.each([1n, Symbol('text'), Buffer.from('bytes')])('throws at set-up for %s', async (message) => {
    await expect(serve({ message })).rejects.toMatchObject({
      code: 'SPILLWAY_INVALID_OPTION',
      option: 'message',
    })
  })
})
