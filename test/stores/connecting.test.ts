// Connecting is no outage, and a refused connection is one at once.
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { connect as connectTcp } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { createServer } from 'node:tls'
import { redisStore } from '@spillway/redis'
import { describe, expect, it, onTestFinished } from 'vitest'
import { loopbackCertificate } from '../support/certificate.js'
import { freePort, startCluster, startRedis, startSentinel } from '../support/redis/servers.js'
import { relayTo } from '../support/relay.js'
import { captureWarnings } from '../support/warnings.js'
import { IOREDIS_LIKE, LIBRARIES, owned } from './clients.js'
import { countAllowed, limiterOn, SLOW, strictStore, times, useServer } from './fixtures.js'

const host = '127.0.0.1'
const server = useServer(startRedis)
const cluster = useServer(startCluster)
const pair = useServer(startSentinel)
const certificate = loopbackCertificate()

const KEYS = times(16, (index) => `key-${index}`)
/** Longer than the default timeout. */
const STALL_MS = 400

/** With the default timeout and policy, under which an outage would admit a key that the store has not seen. */
function watchedLimiter(client, name, storeOptions) {
  const limiter = limiterOn(redisStore({ client, ...storeOptions }), { name, rate: SLOW })
  const errors = []
  limiter.on('storeError', (error) => errors.push(error.message))
  return { ...limiter, errors }
}

/** Returns the name of a limiter on which every key is spent. */
async function drain(client) {
  const name = randomUUID()
  await countAllowed(limiterOn(strictStore(owned(client)), { name, rate: SLOW }), KEYS)
  return name
}

async function expectNoneAdmitted(limiter) {
  const admitted = await countAllowed(limiter, KEYS)
  expect({ admitted, errors: limiter.errors }).toEqual({ admitted: 0, errors: [] })
}

/** A relay before each server, and the map that sends a client through them. */
async function relaysTo(servers, options) {
  const relays = await Promise.all(servers.map(({ port }) => relayTo(port, options)))
  const entries = relays.map(({ port }, index) => [`${host}:${servers[index].port}`, { host, port }])
  return { relays, addresses: Object.fromEntries(entries) }
}

async function tlsBefore({ port }) {
  const front = createServer(certificate, (socket) => {
    const upstream = connectTcp(port, host)
    socket
      .on('error', () => {})
      .pipe(upstream.on('error', () => {}))
      .pipe(socket)
  })
  await once(front.listen(0, host), 'listening')
  onTestFinished(() => void front.close())
  return front.address().port
}

function stall(relays) {
  for (const relay of relays) relay.stall()
  setTimeout(() => relays.forEach((relay) => relay.resume()), STALL_MS)
}

describe.each(LIBRARIES)('$name', (library) => {
  const { opening } = library

  it.each([
    ['', {}],
    [' and no offline queue', library.noOfflineQueue],
    ...(IOREDIS_LIKE.includes(library) ? [[' and lazyConnect', { lazyConnect: true }]] : []),
  ])('waits for its first connection, 50 ms away with TLS%s', async (_, options) => {
    const name = await drain(opening.single(server))
    const relay = await relayTo(await tlsBefore(server), { roundTripMs: 50 })
    const client = owned(opening.single(relay, { tls: { ca: certificate.cert }, ...options }))
    await expectNoneAdmitted(watchedLimiter(client, name))
  })

  it('waits for a cluster, 50 ms away', async () => {
    const name = await drain(opening.cluster(cluster))
    const { relays, addresses } = await relaysTo(cluster.nodes, { roundTripMs: 50 })
    const client = owned(opening.cluster({ ports: [relays[0].port] }, addresses))
    await expectNoneAdmitted(watchedLimiter(client, name))
  })

  it('waits for Sentinel, 50 ms away', async () => {
    const name = await drain(opening.sentinel(pair))
    const { relays, addresses } = await relaysTo([pair.sentinel, pair.primary], { roundTripMs: 50 })
    const client = owned(opening.sentinel({ name: pair.name, port: relays[0].port }, addresses))
    await expectNoneAdmitted(watchedLimiter(client, name))
  })

  const deployments = {
    'one server': [() => [server], ({ relays }) => opening.single(relays[0] ?? server)],
    'a cluster': [() => cluster.nodes, ({ addresses }) => opening.cluster(cluster, addresses)],
    // The Sentinel client of node-redis 5 does not tell of its primary's connection.
    ...(library.name !== 'node-redis 5' && {
      Sentinel: [() => [pair.primary], ({ addresses }) => opening.sentinel(pair, addresses)],
    }),
  }

  it.each(Object.keys(deployments))('waits again after %s has closed an idle connection', async (kind) => {
    const [servers, open] = deployments[kind]
    const name = await drain(open({ relays: [] }))
    const route = await relaysTo(servers())
    const limiter = watchedLimiter(owned(open(route)), name)
    // A peek leaves no refusal to remember, and these have other keys than the takes.
    await Promise.all(times(100, (index) => limiter.peek(`other-${index}`)))

    for (const relay of route.relays) relay.cut()
    stall(route.relays)
    await sleep(30)
    await expectNoneAdmitted(limiter)
  })

  // The timeout here is longer than the test may take.
  const longTimeoutOptions = { timeout: '1min' }

  it.each(['single', 'cluster', 'sentinel'])(
    'has an outage at once where a %s client is refused',
    async (kind) => {
      const port = await freePort()
      const limiter = watchedLimiter(
        owned(opening[kind]({ name: 'primary', port, ports: [port] })),
        'api',
        longTimeoutOptions,
      )
      await limiter.take('k')
      expect(limiter.errors).toEqual([expect.not.stringContaining('did not answer')])
    },
  )

  it('has an outage at once when the server has gone, also for a store that was idle', async () => {
    const relay = await relayTo(server.port)
    const client = owned(opening.single(relay))
    const [busy, idle] = times(2, () => watchedLimiter(client, randomUUID(), longTimeoutOptions))
    await busy.take('k')
    relay.stop()
    for (const limiter of [busy, idle]) {
      await limiter.take('other')
      expect(limiter.stats().storeDown).toBe(true)
    }
  })

  it("has an outage at once for a refused node's buckets, and none for the others'", async () => {
    const { relays, addresses } = await relaysTo(cluster.nodes)
    const limiter = watchedLimiter(
      owned(opening.cluster(cluster, addresses)),
      randomUUID(),
      longTimeoutOptions,
    )
    const peekAll = () => Promise.allSettled(times(100, (index) => limiter.peek(`key-${index}`)))
    await peekAll()
    relays[1].stop()
    const failed = (await peekAll()).filter(({ status }) => status === 'rejected')
    expect(failed.length).toBeGreaterThan(10)
    expect(failed.length).toBeLessThan(60)
  })

  it('adds no error listener, and no more listeners for more stores', async () => {
    const warnings = captureWarnings()
    for (const client of [opening.single(server), opening.cluster(cluster), opening.sentinel(pair)]) {
      const errorListeners = owned(client).listenerCount('error')
      await Promise.all(times(20, () => limiterOn(strictStore(client)).take('k')))
      expect(client.listenerCount('error')).toBe(errorListeners)
    }
    expect(warnings()).toEqual([])
  })
})
