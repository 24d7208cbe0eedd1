import { setImmediate } from 'node:timers/promises'
import { describe, expect, it, vi } from 'vitest'
import { dialectOf } from '../support/dialects.js'
import { quotas } from '../support/fields.js'
import { expressVersions, fastify, frameworks, honoVersions, koaVersions } from '../support/frameworks.js'

const rate = '1/min'
const throwing = (error) => () => {
  throw error
}

/** Spends the only token, and returns the app with the response to the next request. */
async function overLimit(serve, onLimit, setup) {
  const app = await serve({ rate, onLimit }, setup)
  const [, response] = await app.sendAll(2)
  return { ...app, response }
}

describe.each(frameworks)('$name', ({ name, serve, hasErrorHandler, writesResponses }) => {
  const { respond, pass, send } = dialectOf(name)

  describe('respond', () => {
    it.each([200, 429])('answers %i in place of the route, with the limit headers', async (status) => {
      const handler = vi.fn((...args) => send(args, status, { wait: args.at(-1).retryAfterMs }))
      const { response, handled, errors, limiter } = await overLimit(serve, respond(handler))
      expect(response).toMatchObject({
        status,
        body: { wait: 60_000 },
        headers: { 'retry-after': '60', 'cache-control': 'no-store' },
      })
      expect(quotas(response)).toEqual([{ name: 'default', a: 0, w: 60 }])
      expect(handler).toHaveBeenCalledOnce()
      expect(handled).toHaveLength(1)
      expect(errors).toEqual([])
      expect(limiter.stats()).toMatchObject({ allowed: 1, refused: 1, degraded: 1 })
    })

    it('waits for an asynchronous handler', async () => {
      const handler = (...args) => setImmediate().then(() => send(args, 203, { late: true }))
      const { response, errors } = await overLimit(serve, respond(handler))
      expect(response).toMatchObject({ status: 203, body: { late: true } })
      expect(errors).toEqual([])
    })

    if (hasErrorHandler)
      it.each([
        ['throws', throwing],
        ['rejects', (error) => () => Promise.reject(error)],
      ])('keeps the status and the limit headers when the handler %s a 429', async (_, failWith) => {
        const error = Object.assign(new Error('Slow down'), { status: 429, expose: true })
        const { response, errors, handled } = await overLimit(serve, respond(failWith(error)))
        expect(response).toMatchObject({
          status: 429,
          headers: { 'retry-after': '60', 'ratelimit-policy': '"default";q=1;w=60' },
        })
        expect(quotas(response)).toEqual([{ name: 'default', a: 0, w: 60 }])
        expect(errors).toEqual([error])
        expect(handled).toHaveLength(1)
      })

    it.each([new Error('Broken'), undefined, 'route'])(
      'answers 500 when the handler throws %s',
      async (thrown) => {
        const { response, errors, handled } = await overLimit(serve, respond(throwing(thrown)))
        expect(response.status).toBe(500)
        expect(errors).toEqual([expect.any(Error)])
        expect(handled).toHaveLength(1)
      },
    )

    it('sends no Retry-After for a cost that can never fit', async () => {
      const app = await serve({ rate, cost: 2, onLimit: respond((...args) => send(args, 413, {})) })
      const response = await app.send()
      expect(response.status).toBe(413)
      expect(response.headers).not.toHaveProperty('retry-after')
    })
  })

  describe('pass', () => {
    it('runs the route with a refusal, and sends no Retry-After', async () => {
      const { response, handled, limiter } = await overLimit(serve, pass())
      expect(response).toMatchObject({ status: 200, text: 'ok' })
      expect(response.headers).not.toHaveProperty('retry-after')
      expect(quotas(response)).toEqual([{ name: 'default', a: 0, w: 60 }])
      expect(handled).toMatchObject([{ allowed: true }, { allowed: false, retryAfterMs: 60_000 }])
      expect(limiter.stats()).toMatchObject({ allowed: 1, refused: 1, degraded: 1 })
    })

    it('charges nothing', async () => {
      const { clock, sendAll, handled } = await overLimit(serve, pass())
      clock.advance(60_000)
      await sendAll(1)
      expect(handled.map(({ allowed }) => allowed)).toEqual([true, false, true])
    })

    it('leaves a later limiter to refuse', async () => {
      const app = await serve([
        { rate, onLimit: pass() },
        { name: 'hard', rate: '2/min' },
      ])
      expect(await app.statuses(3)).toEqual([200, 200, 429])
    })
  })

  if (writesResponses)
    it.each(['respond', 'pass'])('%s adds nothing to a response that is already sent', async (step) => {
      const handler = vi.fn()
      let rawResponse
      const when = async () => {
        rawResponse.writeHead(504).end('Timed out')
        return true
      }
      const app = await serve(
        { rate, onLimit: step === 'pass' ? pass({ when }) : respond(handler, { when }) },
        {
          before: (_request, raw) => (rawResponse = raw.socket._httpMessage),
        },
      )
      const [, response] = await app.sendAll(2)
      expect(response).toMatchObject({ status: 504, text: 'Timed out' })
      expect(handler).not.toHaveBeenCalled()
      expect(app.handled).toHaveLength(1)
      expect(app.errors).toEqual([])
    })
})

describe.each([...expressVersions, ...koaVersions, ...honoVersions])('$name', ({ name, serve }) => {
  it("runs the route when respond's handler calls next", async () => {
    const step = dialectOf(name).respond((...args) => args.at(-2)())
    const { response, handled } = await overLimit(serve, step)
    expect(response.text).toBe('ok')
    expect(handled).toMatchObject([{ allowed: true }, { allowed: false }])
  })
})

describe('Fastify 5', () => {
  const { respond } = dialectOf(fastify.name)

  it.each([
    ['returns', () => ({ simple: true }), '{"simple":true}'],
    ['resolves with', async () => 'simple', 'simple'],
    ['returns, even null', () => null, 'null'],
    ['sends later', (_request, reply) => void setImmediate().then(() => reply.send('later')), 'later'],
  ])("sends what respond's handler %s", async (_, handler, text) => {
    const { response, handled, errors } = await overLimit(fastify.serve, respond(handler))
    expect(response).toMatchObject({ status: 200, text })
    expect(handled).toHaveLength(1)
    expect(errors).toEqual([])
  })
})
