import { describe, expect, it, vi } from 'vitest'
import { dialectOf } from '../support/dialects.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, userOf } from '../support/options.js'

const rate = '1/min'

describe.each(frameworks)('$name', ({ name, serve }) => {
  const { cache, pass, queue, respond, send } = dialectOf(name)
  const answering = (status, options) => respond((...args) => send(args, status, {}), options)

  describe('when', () => {
    const isPaid = (request) => userOf(request) === 'paid'

    it.each([
      ['synchronous', isPaid],
      ['asynchronous', async (request) => isPaid(request)],
    ])('may be %s, and falls back to rejection', async (_, when) => {
      const app = await serve({ rate, onLimit: pass({ when }) })
      expect(await app.statuses(['free', 'free', 'paid'].map(asUser))).toEqual([200, 429, 200])
    })

    it('gets the refusal, and is not asked within the limit', async () => {
      const when = vi.fn(() => false)
      const app = await serve({ rate, onLimit: cache({ when }) })
      expect(await app.statuses(2)).toEqual([200, 429])
      expect(when).toHaveBeenCalledOnce()
      expect(when.mock.calls[0][1]).toMatchObject({ allowed: false, retryAfterMs: 60_000 })
    })

    const error = new Error('Broken')
    it.each([
      [
        'throws',
        () => {
          throw error
        },
      ],
      ['rejects', () => Promise.reject(error)],
    ])('goes to the error handler if it %s, and no later step runs', async (_, when) => {
      const app = await serve({ rate, onLimit: [queue({ when }), pass()] })
      expect(await app.statuses(2)).toEqual([200, 500])
      app.clock.advance(60_000)
      expect(await app.statuses(1)).toEqual([200])
      expect(app.errors).toEqual([error])
      expect(app.handled).toMatchObject([{ allowed: true }, { allowed: true }])
    })
  })

  describe('a list of steps', () => {
    it('ends at the first that applies, with one decision for each request', async () => {
      const onLimit = [
        answering(201, { when: (request) => userOf(request) === 'a' }),
        answering(202, { when: async (request) => userOf(request) !== 'c' }),
        answering(203),
      ]
      const app = await serve({ rate, onLimit })
      const listener = vi.fn()
      app.limiter.on('decision', listener)
      expect(await app.statuses(['a', 'a', 'b', 'c'].map(asUser))).toEqual([200, 201, 202, 203])
      expect(listener).toHaveBeenCalledTimes(4)
    })

    it('moves on from a cache miss and from a wait that is too long', async () => {
      const app = await serve({ rate, onLimit: [cache(), queue({ maxWait: '1s' }), answering(203)] })
      expect(await app.statuses(['/', '/', '/?other'])).toEqual([200, 200, 203])
      expect(app.handled).toHaveLength(1)
      expect(app.limiter.stats()).toMatchObject({ cached: 1, queued: 0, degraded: 1, refused: 2 })
    })

    it('moves on from a wait that runs out', async () => {
      // The clock stands still, so the token never comes.
      const app = await serve({ rate: '1/10ms', onLimit: [queue({ maxWait: '30ms' }), answering(203)] })
      expect(await app.statuses(2)).toEqual([200, 203])
      expect(app.limiter.stats()).toMatchObject({ queued: 1, waiting: 0, degraded: 1, refused: 1 })
    })

    it('rejects when it is empty', async () => {
      const app = await serve({ rate, onLimit: [] })
      expect(await app.statuses(2)).toEqual([200, 429])
    })
  })

  it.each([
    ['a name', () => 'queue', 'INVALID_OPTION', 'onLimit'],
    ['a step that was not called', () => queue, 'INVALID_OPTION', 'onLimit'],
    ['null', () => null, 'INVALID_OPTION', 'onLimit'],
    ['a list with a gap', () => [queue(), undefined], 'INVALID_OPTION', 'onLimit'],
    ['a step after pass', () => [pass(), queue()], 'CONFLICTING_OPTIONS', 'onLimit'],
    ['a step after respond', () => [answering(200), cache()], 'CONFLICTING_OPTIONS', 'onLimit'],
    ['respond without a handler', () => respond({}), 'INVALID_OPTION', 'respond'],
    ['a when that is no function', () => pass({ when: true }), 'INVALID_OPTION', 'when'],
    ['an unknown option', () => answering(200, { status: 200 }), 'UNKNOWN_OPTION', 'status'],
  ])('refuses %s at set-up', async (_, onLimit, code, option) => {
    const setUp = async () => serve({ onLimit: onLimit() })
    await expect(setUp()).rejects.toMatchObject({ code: `SPILLWAY_${code}`, option })
  })
})
