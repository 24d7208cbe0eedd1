// Each `join` has a client and a store of its own, as a process would.
import { hash, randomUUID } from 'node:crypto'
import { join as joinPath } from 'node:path'
import { DatabaseSync } from 'node:sqlite'
import { createAdmin } from '@spillway/admin'
import { sqliteStore } from '@spillway/sqlite'
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { scratchFolder } from '../packaging/tarballs.js'
import { owned, SETUPS } from '../stores/clients.js'
import { postgres, redis, STRICT } from '../support/backends.js'
import * as library from '../support/library.js'
import { startRedis } from '../support/redis/servers.js'
import { captureWarnings } from '../support/warnings.js'
import fixture from './rules-format-1.json' with { type: 'json' }
import { waitUntil } from '../support/wait.js'

const WAIT_OPTIONS = { timeout: 15_000, interval: 10 }
const scratch = scratchFolder()
const FIELDS = Object.entries(fixture).map(([field, value]) => [
  field,
  value.format ? JSON.stringify(value) : value,
])
const half = (...names) => hash('sha256', JSON.stringify(names)).slice(0, 16)

const sqlite = {
  name: 'SQLite',
  start: () => ({ port: joinPath(scratch, 'rules.db'), stop() {} }),
  connect: (path) => new DatabaseSync(path),
  disconnect: (database) => database.close(),
  store: (_, database, options) => sqliteStore({ database, ...options }),
}

/** `put` stores a field as the manual describes it. */
const backends = [
  { ...redis, put: (client, name, field, text) => client.hset(`spillway:!board:${name}/rules`, field, text) },
  {
    ...postgres,
    put: (pool, name, field, text) =>
      pool.query('INSERT INTO spillway_buckets VALUES ($1, $2, 9223372036854775807)', [
        half('board', `${name}/rules`, '') + half(field),
        `${field}=${text}`,
      ]),
  },
  {
    ...sqlite,
    put: (database, name, field, text) =>
      database
        .prepare('INSERT INTO spillway_buckets VALUES (?, ?, 9007199254740991)')
        .run(`!board:${name}/rules:${field}`, text),
  },
]

function administer(store, options, disconnect) {
  const limiter = library.createLimiter({ rate: '5/month', ...options, store })
  const admin = createAdmin(limiter)
  onTestFinished(async () => (await admin.close(), await limiter.close(), disconnect?.()))
  return { limiter, admin, capacityOf: async (key) => (await limiter.take(key)).limits[0].capacity }
}

describe.each(backends)('on $name', (backend) => {
  let server
  beforeAll(async () => ((server = await backend.start()), () => server.stop()), 60_000)

  function fleet(options) {
    const name = randomUUID()
    return () => {
      const client = backend.connect(server.port)
      return {
        client,
        ...administer(backend.store(library, client, STRICT), { name, ...options }, () =>
          backend.disconnect(client),
        ),
      }
    }
  }

  it('each kind of rule reaches a running process, and a new one before its first decision', async () => {
    const join = fleet()
    const [operator, running] = [join(), join()]
    const keys = ['mallory', '203.0.113.9', 'vip', 'thrifty', 'other']
    const capacities = ({ capacityOf }) => Promise.all(keys.map(capacityOf))
    await running.capacityOf('warm')
    const { admin } = operator
    const rules = [
      await admin.block('mallory', { note: `'); DROP TABLE x; -- \\ \n \0 \ud800 = é` }),
      await admin.block('203.0.113.0/24', { for: '1h' }),
      await admin.override('vip', { rate: '50/month' }),
      await admin.overrideAll({ rate: '20/month' }),
      await admin.grant('thrifty', { tokens: 3 }),
    ]
    expect(await capacities(join())).toEqual([0, 0, 50, 23, 20])
    await waitUntil(async () => expect(await running.capacityOf('thrifty')).toBe(23), WAIT_OPTIONS)
    expect(await running.admin.overrides()).toEqual(rules)
    await Promise.all(rules.map(({ id }) => running.admin.lift(id)))
    await waitUntil(async () => expect(await operator.admin.overrides()).toEqual([]), WAIT_OPTIONS)
    expect(await capacities(operator)).toEqual([5, 5, 5, 5, 5])
  })

  it('keeps every change of operators who work at once', async () => {
    const operators = Array.from({ length: 3 }, fleet())
    await Promise.all(
      operators.map(async ({ admin }, index) => {
        for (let round = 0; round < 10; round++) await admin.block(`${index}-${round}`)
      }),
    )
    for (const { admin } of operators) expect(await admin.overrides()).toHaveLength(30)
  })

  it('holds 10,000 rules', async () => {
    const join = fleet()
    const { admin } = join()
    await Promise.all(Array.from({ length: 10_000 }, (_, index) => admin.block(`k${index}`)))
    expect(await join().capacityOf('k9999')).toBe(0)
  })

  it('adds up the top keys', async () => {
    const members = Array.from({ length: 2 }, fleet())
    for (const { limiter } of members) for (const key of 'aaaab') await limiter.take(key)
    const expected = [
      { key: 'a', allowed: 5, refused: 3 },
      { key: 'b', allowed: 2, refused: 0 },
    ]
    await waitUntil(async () => expect(await members[0].admin.top()).toEqual(expected), WAIT_OPTIONS)
  })

  it('bans a key for longer the second time, whichever process sees it', async () => {
    const [first, second] = Array.from(
      { length: 2 },
      fleet({ rate: '0/s', ban: { after: 1, within: '1s', for: ['300ms', '1h'] } }),
    )
    const lengths = []
    for (const { limiter } of [first, second]) limiter.on('ban', ({ durationMs }) => lengths.push(durationMs))
    await first.limiter.take('a')
    await waitUntil(
      async () => (await second.limiter.take('a'), expect(lengths).toEqual([300, 3_600_000])),
      WAIT_OPTIONS,
    )
  })

  it('opens rules of format 1, and keeps those of a later one', async () => {
    const warnings = captureWarnings()
    const { client, admin, capacityOf } = fleet({ name: 'api' })()
    await admin.overrides()
    for (const [field, text] of FIELDS.toReversed()) await backend.put(client, 'api', field, text)
    expect((await admin.overrides()).map(({ id }) => id)).toEqual(['a1', 'a2', 'a3', 'a4', 'a5'])
    expect(await Promise.all(['203.0.113.9', 'mallory', 'vip', 'old'].map(capacityOf))).toEqual([0, 0, 50, 7])
    expect(warnings()).toMatchObject([
      { code: 'SPILLWAY_RULE_IGNORED', message: expect.stringContaining('b1') },
    ])
  })
})

describe('with each Redis client', () => {
  let server
  beforeAll(async () => ((server = await startRedis()), () => server.stop()))

  it.each(SETUPS)('%s stores and reads rules', async (name, { single }, options) => {
    const join = async () =>
      administer(library.redisStore({ client: owned(await single(server, options)), ...STRICT }), { name })
    await (await join()).admin.block('é')
    expect(await (await join()).capacityOf('é')).toBe(0)
  })
})
