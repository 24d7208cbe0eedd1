import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { sqliteStore } from '@spillway/sqlite'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import { scratchFolder } from '../packaging/tarballs.js'
import { countAllowed, itConforms, times } from '../stores/fixtures.js'
import { STRICT } from '../support/backends.js'
import { libraries } from './libraries.js'
import { waitUntil } from '../support/wait.js'

const scratch = scratchFolder()
let files = 0
const newPath = () => join(scratch, `${files++}.db`)
const WAIT_OPTIONS = { timeout: 15_000, interval: 5 }
const QUOTA = { name: 'api', rate: '1000/year', anchor: Date.now() - 86_400_000 }

describe.each(Object.entries(libraries))('%s', (library, open) => {
  function connect(path = newPath(), journal = 'WAL', options = undefined) {
    const database = open(path, options)
    if (journal) database.exec(`PRAGMA journal_mode = ${journal}; PRAGMA synchronous = NORMAL`)
    const value = (sql) => Object.values(database.prepare(sql).get())[0]
    return { path, database, value }
  }

  function limiterOn({ database }, options, storeOptions) {
    const limiter = createLimiter({ ...QUOTA, ...options, store: sqliteStore({ database, ...storeOptions }) })
    const events = []
    limiter.on('storeError', ({ message }) => events.push(message))
    limiter.on('storeRecovered', () => events.push('recovered'))
    onTestFinished(() => limiter.close())
    return { ...limiter, events, used: async () => (await limiter.usage('k'))[0].used }
  }

  function member(path, settings) {
    const args = [
      join(import.meta.dirname, 'member.js'),
      JSON.stringify({ library, path, options: QUOTA, ...settings }),
    ]
    const child = spawn(process.execPath, args, { stdio: ['ignore', 'pipe', 'inherit'] })
    onTestFinished(() => child.kill())
    return child
  }

  describe('conformance', () => {
    const { database } = connect()
    itConforms(() => sqliteStore({ database, ...STRICT }))
  })

  it.each(['WAL', 'DELETE'])(
    'admits exactly the limit from four processes, with the journal %s',
    async (journal) => {
      const { path } = connect(undefined, journal)
      const outputs = await Promise.all(
        times(4, () => text(member(path, { takes: 600, inFlight: 8 }).stdout)),
      )
      expect(outputs.join('').trim().split('\n')).toEqual(times(1000, () => 'allowed'))
    },
  )

  it('loses no acknowledged charge when a process is killed as it writes', async () => {
    const file = connect()
    const options = { ...QUOTA, rate: '1e9/year' }
    let acknowledged = 0
    for (let round = 1; round <= 4; round++) {
      const child = member(file.path, { options, takes: 1e7, inFlight: 1 })
      await once(child.stdout, 'readable')
      const output = text(child.stdout)
      await sleep(round * 7)
      child.kill('SIGKILL')
      acknowledged += (await output).match(/allowed/g).length
      expect((await limiterOn(file, options, STRICT).used()) - acknowledged).toBeOneOf(
        times(round + 1, (extra) => extra),
      )
    }
    expect(file.value('PRAGMA integrity_check')).toBe('ok')
  })

  it('waits for a lock without blocking the event loop', async () => {
    const file = connect()
    const limiter = limiterOn(file, {}, STRICT)
    const other = connect(file.path).database
    other.exec('BEGIN IMMEDIATE')
    const decision = limiter.take('k')
    // SQLite's own wait would keep this line from running until it had failed.
    await sleep(50)
    other.exec('COMMIT')
    expect([(await decision).allowed, limiter.events]).toEqual([true, []])
  })

  it("keeps out of the app's transaction, tables and settings", async () => {
    const file = connect(undefined, 'TRUNCATE')
    const settings = () =>
      ['busy_timeout', 'journal_mode', 'synchronous', 'user_version'].map((name) =>
        file.value(`PRAGMA ${name}`),
      )
    const before = settings()
    const limiter = limiterOn(file, {}, { ...STRICT, table: 'limits' })
    file.database.exec('CREATE TABLE users (name TEXT); BEGIN; INSERT INTO users VALUES (1)')
    const decision = limiter.take('k')
    await sleep(10)
    file.database.exec('ROLLBACK')
    await decision
    expect([await limiter.used(), settings()]).toEqual([1, before])
    file.database.exec('PRAGMA busy_timeout = 77')
    await limiter.take('k')
    expect(file.value('PRAGMA busy_timeout')).toBe(77)
    expect(file.value('SELECT group_concat(name) FROM sqlite_schema')).toBe('users,limits')
  })

  it('reports a long lock as an outage, and charges what it admitted afterwards', async () => {
    const file = connect()
    const limiter = limiterOn(file)
    await limiter.take('k', 995)
    const other = connect(file.path).database
    other.exec('BEGIN IMMEDIATE')
    expect(
      await countAllowed(
        limiter,
        times(9, () => 'k'),
      ),
    ).toBe(5)
    other.exec('COMMIT')
    await waitUntil(
      () => expect(limiter.events).toEqual([expect.stringContaining('SQLite'), 'recovered']),
      WAIT_OPTIONS,
    )
    await waitUntil(async () => expect(await limiterOn(file, {}, STRICT).used()).toBe(1000), WAIT_OPTIONS)
  })

  it("keeps a stream's charges through an outage under 'deny'", async () => {
    const file = connect()
    const limiter = limiterOn(file, { onError: 'deny' })
    const decision = await limiter.take('k')
    file.database.exec('PRAGMA query_only = 1')
    expect(await decision.charge(9)).toEqual({ allowed: true, remaining: 990 })
    expect((await limiter.take('k')).allowed).toBe(false)
    file.database.exec('PRAGMA query_only = 0')
    await waitUntil(async () => expect(await limiter.used()).toBe(10), WAIT_OPTIONS)
  })

  it('reports a read-only database, and does not take it for recovered', async () => {
    const file = connect()
    await limiterOn(file).take('k')
    const limiter = limiterOn(connect(file.path, null, { readOnly: true }))
    await limiter.take('k')
    await sleep(150)
    expect(limiter.events).toEqual([expect.stringContaining('readonly')])
  })

  it('reports a full database', async () => {
    const file = connect()
    const limiter = limiterOn(file)
    await limiter.take('k')
    file.database.exec('PRAGMA max_page_count = 2')
    expect(await countAllowed(limiter, times(500, String))).toBe(500)
    expect(limiter.events[0]).toContain('full')
    file.database.exec('PRAGMA max_page_count = 1000')
    await waitUntil(() => expect(file.value('SELECT count(*) FROM spillway_buckets')).toBe(501), WAIT_OPTIONS)
  })

  it('decides under fake timers', async () => {
    vi.useFakeTimers()
    onTestFinished(() => vi.useRealTimers())
    const limiter = limiterOn(connect(), {}, STRICT)
    await limiter.take('k')
    expect(await limiter.used()).toBe(1)
  })

  it('writes a charge that nobody awaits before close() resolves', async () => {
    const file = connect()
    const limiter = limiterOn(file, {}, STRICT)
    void (await limiter.take('k')).charge(4)
    await limiter.close()
    file.database.close()
    expect(await limiterOn(connect(file.path), {}, STRICT).used()).toBe(5)
  })

  it('deletes expired rows as new ones come', async () => {
    const file = connect()
    const limiter = limiterOn(file, { rate: '1/ms', anchor: undefined }, STRICT)
    for (let round = 0; round < 20; round++) {
      await countAllowed(
        limiter,
        times(500, (index) => `${round} ${index}`),
      )
      await sleep(2)
    }
    expect(file.value('SELECT count(*) FROM spillway_buckets')).toBeLessThan(2000)
  })

  it('deletes expired rows although every store makes only one decision', async () => {
    const file = connect()
    const keys = times(2500, (index) => `${index}`)
    await countAllowed(limiterOn(file, {}, STRICT), keys)
    file.database.exec("INSERT INTO spillway_buckets VALUES ('z', '', 0)")
    for (let run = 0; run < 4; run++) await limiterOn(file, {}, STRICT).take('0')
    expect(file.value("SELECT count(*) FROM spillway_buckets WHERE id = 'z'")).toBe(0)
  })

  it('leaves a row that is no bucket, reports it, and lets a reset remove it', async () => {
    const file = connect()
    const limiter = limiterOn(file, {}, STRICT)
    await limiter.take('k')
    file.database.exec("UPDATE spillway_buckets SET state = '2 future'")
    expect([(await limiter.take('k')).allowed, (await limiter.take('other')).allowed]).toEqual([false, true])
    expect(limiter.events).toEqual([expect.stringContaining('not a bucket')])
    await limiter.reset('k')
    expect(await limiter.used()).toBe(0)
  })

  it('opens format 1, and writes it', async () => {
    vi.useFakeTimers({ toFake: ['Date'], now: Date.parse('2027-01-15T12:00Z') })
    onTestFinished(() => vi.useRealTimers())
    const limits = [
      { name: 'burst', rate: '10/day' },
      { name: 'monthly', rate: '100/month', anchor: '2026-10-31' },
    ]
    const [stored, fresh] = [connect(), connect()]
    stored.database.exec(readFileSync(new URL('format-1.sql', import.meta.url), 'utf8'))
    const [reader, writer] = [stored, fresh].map((file) =>
      limiterOn(file, { rate: undefined, anchor: undefined, limits }, STRICT),
    )
    expect(await reader.usage('tenant-7')).toMatchObject([{ used: 4 }, { used: 4 }])
    await writer.take('tenant-7', 4)
    const rowsOf = ({ database }) => database.prepare('SELECT * FROM spillway_buckets').all()
    expect(rowsOf(fresh)).toEqual(rowsOf(stored))
  })

  it.each([{ database: './limits.db' }, { table: 'a"; DROP TABLE users; --' }, { file: 'limits.db' }])(
    'refuses %o',
    (options) => {
      expect(() => sqliteStore({ database: open(':memory:'), ...options })).toThrow(Object.keys(options)[0])
    },
  )
})
