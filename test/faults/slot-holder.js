// A process that holds slots on a real store. It prints a line as each piece of work begins and ends.
import { writeSync } from 'node:fs'
import { DatabaseSync } from 'node:sqlite'
import { setTimeout as sleep } from 'node:timers/promises'
import { sqliteStore } from '@spillway/sqlite'
import { backends, STRICT } from '../support/backends.js'
import * as library from '../support/library.js'

const { name, place, concurrent, workers, holdMs, rounds } = JSON.parse(process.argv[2])
const backend = backends.find((each) => each.name === name)
const client = backend?.connect(place)
const store =
  backend?.store(library, client, STRICT) ?? sqliteStore({ database: new DatabaseSync(place), ...STRICT })
const limiter = library.createLimiter({ name: 'exports', concurrent, store })
const note = (change) => writeSync(1, `${process.hrtime.bigint()} ${change}\n`)

async function work() {
  for (let round = 0; round < rounds; round++) {
    await using slot = await limiter.wait('k')
    if (slot.allowed) note(1)
    await sleep(holdMs)
    note(-1)
  }
}
await Promise.all(Array.from({ length: workers }, work))
await limiter.close()
await backend?.disconnect(client)
