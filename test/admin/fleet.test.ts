// Rules across distance, outages, clusters and a fleet that still has released processes.
import cluster from 'node:cluster'
import { randomUUID } from 'node:crypto'
import { on } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { createAdmin } from '@spillway/admin'
import { serveClusterStore } from '@spillway/cluster'
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { buildRelease } from '../release/release.js'
import { LIBRARIES, owned } from '../stores/clients.js'
import { backends, redis, STRICT } from '../support/backends.js'
import * as library from '../support/library.js'
import { startCluster } from '../support/redis/servers.js'
import { relayTo } from '../support/relay.js'
import { waitUntil } from '../support/wait.js'

const WAIT_OPTIONS = { timeout: 20_000, interval: 10 }

function administer(store, name) {
  const limiter = library.createLimiter({ name, rate: '1000/day', store })
  limiter.on('storeError', () => {})
  const admin = createAdmin(limiter)
  onTestFinished(() => void admin.close())
  return { limiter, admin, allows: async (key) => (await limiter.take(key)).allowed }
}

describe.each(backends)('on $name', (backend) => {
  let server
  beforeAll(async () => ((server = await backend.start()), () => server.stop()), 60_000)

  function connect(port) {
    const client = backend.connect(port)
    onTestFinished(() => void backend.disconnect(client))
    return client
  }
  async function join(name, relayOptions) {
    const relay = await relayTo(server.port, relayOptions)
    return { relay, ...administer(backend.store(library, connect(relay.port)), name) }
  }

  it('a distant process has the rules for its first decision, on a cold connection', async () => {
    const name = randomUUID()
    await (await join(name)).admin.block('mallory')
    expect(await (await join(name, { roundTripMs: 80 })).allows('mallory')).toBe(false)
  })

  it('rules hold and end in an outage, and a change that failed never comes into force', async () => {
    const { admin, relay, allows } = await join(randomUUID())
    const [kept] = await Promise.all([admin.block('mallory'), admin.block('brief', { for: '1s' })])
    relay.stall()
    for (const failed of await Promise.allSettled([admin.block('late'), admin.lift(kept.id), admin.top()]))
      expect(failed.reason.code).toBe('SPILLWAY_STORE_UNAVAILABLE')
    expect(await Promise.all(['mallory', 'brief', 'late'].map(allows))).toEqual([false, true, true])
    relay.resume()
    expect(await waitUntil(() => admin.overrides(), WAIT_OPTIONS)).toEqual([kept])
  })

  it('drops a change that arrives after its deadline', async () => {
    const store = backend.store(library, connect(server.port))
    const call = { name: randomUUID(), changes: [['a', 'b']], notAfter: Date.now() - 1000 }
    await store.board(call)
    expect((await store.board({ ...call, changes: [] })).fields).toEqual([])
  })

  it('a process that starts in an outage decides without rules, and gets them afterwards', async () => {
    const name = randomUUID()
    await (await join(name)).admin.block('mallory')
    const relay = await relayTo(server.port)
    relay.stall()
    const { allows } = administer(backend.store(library, connect(relay.port)), name)
    expect(await allows('mallory')).toBe(true)
    relay.resume()
    await waitUntil(async () => expect(await allows('mallory')).toBe(false), WAIT_OPTIONS)
  })

  it('a released process shares the buckets, and neither minds nor sweeps the rules', async () => {
    const release = await buildRelease('0.1.0')
    onTestFinished(release.remove)
    const [name, released] = [randomUUID(), await import(release.url)]
    const { admin, limiter } = await join(name)
    const rule = await admin.block('mallory')
    await limiter.take('alice', 10)
    const old = released.createLimiter({
      name,
      rate: '1000/day',
      store: backend.store(released, connect(server.port), STRICT),
    })
    onTestFinished(() => old.close())
    expect([(await old.take('alice')).remaining, (await old.take('mallory')).allowed]).toEqual([989, true])
    await Promise.all(Array.from({ length: 2000 }, (_, key) => old.take(key)))
    await sleep(1200)
    await old.take('alice')
    expect(await (await join(name)).admin.overrides()).toEqual([rule])
  })

  if (backend === redis) {
    it('puts the rules back in a server that has lost them', async () => {
      const name = randomUUID()
      const rule = await (await join(name)).admin.block('mallory')
      await server.command('FLUSHALL')
      const newcomer = await join(name)
      await waitUntil(async () => expect(await newcomer.admin.overrides()).toEqual([rule]), WAIT_OPTIONS)
    })

    it('rejects a change that a full server refuses', async () => {
      const { admin, allows } = await join(randomUUID())
      onTestFinished(() => server.command('CONFIG', 'SET', 'maxmemory', 0))
      await server.command('CONFIG', 'SET', 'maxmemory', 1)
      await expect(admin.block('mallory')).rejects.toThrow('OOM')
      expect(await allows('mallory')).toBe(true)
    })
  }
})

describe('on Redis Cluster', () => {
  let nodes
  beforeAll(async () => ((nodes = await startCluster()), () => nodes.stop()), 60_000)

  it.each(LIBRARIES)('$name shares rules and top keys', async ({ name, cluster: connect }) => {
    const join = async () =>
      administer(library.redisStore({ client: owned(await connect(nodes)), ...STRICT }), name)
    const first = await join()
    await first.admin.block('mallory')
    expect(await (await join()).allows('mallory')).toBe(false)
    await waitUntil(
      async () => expect(await first.admin.top()).toEqual([{ key: 'mallory', allowed: 0, refused: 1 }]),
      WAIT_OPTIONS,
    )
  })
})

it('the workers of node:cluster share rules and top keys', async () => {
  onTestFinished(serveClusterStore())
  cluster.setupPrimary({ exec: `${import.meta.dirname}/worker.js`, execArgv: [], args: [] })
  async function start() {
    const worker = cluster.fork()
    onTestFinished(() => worker.process.kill())
    const results = on(worker, 'message')
    async function next() {
      const [message] = (await results.next()).value
      return 'result' in message ? message.result : next()
    }
    await next()
    return (command, ...args) => (worker.send({ command, args }), next())
  }
  const [first, second] = [await start(), await start()]
  await first('block', 'mallory')
  expect((await (await start())('take', 'mallory')).allowed).toBe(false)
  await waitUntil(
    async () => expect(await first('top')).toEqual([{ key: 'mallory', allowed: 0, refused: 1 }]),
    WAIT_OPTIONS,
  )
  await waitUntil(async () => expect((await second('take', 'mallory')).allowed).toBe(false), WAIT_OPTIONS)
})
