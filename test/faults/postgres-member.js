// One process of a fleet on PostgreSQL. It makes the takes that its one message asks for, and reports on them.
import { once } from 'node:events'
import { createLimiter } from '@spillway/core'
import { postgresStore } from '@spillway/postgres'
import pg from 'pg'

const pool = new pg.Pool(JSON.parse(process.argv[2]))
await pool.query('SELECT 1')
process.send('ready')

const [{ table, limit, keys, count, inFlight, lease }] = await once(process, 'message')
const store = postgresStore({ pool, table, timeout: '1min', onError: 'deny', lease })
const limiter = createLimiter({ ...limit, name: 'fleet', store })
const report = { allowed: 0, errors: [] }
limiter.on('storeError', (error) => void report.errors.push(String(error.cause ?? error)))

let taken = 0
async function takeInTurn() {
  while (taken < count) if ((await limiter.take(keys[taken++ % keys.length])).allowed) report.allowed++
}
await Promise.all(Array.from({ length: inFlight }, takeInTurn))
await limiter.close()
await pool.end()
process.send(report, () => process.disconnect())
