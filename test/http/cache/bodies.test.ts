import { once } from 'node:events'
import { createReadStream, readFileSync } from 'node:fs'
import { basename } from 'node:path'
import { PassThrough, Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { gunzipSync } from 'node:zlib'
import fastifyCompress from '@fastify/compress'
import fastifyStatic from '@fastify/static'
import compression from 'compression'
import { compress } from 'hono/compress'
import koaCompress from 'koa-compress'
import koaSend from 'koa-send'
import { describe, expect, it } from 'vitest'
import { frameworks } from '../../support/frameworks.js'
import { asUser } from '../../support/options.js'
import { afterHangUp, cached, familyOf, PUBLIC, sending, serveNative } from './apps.js'

const text = 'naïve ☃ '.repeat(500)
const binary = Buffer.from(Array.from({ length: 5000 }, (_, index) => index % 256))
const PLAIN = { 'content-type': 'text/plain' }
const GZIP = { headers: { 'accept-encoding': 'gzip' } }
const root = import.meta.dirname
const file = basename(import.meta.filename)

const bodies = [
  ['JSON', () => ({ text }), JSON.stringify({ text }), {}],
  ['text', () => text, text, PLAIN],
  ['a buffer', () => binary, binary, PLAIN],
  ['a stream', () => Readable.from([text, binary]), Buffer.concat([Buffer.from(text), binary]), PLAIN],
]
const compressors = {
  Express: (app) => app.use(compression()),
  Koa: (app) => app.use(koaCompress()),
  Fastify: (app) => app.register(fastifyCompress),
  Hono: (app) => app.use(compress()),
  'node:http': (app) => app.use(compression()),
  fetch: (app) =>
    app.use((handler) => async (...args) => {
      const response = await handler(...args)
      response.headers.append('vary', 'accept-encoding')
      const zipped = new Response(response.body.pipeThrough(new CompressionStream('gzip')), response)
      zipped.headers.delete('content-length')
      zipped.headers.set('content-encoding', 'gzip')
      return zipped
    }),
}
const fileSenders = {
  Express: { route: (_req, res) => res.sendFile(file, { root }) },
  Koa: { route: (ctx) => koaSend(ctx, file, { root }) },
  Fastify: {
    outer: (app) => app.register(fastifyStatic, { root, serve: false }),
    route: (_request, reply) => reply.sendFile(file),
  },
}
const transports = frameworks.flatMap((framework) => [
  { ...framework, protocol: 'HTTP/1.1' },
  ...(familyOf(framework) === 'Express' ? [] : [{ ...framework, protocol: 'HTTP/2', h2: true }]),
])

describe.each(transports)('$name over $protocol', (framework) => {
  const family = familyOf(framework)
  const serve = (limit, setup) => serveNative(framework, limit, { h2: framework.h2, ...setup })

  describe.each(['none', 'outer', 'inner'])('compression: %s', (side) => {
    it.each(bodies)('replays %s', async (_kind, bodyOf, expected, headers) => {
      const route = sending(framework, bodyOf, headers)
      const app = await serve(cached(), { [side]: compressors[family], route })
      const [fresh, ...replays] = [await app.get(GZIP), await app.get(GZIP), await app.get(GZIP)]
      for (const { headers, bytes } of replays) {
        expect(headers['cache-status']).toBe('spillway;hit')
        expect(headers['content-type']).toBe(fresh.headers['content-type'])
        expect(headers['content-encoding']).toBe(side === 'none' ? undefined : 'gzip')
        expect((side === 'none' ? bytes : gunzipSync(bytes)).equals(Buffer.from(expected))).toBe(true)
      }
    })
  })

  it.each(['outer', 'inner'])('does not share gzip (%s) with a client that cannot read it', async (side) => {
    const route = sending(framework, () => text, { ...PLAIN, ...PUBLIC })
    const app = await serve(cached({ shared: true }), { [side]: compressors[family], route })
    await app.get(GZIP)
    expect((await app.get({ headers: { 'accept-encoding': 'identity' } })).status).toBe(429)
  })

  if (framework.writesResponses)
    it('replays where a wrapper of writeHead returns nothing', async () => {
      const wrap = (response) => {
        const { writeHead } = response
        response.writeHead = (...args) => void writeHead.apply(response, args)
      }
      const outer = {
        Express: (app) => app.use((_req, res, next) => next(wrap(res))),
        'node:http': (app) => app.use((_req, res, next) => next(wrap(res))),
        Koa: (app) => app.use((ctx, next) => next(wrap(ctx.res))),
        Fastify: (app) => app.addHook('onRequest', async (_request, reply) => wrap(reply.raw)),
      }[family]
      const app = await serve(cached(), { outer, route: sending(framework, () => 'found') })
      await app.get()
      expect(await app.get()).toMatchObject({ text: 'found', headers: { 'cache-status': 'spillway;hit' } })
    })

  it('replays a file to its caller alone', async () => {
    const app = await serve(
      cached(),
      fileSenders[family] ?? { route: sending(framework, () => createReadStream(import.meta.filename)) },
    )
    await app.get(asUser('alice'))
    expect((await app.get(asUser('bob'))).status).toBe(429)
    expect((await app.get(asUser('alice'))).text).toBe(readFileSync(import.meta.filename, 'utf8'))
  })

  // A Request hides that body from the app too.
  if (family !== 'fetch')
    it('does not replay to a GET with a body', async () => {
      const app = await serve(cached(), { route: sending(framework, () => 'found') })
      const headers = framework.h2 ? {} : { 'content-length': 1 }
      expect((await app.get({ headers, body: 'a' })).status).toBe(200)
      expect((await app.get({ headers, body: 'b' })).status).toBe(429)
    })

  it('passes an oversized stream whole, and does not replay it', async () => {
    const route = sending(framework, () => Readable.from([binary, binary, binary]))
    const app = await serve(cached({ maxEntryBytes: 12_000 }), { route })
    expect((await app.get()).bytes).toHaveLength(15_000)
    expect((await app.get()).status).toBe(429)
  })

  /** An app whose responses start with `binary` and stay open. */
  async function serveOpenEnded(limit) {
    const responses = []
    const route = sending(framework, (_raw, response) => {
      const source = new PassThrough()
      source.write(binary)
      responses.push({ source, closed: new Promise((resolve) => response.on('close', resolve)) })
      return source
    })
    const app = await serve(limit, { route })
    const start = async (options) => ({ ...(await app.open(options)), ...responses.at(-1) })
    return { ...app, start }
  }

  async function finish({ source, stream }) {
    source.end()
    expect(await buffer(stream)).toHaveLength(binary.length)
  }

  async function leave({ source, stream, closed }) {
    stream.destroy()
    await closed
    source.end()
  }

  it('delays no byte, and replays nothing unfinished or abandoned', async () => {
    const app = await serveOpenEnded(cached())
    const response = await app.start()
    await once(response.stream, 'data')
    expect((await app.get()).status).toBe(429)
    await leave(response)
    expect((await app.get()).status).toBe(429)
  })

  it('keeps the earlier entry when a client leaves', async () => {
    const app = await serveOpenEnded(cached({}, 2))
    await finish(await app.start())
    await leave(await app.start())
    expect((await app.get()).bytes).toEqual(binary)
  })

  it('bounds the streams being recorded, and frees the share of one that is abandoned', async () => {
    const app = await serveOpenEnded(cached({ maxBytes: 9000 }, 3))
    const first = await app.start(asUser('a'))
    const second = await app.start(asUser('b'))
    await leave(first)
    await finish(await app.start(asUser('c')))
    await finish(second)
    expect((await app.get(asUser('b'))).status).toBe(429)
    expect((await app.get(asUser('c'))).status).toBe(200)
  })

  it('takes no share for a stream that begins after its client has left', async () => {
    const { route, hangUp } = afterHangUp(sending(framework, () => Readable.from([binary])))
    const app = await serve(cached({ maxBytes: 9000 }, 2), { route })
    await hangUp(app)
    await app.get()
    expect((await app.get()).status).toBe(200)
  })
})
