import { describe, expect, it } from 'vitest'
import { forwardedFor, times } from '../support/client.js'
import { frameworks } from '../support/frameworks.js'
import { asUser, costing, costOf, userOf } from '../support/options.js'

const problemTypes = 'https://iana.org/assignments/http-problem-types'

describe.each(frameworks)('$name', ({ serve, isMiddleware }) => {
  describe('a refusal', () => {
    it.each([
      [undefined, 429, 'quota-exceeded'],
      [503, 503, 'temporary-reduced-capacity'],
    ])('with status %s is a %i problem that no cache keeps', async (option, status, type) => {
      const app = await serve({ name: 'api', rate: '1/min', status: option })
      await app.send()
      const refusal = await app
        .send({ headers: { accept: 'text/html' } })
        .expect(status)
        .expect('content-type', /^application\/problem\+json/)
        .expect('cache-control', 'no-store')
        .expect('retry-after', '60')
      expect(refusal.body).toMatchObject({
        type: `${problemTypes}#${type}`,
        title: expect.any(String),
        status,
        'violated-policies': ['api'],
      })
      expect(app.handled).toHaveLength(1)
      expect(app.errors).toEqual([])
    })

    it('names every limit that refused, and no other', async () => {
      const rates = { a: '1/s', b: '5/s', c: '1/min' }
      const app = await serve({ limits: Object.entries(rates).map(([name, rate]) => ({ name, rate })) })
      const [, refusal] = await app.sendAll(2)
      expect(refusal.body['violated-policies']).toEqual(['a', 'c'])
    })

    it('has the status of the limit that refused', async () => {
      const app = await serve({
        limits: [
          { name: 'service', key: 'global', rate: '2/min', status: 503 },
          { name: 'user', key: userOf, rate: '1/min' },
        ],
      })
      expect(await app.statuses(['a', 'a', 'b', 'c'].map(asUser))).toEqual([200, 429, 200, 503])
    })

    it('echoes nothing from the request', async () => {
      const app = await serve({ rate: '0/s', key: ['ip', userOf], trustProxy: 1 })
      const refusal = await app
        .send(forwardedFor('203.0.113.7'))
        .set('x-user', 'marker')
        .query('marker')
        .expect(429)
      expect(refusal.text + JSON.stringify(refusal.headers)).not.toMatch(/marker|203\.0\.113/)
    })

    it('answers HEAD, and a POST whose body nobody reads', async () => {
      const app = await serve({ rate: '1/min' }, { routes: { 'GET /': {}, 'POST /': {} } })
      await app.send()
      await app.send({ method: 'HEAD' }).expect(429).expect('retry-after', '60')
      await app
        .send({ method: 'POST' })
        .type('json')
        .send(isMiddleware ? '{ not json' : '{}')
        .expect(429)
    })
  })

  describe('Retry-After', () => {
    it('is the wait in whole seconds, rounded up, and a punctual retry passes', async () => {
      const app = await serve({ rate: '1/2500ms' })
      await app.send()
      app.clock.advance(600)
      await app.send().expect(429).expect('retry-after', '2')
      app.clock.advance(2000)
      await app.send().expect(200)
    })

    it('is at least 1', async () => {
      const app = await serve({ rate: '10000/s', capacity: 1 })
      await app.send()
      await app.send().expect('retry-after', '1')
    })

    it('covers the cost at the slowest limit', async () => {
      const app = await serve({
        cost: costOf,
        limits: [
          { name: 'fast', rate: '1/s', capacity: 4 },
          { name: 'slow', rate: '1/5s', capacity: 5 },
        ],
      })
      await app.send(costing(4))
      await app.send(costing(3)).expect(429).expect('retry-after', '10')
      app.clock.advance(9000)
      await app.send(costing(3)).expect(429).expect('retry-after', '1')
      app.clock.advance(1000)
      await app.send(costing(3)).expect(200)
    })

    it('is absent when the cost can never fit, and the body says so', async () => {
      const app = await serve({ rate: '5/min', cost: costOf })
      const [, notYet, never] = await app.sendAll([5, 5, 6].map(costing))
      expect(never.status).toBe(429)
      expect(never.headers).not.toHaveProperty('retry-after')
      expect(never.body.detail).toEqual(expect.any(String))
      expect(never.body.detail).not.toBe(notYet.body.detail)
    })
  })

  describe('CORS', () => {
    const origin = 'https://app.example'
    const preflight = { method: 'OPTIONS', headers: { origin, 'access-control-request-method': 'POST' } }
    const post = { method: 'POST', headers: { origin } }
    const pairs = times(3, [preflight, post]).flat()
    const routes = { 'POST /': {} }

    it('mounted first makes preflights free, and the refusal readable', async () => {
      const app = await serve({ rate: '2/day' }, { routes, cors: 'first' })
      const responses = await app.sendAll(pairs)
      expect(responses.map(({ status }) => status)).toEqual([204, 200, 204, 200, 204, 429])
      expect(responses[5].headers).toHaveProperty('access-control-allow-origin')
    })

    if (isMiddleware)
      it('mounted last has its preflights counted', async () => {
        const app = await serve({ rate: '2/day' }, { routes, cors: 'last' })
        expect(await app.statuses(pairs)).toEqual([204, 200, 429, 429, 429, 429])
      })

    if (isMiddleware)
      it('mounted last has them freed by skip', async () => {
        const skip = (request) => request.method === 'OPTIONS'
        const app = await serve({ rate: '2/day', skip }, { routes, cors: 'last' })
        expect(await app.statuses(pairs)).toEqual([204, 200, 204, 200, 204, 429])
      })
  })
})
