import { dashboard } from '@spillway/admin'
import { expect, it } from 'vitest'
import { administered } from './support.js'

const OPTIONS = { key: (subject) => subject, rate: '5/day' }

it.each([
  '203.0.113.1-203.0.113.20',
  '203.0.113.1 - 203.0.113.20',
  '203.0.113.1-20',
  '203.0.113.1..203.0.113.20',
  '203.0.113.1 to 203.0.113.20',
  '203.0.113.7, 203.0.113.8',
  '203.0.113.7\n203.0.113.8',
  '203.0.113.7,',
  '203.0.113.7 8',
  '203.0.113.0/24;198.51.100.0/24',
  '203.0.113',
  '203.0.113.',
  '203.0',
  '203.0.*',
  '203.0.113.x',
  '203.0.113.7.8',
  '203.0.113.0/255.255.255.0',
  '2001:db8::1-2001:db8::ff',
  '2001:db8::1, 203.0.113.7',
  '2001:db8',
  '2001:db8:1:*',
])('rejects %j, and blocks it as a key only in an array', async (text) => {
  const { limiter, admin } = administered(OPTIONS)
  await expect(admin.block(text)).rejects.toMatchObject({
    code: 'SPILLWAY_INVALID_KEY',
    message: expect.stringContaining('[key]'),
  })
  expect(await admin.overrides()).toEqual([])
  await admin.block([text])
  expect(limiter.take(text).allowed).toBe(false)
})

it.each([
  '42',
  '12-34',
  '2001:42',
  '2027-01-09',
  '1700000000.123456',
  'v1.2.3',
  'user@203.0.113.7',
  '203.0.113.7-alice',
  'aa:bb:cc:dd:ee:ff',
  '123e4567-e89b-12d3-a456-426614174000',
])('blocks %j as a key', async (key) => {
  const { limiter, admin } = administered(OPTIONS)
  await admin.block(key)
  expect([limiter.take(key).allowed, limiter.take('other').allowed]).toEqual([false, true])
})

it.each([
  [true, 200, false],
  [false, 400, true],
])('answers a dashboard block of 1.2.3 with isKey %s by %i', async (isKey, status, allowed) => {
  const { limiter, admin } = administered(OPTIONS)
  const question = { ask: 'block', key: '1.2.3', isKey, limit: '["api",null]' }
  const request = new Request('http://127.0.0.1/', {
    method: 'POST',
    headers: { 'x-spillway': JSON.stringify(question) },
  })
  const response = await dashboard(admin, { authorize: () => true, readOnly: false }).fetch(request)
  expect([response.status, limiter.take('1.2.3').allowed]).toEqual([status, allowed])
})
