// A process that takes from a quota. It prints a line for each take that was allowed.
import { writeSync } from 'node:fs'
import { createLimiter } from '@spillway/core'
import { sqliteStore } from '@spillway/sqlite'
import { libraries } from './libraries.js'

const { library, path, options, takes, inFlight } = JSON.parse(process.argv[2])
const store = sqliteStore({ database: libraries[library](path), timeout: '20s' })
const limiter = createLimiter({ ...options, store })
limiter.on('storeError', ({ message }) => writeSync(1, `${message}\n`))

let left = takes
async function takeAll() {
  while (left-- > 0) if ((await limiter.take('k')).allowed) writeSync(1, 'allowed\n')
}
await Promise.all(Array.from({ length: inFlight }, takeAll))
await limiter.close()
