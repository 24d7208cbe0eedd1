// What the release stored opens whole in every later version. Never change the fixtures to make this pass.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, it } from 'vitest'
import { STRICT } from '../support/backends.js'
import * as library from '../support/library.js'
import { limiterOn } from '../stores/fixtures.js'
import { CASES, standingOf } from './cases.js'
import { storages } from './storages.js'

const YEAR_MS = 365 * 86_400_000
const HOUR_MS = 3_600_000
/** Far more than a slow machine needs for these tests, and less than any case needs to gain a token. */
const SLACK_MS = 120_000

describe.each(storages)('what the release stored in $name', (storage) => {
  const fixture = JSON.parse(readFileSync(join(import.meta.dirname, 'fixtures', storage.file), 'utf8'))
  let client

  beforeAll(async () => {
    const server = await storage.start()
    client = storage.connect(server.port)
    await storage.restore(client, fixture.stored, (Date.now() - Date.parse(fixture.capturedAt)) * 1000)
    return async () => {
      await storage.disconnect(client)
      await server.stop()
    }
  }, 60_000)

  const open = (options) => limiterOn(storage.store(library, client, STRICT), options)
  const named = (name) => open(CASES.find(({ options }) => options.name === name).options)

  it.each(CASES)('shows $options.name as the release saw it', async ({ options, key }) => {
    const seen = fixture.seen[options.name]
    const decision = await open(options).peek(key)
    expect(standingOf(decision)).toEqual(seen.limits)
    // JSON has null for Infinity.
    if (seen.resetMs === null) return expect(decision.resetMs).toBe(Infinity)
    const resetMs = options.algorithm === 'stepped' ? YEAR_MS - (Date.now() % YEAR_MS) : seen.resetMs
    expect(Math.abs(decision.resetMs - resetMs)).toBeLessThan(SLACK_MS)
  })

  const spendable = CASES.filter(({ options }) => fixture.seen[options.name].limits[0].allowed)
  it.each(spendable)('lets $options.name spend what was left, and no more', async ({ options, key }) => {
    const [{ remaining }] = fixture.seen[options.name].limits
    expect(await open(options).take(key, remaining)).toMatchObject({ allowed: true, remaining: 0 })
    expect(await open(options).take(key)).toMatchObject({ allowed: false, remaining: 0 })
  })

  it('holds a ban for the rest of its time', async () => {
    const { allowed, retryAfterMs } = await named('ban').take('alice')
    expect(allowed).toBe(false)
    expect(Math.abs(retryAfterMs - 2 * HOUR_MS)).toBeLessThan(SLACK_MS)
  })

  it('goes on counting from two strikes', async () => {
    expect((await named('strikes').take('alice')).limits).toMatchObject([{ banned: true }])
  })
})
