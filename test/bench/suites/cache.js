// What cache() costs: recording a 1 kB response, replaying it, and letting a 1 GB stream through.
// Requests reach the real server through memory, as in the overhead suite; the stream goes over loopback.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { createServer, get } from 'node:http'
import { Readable } from 'node:stream'
import { frameworkNames, generousLimit } from '../contenders/apps.js'
import { compare } from '../harness/compare.js'
import { format, median, printTable, printTarget } from '../harness/report.js'
import { requestRounds } from '../harness/request-rounds.js'

export const defaultRounds = 30

const launches = 2
const megabyte = 1e6
const chunkBytes = 62_500
const streamBytes = 1e9

const generous = { tokens: generousLimit, per: '1day' }
const trivial = () => ({ hello: 'world' })
const kilobyte = () => ({ text: 'x'.repeat(989) })

function* gigabyte() {
  for (let sent = 0; sent < streamBytes; sent += chunkBytes) yield Buffer.alloc(chunkBytes)
}
const stream = () => Readable.from(gigabyte(), { objectMode: false })

const addressAt = (index) => `203.0.113.${(index % 10) + 1}`
const bareClients = Array.from({ length: 10 }, (_, index) => ({ address: addressAt(index) }))
const browsers = Array.from({ length: 200 }, (_, index) => ({
  address: addressAt(index),
  url: `/?page=${Math.floor(index / 10)}`,
  headers: {
    'User-Agent': 'Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0',
    'Accept-Language': 'en-GB,en;q=0.5',
    'Accept-Encoding': 'gzip, deflate, br, zstd',
    Cookie: `session=${String(index % 10).repeat(64)}; theme=dark`,
    Referer: 'https://localhost/dashboard',
    'Sec-Fetch-Mode': 'cors',
    'Sec-Fetch-Site': 'same-origin',
  },
}))
const page = {
  body: kilobyte,
  clients: browsers,
  headers: { 'cache-control': 'private, max-age=60', vary: 'Accept-Language' },
}

const contenders = {
  '1 kB route': { body: kilobyte },
  '1 kB route, recorded': { body: kilobyte, records: true },
  "browsers' pages": page,
  "browsers' pages, recorded": { ...page, records: true },
  'trivial route': { body: trivial },
  '1 kB replay': { body: kilobyte, records: true, replays: true },
  stream: { body: stream, records: true },
}

const servers = {
  async Express(rateLimit, options, body, headers) {
    const app = (await import('express')).default().use(rateLimit(options))
    app.get('/', (_request, response) => {
      if (headers) response.set(headers)
      if (body === stream) body().pipe(response)
      else response.json(body())
    })
    return createServer(app)
  },
  async Koa(rateLimit, options, body, headers) {
    const app = new (await import('koa')).default().use(rateLimit(options))
    app.use((context) => {
      if (headers) context.set(headers)
      context.body = body()
    })
    return createServer(app.callback())
  },
  async Fastify(rateLimit, options, body, headers) {
    const app = (await import('fastify')).default()
    await app.register(rateLimit, options)
    await app
      .get('/', (_request, reply) => void (headers ? reply.headers(headers) : reply).send(body()))
      .ready()
    return app.server
  },
}

/** A round gives the most megabytes that were held, after a collection at each tenth of the stream. */
async function streamRound(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  const held = () => {
    globalThis.gc()
    globalThis.gc() // buffers are freed one collection late
    const { heapUsed, arrayBuffers } = process.memoryUsage()
    return (heapUsed + arrayBuffers) / megabyte
  }
  return async () => {
    const before = held()
    const samples = []
    let received = 0
    const [response] = await once(get({ host: '127.0.0.1', port: server.address().port }), 'response')
    for await (const chunk of response) {
      received += chunk.length
      if (received > (samples.length * streamBytes) / 10) samples.push(held())
    }
    assert.equal(received, streamBytes)
    return Math.max(...samples) - before
  }
}

export async function prepare({ framework, name }) {
  const { body, headers, clients = bareClients, records, replays = false } = contenders[name]
  const { rateLimit, cache } = await import(`@spillway/${framework.toLowerCase()}`)
  const onLimit = records ? cache({ maxAge: '1day', replayRate: generous }) : undefined
  const server = await servers[framework](
    rateLimit,
    { rate: replays ? '1/day' : generous, onLimit },
    body,
    headers,
  )
  return body === stream ? streamRound(server) : requestRounds(server, clients, { isReplayed: replays })
}

export async function run({ rounds }) {
  const names = Object.keys(contenders).filter((name) => contenders[name].body !== stream)
  for (const framework of frameworkNames) {
    const common = { suite: import.meta.url, spec: { framework } }
    const times = await compare({ ...common, names, rounds, launches })
    const ratio = (name, base) => median(times[name].map((time, round) => time / times[base][round]))
    printTable(`${framework}: µs a request, each behind a limiter`, [
      ['', 'median'],
      ...names.map((name) => [name, format(median(times[name]), 1)]),
    ])
    for (const route of ['1 kB route', "browsers' pages"]) {
      const added = (ratio(`${route}, recorded`, route) - 1) * 100
      printTarget(`time added by recording, ${route}`, added, { atMost: 10, unit: '%' })
    }
    printTarget("a replay's time against a trivial route's", ratio('1 kB replay', 'trivial route'), {
      atMost: 1,
    })
    const {
      stream: [growth],
    } = await compare({ ...common, names: ['stream'], rounds: 1 })
    printTarget('memory held while 1 GB streams', growth, { atMost: 10, unit: ' MB' })
  }
}
