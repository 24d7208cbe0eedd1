// The status that `refundWhen` gets for a value that a fetch handler throws.
import { rateLimit } from '@spillway/fetch'
import { HTTPException } from 'hono/http-exception'
import { expect, it, vi } from 'vitest'

it.each([
  ['a Response', 302, new Response(null, { status: 302 })],
  ["Hono's HTTPException", 401, new HTTPException(401)],
  ["the shape of SvelteKit's redirect()", 303, { status: 303, location: '/' }],
  ["the shape of SvelteKit's error()", 404, { status: 404, body: { message: 'Not found' } }],
  ["the shape of React Router's data()", 403, { type: 'DataWithResponseInit', init: { status: 403 } }],
  ["React Router's data() without a status", 500, { type: 'DataWithResponseInit', init: null }],
  ["an API client's error", 500, Object.assign(new Error('Upstream'), { status: 304, body: '' })],
  ['an error with an unknown digest', 500, Object.assign(new Error('Failed'), { digest: '12345' })],
  ['null', 500, null],
])('counts %s as %i, and rethrows it', async (_, expectedStatus, thrown) => {
  const refundWhen = vi.fn(() => false)
  const handler = rateLimit({ key: 'global', refundWhen })(() => Promise.reject(thrown))
  await expect(handler(new Request('https://example.com/'))).rejects.toBe(thrown)
  expect(refundWhen).toHaveBeenCalledExactlyOnceWith(expectedStatus, expect.any(Request))
})
