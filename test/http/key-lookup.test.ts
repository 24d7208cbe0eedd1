import { createLimiter } from '@spillway/core'
import { describe, expect, it } from 'vitest'
import { forwardedFor } from '../support/client.js'
import { frameworks } from '../support/frameworks.js'

const rate = '1/day'
const ip = (request) => request.ip ?? request.headers['x-forwarded-for']
const user = (request) => request.headers['x-user']
const from = (address, name) => ({ headers: { 'x-forwarded-for': address, ...(name && { 'x-user': name }) } })

describe.each(frameworks)('$name', ({ serve }) => {
  const serveBy = (key) => serve({ rate, key }, { trust: 'loopback' })

  it.each([
    ['alone', ip, (address) => address],
    ['in an array', [ip, () => 'a'], (address) => [address, 'a']],
  ])("groups the request's own address from a function, %s", async (_, key, known) => {
    const app = await serveBy(key)
    const clients = ['2001:db8::1', '2001:DB8:0:1::2', '2001:db9::1', '::ffff:192.0.2.1', '192.0.2.1']
    expect(await app.statuses(clients.map(forwardedFor))).toEqual([200, 429, 200, 200, 429])
    for (const address of ['2001:db8::1', '::ffff:192.0.2.1']) {
      expect(app.limiter.peek(known(address)).allowed).toBe(false)
      app.limiter.reset(known(address))
      expect(await app.statuses([forwardedFor(address)])).toEqual([200])
    }
  })

  it("leaves another's address as text", async () => {
    const app = await serveBy(user)
    const requests = ['2001:db8::1', '2001:db8::2'].map((name) => from('192.0.2.1', name))
    expect(await app.statuses(requests)).toEqual([200, 200])
    expect(app.limiter.peek('2001:db8::1').allowed).toBe(false)
  })

  it.each([
    ['a network', 'ip', 'a'],
    ["a function's network", ip, 'a'],
    ['a digest', { header: 'x-user' }, 'a'],
    ['a long key', user, 'a'.repeat(200)],
    ['a missing key', user, undefined],
    ['a marked key', user, '~a'],
    ['a combination', ['ip', user], 'a"b'],
    ['a long combination', ['ip', user], 'a'.repeat(120)],
  ])('reaches %s as it was reported, which a client cannot', async (_, key, name) => {
    const app = await serveBy(key)
    await app.send(from('2001:db8::1', name))
    const reported = app.handled[0].limits[0].key
    expect(app.limiter.peek(reported).allowed).toBe(false)
    expect(await app.statuses([from('192.0.2.1', reported)])).toEqual([200])
    app.limiter.reset(reported)
    expect(await app.statuses([from('2001:db8::1', name)])).toEqual([200])
  })
})

describe('createLimiter', () => {
  it.each([
    [undefined, '~a'],
    [undefined, 'a'.repeat(200)],
    [{ header: 'x-api-key' }, 'secret'],
    ['ip', '2001:db8::1'],
    [
      ['ip', 'route'],
      ['2001:db8::1', 'a'],
    ],
  ])('reaches a reported key of %j', (key, subject) => {
    const limiter = createLimiter({ rate, key })
    const reported = limiter.take(subject).limits[0].key
    expect(limiter.peekKey(reported).allowed).toBe(false)
    limiter.resetKey(reported)
    expect(limiter.take(subject).allowed).toBe(true)
  })

  it.each([
    ['~a', undefined],
    ['a'.repeat(200), undefined],
    ['secret', { header: 'x-api-key' }],
    ['2001:db8::1', 'ip'],
  ])('takes the reported key of %s in peek and reset too, but never in take', (subject, key) => {
    const limiter = createLimiter({ rate, key })
    const reported = limiter.take(subject).limits[0].key
    if (key !== 'ip') expect(limiter.take(reported).limits[0].key).not.toBe(reported)
    expect(limiter.peek(reported).allowed).toBe(false)
    limiter.reset(reported)
    expect(limiter.take(subject).allowed).toBe(true)
  })
})
