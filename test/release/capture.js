// Made the fixtures: `node test/release/capture.js`. Run it again only to add a case, never to make a test pass.
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { STRICT } from '../support/backends.js'
import { CASES, standingOf } from './cases.js'
import { buildRelease } from './release.js'
import { storages } from './storages.js'

const YESTERDAY = -25 * 3600e6

async function capture(library, storage, client) {
  async function forEachCase(use) {
    const store = storage.store(library, client, STRICT)
    for (const each of CASES) {
      const limiter = library.createLimiter({ ...each.options, store })
      await use(limiter, each)
      await limiter.close()
    }
  }
  const take = (costs) =>
    forEachCase(async (limiter, each) => {
      for (const cost of each[costs]) await limiter.take(each.key, cost)
    })

  await take('spentYesterday')
  await storage.restore(client, await storage.dump(client), YESTERDAY)
  await take('spend')
  const seen = {}
  await forEachCase(async (limiter, { options, key }) => {
    const decision = await limiter.peek(key)
    seen[options.name] = { limits: standingOf(decision), resetMs: decision.resetMs }
  })
  return { capturedAt: new Date(), stored: await storage.dump(client), seen }
}

const release = await buildRelease('0.1.0')
const library = await import(release.url)
release.remove()
for (const storage of storages) {
  const server = await storage.start()
  const client = storage.connect(server.port)
  const fixture = await capture(library, storage, client)
  writeFileSync(join(import.meta.dirname, 'fixtures', storage.file), `${JSON.stringify(fixture, null, 2)}\n`)
  await storage.disconnect(client)
  await server.stop()
}
