// Made the fixtures: `node test/release/0.2.0/capture.js`. Run it again only to add a case, never to make a test pass.
import { deepStrictEqual } from 'node:assert'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { STRICT } from '../../support/backends.js'
import { buildRelease } from '../release.js'
import {
  BAN_CASES,
  FRACTIONAL_CASE,
  FUNCTION_GRANT_CASE,
  getCapacities,
  KEY,
  QUOTA_CASES,
  RULE_CASES,
  SHADOW_CASE,
  SLOT_CASES,
} from './cases.js'
import { storages } from './storages.js'

/** Longer than the shortest ban. */
const BAN_WAIT_MS = 300

async function captureFixture(library, storage, client) {
  await using stack = new AsyncDisposableStack()
  const store = storage.store(library, client, STRICT)
  const adoptClosable = (closable) => stack.adopt(closable, () => closable.close())
  const openLimiter = (options) => adoptClosable(library.createLimiter({ ...options, store }))
  const usage = {}
  const rules = {}

  for (const { options, cost, settledCost } of [...QUOTA_CASES, FRACTIONAL_CASE]) {
    const limiter = openLimiter(options)
    const decision = await limiter.take(KEY, cost)
    if (settledCost !== undefined) await decision.settle(settledCost)
    usage[options.name] = await limiter.usage(KEY)
  }

  for (const { options, banCount, strikeCount } of Object.values(BAN_CASES)) {
    const limiter = openLimiter(options)
    await limiter.take(KEY)
    for (let index = 0; index < banCount; index++) {
      await limiter.take(KEY)
      deepStrictEqual((await limiter.take(KEY)).limits[0].banned, true)
      await sleep(BAN_WAIT_MS)
    }
    for (let index = 0; index < strikeCount; index++) await limiter.take(KEY)
  }

  for (const { options, rules: calls, liftedIndex, capacities = {} } of [
    ...RULE_CASES,
    FUNCTION_GRANT_CASE,
    SHADOW_CASE,
  ]) {
    const limiter = openLimiter(options)
    const admin = adoptClosable(library.createAdmin(limiter))
    const createdRules = []
    for (const [method, ...args] of calls) createdRules.push(await admin[method](...args))
    if (liftedIndex !== undefined) await admin.lift(createdRules[liftedIndex].id)
    deepStrictEqual(await getCapacities(limiter, Object.keys(capacities)), capacities)
    // The first call waits for the write of a grant's period.
    await admin.overrides()
    rules[options.name] = await admin.overrides()
  }

  for (const { options, acquiredCount, releasedCount } of SLOT_CASES) {
    const limiter = openLimiter(options)
    for (let index = 0; index < acquiredCount; index++) {
      const decision = stack.use(await limiter.take(KEY))
      if (index < releasedCount) await decision.release()
    }
  }

  return { capturedAt: new Date(), stored: await storage.dump(client), usage, rules }
}

const release = await buildRelease('0.2.0')
const library = await import(release.url)
release.remove()
for (const storage of storages) {
  const server = await storage.start()
  const client = storage.connect(server.port)
  const fixture = await captureFixture(library, storage, client)
  writeFileSync(join(import.meta.dirname, 'fixtures', storage.file), `${JSON.stringify(fixture, null, 2)}\n`)
  await storage.disconnect(client)
  await server.stop()
}
