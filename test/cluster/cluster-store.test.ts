// This process is the primary.
import cluster from 'node:cluster'
import { once } from 'node:events'
import { existsSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { clusterStore, serveClusterStore } from '@spillway/cluster'
import { storeConformance } from '@spillway/core/testing'
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished, vi } from 'vitest'
import { times } from '../support/client.js'
import { waitUntil } from '../support/wait.js'

vi.setConfig({ testTimeout: 60_000, hookTimeout: 60_000 })
cluster.setupPrimary({ exec: join(import.meta.dirname, 'worker.js'), execArgv: [], args: [] })

const UNRELATED = [null, 0, 'text', [], {}, { type: null }, { type: 'spillway:reply:1', id: 'unknown' }]
const WAIT_OPTIONS = { timeout: 30_000, interval: 20 }
const sum = (numbers) => numbers.reduce((a, b) => a + b)

async function startWorker(env) {
  const worker = cluster.fork(env)
  const exited = once(worker, 'exit')
  const answers = []
  worker.on('message', (message) => answers[message?.call]?.(message))
  await new Promise((resolve) => answers.push(resolve))
  async function run(command, ...args) {
    const { result, error } = await new Promise((resolve) =>
      worker.send({ command, args, call: answers.push(resolve) - 1 }),
    )
    if (error) throw new Error(error)
    return result
  }
  const kill = () => (worker.process.kill('SIGKILL'), exited)
  return { worker, run, exited, kill }
}

async function ownWorker(env) {
  const own = await startWorker(env)
  onTestFinished(own.kill)
  return own
}

function serve(options) {
  const stop = serveClusterStore(options)
  onTestFinished(stop)
  return stop
}

let workers
const onAll = (...command) => Promise.all(workers.map(({ run }) => run(...command)))

beforeAll(async () => void (workers = await Promise.all(Array.from({ length: 4 }, () => startWorker()))))
afterAll(() => Promise.all(workers.map(({ kill }) => kill())))

describe('with a coordinator', () => {
  beforeEach(() => serveClusterStore())

  it.each(storeConformance(clusterStore).map(({ name }) => name))('conforms: %s', async (name) => {
    await expect(workers[0].run('conform', name)).resolves.toBeUndefined()
  })

  it('admits exactly 1,000 of four racing workers', async () => {
    await onAll('create', { rate: '1/day', capacity: 1000 })
    expect(sum(await onAll('take', times(10, 'k'), 100))).toBe(1000)
  })

  it('admits no more with leases, and loses little', async () => {
    await onAll('create', { name: 'leased', rate: '1/day', capacity: 1000 }, { lease: true })
    const allowed = sum(await onAll('take', times(10, 'k'), 100))
    expect(allowed).toBeLessThanOrEqual(1000)
    expect(allowed).toBeGreaterThanOrEqual(1000 - 4 * 32)
  })

  it('gives many stores in one worker their own answers, through one listener', async () => {
    const { run } = workers[0]
    const { listeners } = await run('takeFromManyStores', 0)
    const after = await run('takeFromManyStores', 40)
    expect(after.remaining).toEqual(Array.from({ length: 40 }, (_, index) => index))
    expect(after.listeners).toBeLessThanOrEqual(listeners + 1)
  })

  it('sends decisions that arise together in few messages', async () => {
    const { worker, run } = workers[0]
    await run('create', { rate: '1/day' })
    const listener = vi.fn()
    worker.on('message', listener)
    onTestFinished(() => void worker.off('message', listener))
    expect(
      await run(
        'take',
        Array.from({ length: 200 }, (_, index) => `k${index}`),
      ),
    ).toBe(200)
    expect(listener.mock.calls.length).toBeLessThan(10)
  })

  it('lets a worker exit by itself once it is disconnected', async () => {
    const { worker, run, exited } = await ownWorker()
    await run('create', { rate: '1/day' })
    expect(await run('take', ['k', 'k'])).toBe(1)
    worker.disconnect()
    expect(await exited).toEqual([0, null])
  })

  it('refuses a second coordinator, and one in a worker', async () => {
    expect(() => serveClusterStore()).toThrow(/already running/)
    await expect(workers[0].run('serve')).rejects.toThrow(/Call it in the primary/)
  })

  describe('over HTTP', () => {
    const twoApps = (limit) =>
      Promise.all(
        workers.slice(0, 2).map(async ({ run }) => {
          const url = `http://127.0.0.1:${await run('listen', limit)}`
          const status = async (user) =>
            (await fetch(url, { method: 'HEAD', headers: { 'x-user': user } })).status
          return { run, status }
        }),
      )

    it('holds several limits, and a refusal charges none', async () => {
      const [a, b] = await twoApps({
        limits: [
          { name: 'user', rate: '2/day' },
          { name: 'all', key: 'global', rate: '3/day', status: 503 },
        ],
      })
      const statuses = []
      for (const [app, user] of [
        [a, 'alice'],
        [b, 'alice'],
        [b, 'alice'],
        [b, 'bob'],
        [a, 'bob'],
      ])
        statuses.push(await app.status(user))
      expect(statuses).toEqual([200, 200, 429, 200, 503])
      expect(await a.run('peek', 'bob', { limit: 'user' })).toMatchObject({ remaining: 1 })
    })

    it('peeks at and resets what another worker charged', async () => {
      const [a, b] = await twoApps({ rate: '1/day' })
      expect([await a.status('alice'), await b.status('alice')]).toEqual([200, 429])
      expect(await b.run('peek', 'alice')).toMatchObject({ allowed: false, remaining: 0 })
      await b.run('reset', 'alice')
      expect([await b.status('alice'), await b.status('alice')]).toEqual([200, 429])
    })

    it('serves the queues of two workers as tokens come', async () => {
      const apps = await twoApps({ rate: '40/s', capacity: 1, initial: 0, maxWait: '20s' })
      expect(await Promise.all([...apps, ...apps].map((app) => app.status('alice')))).toEqual(times(4, 200))
      const stats = await Promise.all(apps.map((app) => app.run('stats')))
      expect(sum(stats.map(({ queued }) => queued))).toBeGreaterThan(0)
    })
  })
})

describe('while the primary is blocked', () => {
  const LOCAL = { timeout: 250, onError: 'local' }
  beforeEach(() => serveClusterStore())

  /** Blocks this process until each of the workers has taken each list of keys. */
  function blockWhileTaking(takers, ...lists) {
    const folder = mkdtempSync(join(tmpdir(), 'spillway-cluster-'))
    onTestFinished(() => rmSync(folder, { recursive: true }))
    const files = takers.map((_, index) => join(folder, String(index)))
    const results = takers.map(({ run }, index) => run('takeAndSignal', lists, files[index]))
    const deadline = Date.now() + 30_000
    while (!files.every(existsSync) && Date.now() < deadline)
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10)
    return Promise.all(results)
  }

  it('a ban and a spent quota hold in every worker', async () => {
    const limit = { name: 'held', rate: '1000/day', ban: { after: 3, within: '15min', for: '1h' } }
    await onAll('create', limit, LOCAL)
    for (const cost of [400, 700, 700, 700]) await workers[0].run('takeCost', 'mallory', cost)
    await workers[0].run('takeCost', 'alice', 1000)
    for (const key of ['mallory', 'alice'])
      await waitUntil(
        async () => expect(await onAll('peek', key)).toMatchObject(times(4, { allowed: false })),
        WAIT_OPTIONS,
      )

    const results = await blockWhileTaking(workers, ['newcomer'], times(10, 'mallory'), times(1000, 'alice'))
    expect(results).toEqual(times(4, { allowed: [1, 0, 0], storeDown: true }))
  })

  it('what a worker admits is charged afterwards', async () => {
    const [taker, observer] = workers
    const limit = { name: 'charged', rate: '1/day', capacity: 50 }
    await Promise.all([taker.run('create', limit, LOCAL), observer.run('create', limit)])
    await taker.run('takeCost', 'alice', 10)
    expect(await blockWhileTaking([taker], times(20, 'alice'))).toEqual([{ allowed: [20], storeDown: true }])
    await waitUntil(
      async () => expect(await observer.run('peek', 'alice')).toMatchObject({ remaining: 20 }),
      WAIT_OPTIONS,
    )
    expect(await waitUntil(() => taker.run('peek', 'alice'), WAIT_OPTIONS)).toMatchObject({ remaining: 20 })
  })
})

it('stays exact through a late coordinator, unrelated messages and a replaced worker', async () => {
  const limit = [{ rate: '10/day' }, { timeout: '2s' }]
  const doomed = await ownWorker()
  await Promise.all([onAll('create', ...limit), doomed.run('create', ...limit)])
  expect(await onAll('take', ['k'])).toEqual(times(4, 0))
  expect(await workers[3].run('storeErrors')).toEqual([
    expect.stringMatching(/serveClusterStore\(\) in the primary.*did not answer within 2000 ms/),
  ])

  serve()
  for (const { worker } of workers) for (const message of UNRELATED) worker.send(message)
  await onAll('send', [...UNRELATED, { type: 'spillway:request:1' }])
  doomed.worker.send({ command: 'take', args: [['other'], 1000] })
  await once(doomed.worker, 'message')
  await doomed.kill()
  const replacement = await ownWorker()
  await replacement.run('create', ...limit)
  await waitUntil(
    async () => expect((await onAll('stats')).some(({ storeDown }) => storeDown)).toBe(false),
    WAIT_OPTIONS,
  )
  const racers = [replacement, ...workers.slice(1)]
  expect(sum(await Promise.all(racers.map(({ run }) => run('take', times(10, 'k')))))).toBe(10)
})

it('lets go of requests that a silent primary dropped, and returns when it serves', async () => {
  const { run } = await ownWorker()
  await run('create', { rate: '2/day' }, { timeout: 100, onError: 'local' })
  expect(await run('take', times(3, 'k'))).toBe(2)
  expect(await run('stats')).toMatchObject({ storeDown: true })
  // Were these all kept pending, core would put its next probe off for hours.
  await run('probe', 50)
  await sleep(300)
  serve()
  await waitUntil(async () => expect(await run('peek', 'k')).toMatchObject({ remaining: 0 }), WAIT_OPTIONS)
})

it('holds at most maxKeys buckets, and forgets them all when stopped', async () => {
  const { run } = workers[0]
  const keys = Array.from({ length: 20 }, (_, index) => `k${index}`)
  const held = async () =>
    sum(await Promise.all(keys.map(async (key) => 9 - (await run('peek', key)).remaining)))
  const stop = serve({ maxKeys: 5 })
  await run('create', { rate: '1/day', capacity: 9 })
  await run('take', keys)
  expect(await held()).toBe(5)
  stop()
  serve()
  expect(await held()).toBe(0)
})

it("refuses to start in PM2's cluster mode, but not in a cluster that PM2 has forked", async () => {
  const create = async (mode) =>
    (await ownWorker({ exec_mode: mode, pm_id: '0' })).run('create', { rate: '1/s' })
  await expect(create('cluster_mode')).rejects.toThrow(/PM2's cluster mode/)
  await expect(create('fork_mode')).resolves.toBeUndefined()
})

it.each([
  [() => clusterStore(), /not a worker of node:cluster/],
  [() => clusterStore({ maxKeys: 1 }), /maxKeys/],
  [() => clusterStore({ timeout: 0 }), /timeout/],
  [() => serveClusterStore({ maxKeys: 0 }), /maxKeys/],
  [() => serveClusterStore({ timeout: 1 }), /timeout/],
])('explains a misuse (%#)', (misuse, message) => {
  expect(misuse).toThrow(message)
})
