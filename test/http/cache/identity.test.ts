import http from 'node:http'
import * as fc from 'fast-check'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { withHeader } from '../../support/client.js'
import { frameworks } from '../../support/frameworks.js'
import { cached, numbered, outcomes, sending, serveNative } from './apps.js'

const NAMING = {
  'x-real-ip': (id) => `192.0.2.${id}`,
  'x-forwarded-for': (id) => `2001:db8::${id}, 10.0.0.1`,
  forwarded: (id) => `for="[2001:db8::${id}]:80"`,
  'cloudfront-viewer-address': (id) => `2001:db8::${id}:80`,
  referer: (id) => `https://example.com/${id}`,
  via: (id) => `1.1 office-${id}`,
  tracestate: (id) => `app=user:${id}`,
  'x-amzn-trace-id': (id) => `Root=1-a-b;User=${id}`,
}

const BEARER = { authorization: 'Bearer abc' }

function connection() {
  const agent = new http.Agent({ keepAlive: true, maxSockets: 1 })
  onTestFinished(() => agent.destroy())
  return agent
}

describe.each(frameworks)('$name', (framework) => {
  const { serve } = framework
  const native = (limit, bodyOf, headers?) =>
    serveNative(framework, limit, { route: sending(framework, bodyOf, headers) })

  it('never gives one entry to callers that an app could tell apart', async () => {
    const app = await native({ ...cached(), key: ({ url, req }) => url ?? req.url }, () => 'private')
    const ids = fc.uniqueArray(fc.integer({ min: 1, max: 254 }), { minLength: 2, maxLength: 2 })
    let run = 0
    const property = fc.asyncProperty(fc.constantFrom(...Object.keys(NAMING)), ids, async (name, [a, b]) => {
      const path = `/?${run++}`
      const statuses = []
      for (const id of [a, b, a])
        statuses.push((await app.get({ path, headers: { [name]: NAMING[name](id) } })).status)
      expect(statuses).toEqual([200, 429, 200])
    })
    await fc.assert(property, { seed: 1, numRuns: 30 })
  })

  it.each([
    ['x-forwarded-for', '192.0.2.1:'],
    ['forwarded', 'for=192.0.2.1:'],
  ])('ignores the source port in %s', async (name, start) => {
    const requests = [`${start}1`, `${start}2`].map(withHeader(name))
    const app = await serve({ ...cached(), key: 'global' }, numbered())
    expect(await outcomes(app, requests)).toEqual(['answer 1', 'answer 1'])
  })

  it("replays a caller's latest response on any connection, whatever that has carried", async () => {
    let responseCount = 0
    const key = ({ url, req }) => url ?? req.url
    const app = await native({ ...cached({}, 3), key }, () => `response ${++responseCount}`)
    const agents = [connection(), connection(), connection(), false]
    const step = fc.record({ agent: fc.nat(3), otherHeaders: fc.constantFrom(undefined, {}, BEARER) })
    let run = 0
    const property = fc.asyncProperty(fc.array(step, { minLength: 5, maxLength: 7 }), async (steps) => {
      const path = `/?${run++}`
      const texts = []
      for (const [index, { agent, otherHeaders }] of steps.entries()) {
        if (otherHeaders)
          await app.get({ agent: agents[agent], path: `${path}-${index}`, headers: otherHeaders })
        texts.push((await app.get({ agent: agents[agent], path })).text)
      }
      expect(new Set(texts.slice(0, 3)).size).toBe(3)
      expect(texts.slice(3)).toEqual(texts.slice(3).map(() => texts[2]))
    })
    await fc.assert(property, { seed: 1, numRuns: 8 })
  })

  it('ignores the trace ID in a Sentry baggage header, but not its user', async () => {
    const values = ['a1,user=alice', 'b2,user=alice', 'a1,user=bob'].map((rest) => `sentry-trace_id=${rest}`)
    const app = await serve(cached(), numbered())
    expect(await outcomes(app, values.map(withHeader('baggage')))).toEqual(['answer 1', 'answer 1', 429])
  })

  if (framework.name !== 'fetch')
    it.each(['NTLM', 'Negotiate'])(
      'keeps a user on its connection after a skipped %s handshake',
      async (scheme) => {
        const users = new WeakMap()
        const skip = ({ headers, env }) => (headers ?? env.incoming.headers).authorization !== undefined
        const app = await native({ ...cached(), skip }, ({ socket, headers }) => {
          if (headers.authorization) users.set(socket, headers.authorization.split(' ')[1])
          return users.get(socket)
        })
        const [alice, bob] = [connection(), connection()]
        await app.get({ agent: alice, headers: { authorization: `${scheme} alice` } })
        await app.get({ agent: bob, headers: { authorization: `${scheme} bob` } })
        const seen = []
        for (const agent of [alice, bob, false, alice]) seen.push(await app.get({ agent }))
        expect(seen.map(({ status, text }) => (status === 200 ? text : status))).toEqual([
          'alice',
          429,
          429,
          'alice',
        ])
      },
    )

  if (framework.name !== 'fetch')
    it('keeps the answer to a handshake on its connection', async () => {
      const app = await native(cached(), () => 'private')
      const request = { headers: { authorization: 'Negotiate abc' } }
      expect([(await app.get(request)).status, (await app.get(request)).status]).toEqual([200, 429])
    })

  it('names a header that prevents every hit, without its value', async () => {
    const emit = vi.spyOn(process, 'emitWarning').mockImplementation(() => {})
    onTestFinished(() => emit.mockRestore())
    const app = await serve(cached())
    await app.sendAll([...'1234567'].map((id) => withHeader('x-nonce')(`secret${id}`)))
    expect(emit.mock.calls.join()).toContain('x-nonce')
    expect(emit.mock.calls.join()).not.toContain('secret')
  })
})
