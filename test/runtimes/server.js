// Runs on Bun and Deno, and prints its port. A path is /<adapter>/<limit>/<body>, and each path has its own limiter.
import * as fetchAdapter from '@spillway/fetch'
import * as honoAdapter from '@spillway/hono'
import { Hono } from 'hono'

const { Bun, Deno } = globalThis

const createStream = () => ReadableStream.from(['o', 'k'].map((text) => new TextEncoder().encode(text)))

async function* generateSlowParts() {
  yield new Uint8Array(1)
  await new Promise((resolve) => setTimeout(resolve, 500))
  yield new Uint8Array(2)
}

const bodies = {
  slowStream: () => new Response(ReadableStream.from(generateSlowParts())),
  string: () => new Response('ok'),
  unicode: () => new Response('€'.repeat(1000), { headers: { 'x-other': '1' } }),
  bytes: () => new Response(new Uint8Array([0, 1, 254, 255])),
  json: () => Response.json({ ok: true }),
  blob: () => new Response(new Blob(['a,b'], { type: 'text/csv' })),
  form: () => new Response(new URLSearchParams({ a: '1' })),
  stream: () => new Response(createStream(), { headers: { 'content-type': 'text/html' } }),
  untypedStream: () => new Response(createStream()),
  redirect: () => Response.redirect('https://example.com/', 302),
  upstream: () => fetch(`http://127.0.0.1:${port}/upstream`),
  endless: () =>
    new Response(new ReadableStream({ start: (controller) => controller.enqueue(new Uint8Array(1)) })),
}

const limits = {
  rate: () => ({ rate: '2/day' }),
  concurrent: () => ({ concurrent: 1 }),
  cache: ({ cache }) => ({ rate: '1/day', onLimit: cache() }),
}

const address = (request, info) => (Bun ? info.requestIP(request).address : info.remoteAddr.hostname)

function createHandler(adapter, limit, body) {
  if (limit === 'none') return bodies[body]
  if (adapter === 'fetch')
    return fetchAdapter.rateLimit({ address, ...limits[limit](fetchAdapter) })(bodies[body])
  return new Hono().use(honoAdapter.rateLimit(limits[limit](honoAdapter))).get('*', bodies[body]).fetch
}

const handlers = new Map([
  ['/upstream', () => new Response('ok', { headers: { ratelimit: '"upstream";a=4999' } })],
])
for (const adapter of ['fetch', 'hono'])
  for (const limit of ['none', ...Object.keys(limits)])
    for (const body of Object.keys(bodies))
      handlers.set(`/${adapter}/${limit}/${body}`, createHandler(adapter, limit, body))

const handleRequest = (request, info) => handlers.get(new URL(request.url).pathname)(request, info)

const options = { hostname: '127.0.0.1', port: 0 }
const { port } = Bun
  ? Bun.serve({ ...options, fetch: handleRequest })
  : Deno.serve({ ...options, onListen() {} }, handleRequest).addr
console.log(String(port))
