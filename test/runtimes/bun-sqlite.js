// Takes two tokens from a limit of three in the bun:sqlite database at process.argv[2], and prints the result.
import { Database } from 'bun:sqlite'
import { createLimiter } from '@spillway/core'
import { sqliteStore } from '@spillway/sqlite'

const database = new Database(process.argv[2])
const store = sqliteStore({ database, timeout: '10s' })
const limiter = createLimiter({ name: 'test', rate: '3/day', store })
const errors = []
limiter.on('storeError', (error) => errors.push(error.message))
const decisions = [await limiter.take('key'), await limiter.take('key')]
await limiter.close()
database.close()
console.log(JSON.stringify({ allowed: decisions.map(({ allowed }) => allowed), errors }))
