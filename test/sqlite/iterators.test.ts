import { setTimeout as sleep } from 'node:timers/promises'
import { createLimiter } from '@spillway/core'
import { sqliteStore } from '@spillway/sqlite'
import { expect, it, onTestFinished, vi } from 'vitest'
import { STRICT } from '../support/backends.js'
import { libraries } from './libraries.js'

function createFixture(library, storeOptions) {
  const database = libraries[library](':memory:')
  database.exec('CREATE TABLE users (id INTEGER); INSERT INTO users VALUES (1), (2), (3)')
  const store = sqliteStore({ database, ...storeOptions })
  const limiter = createLimiter({ name: 'api', rate: '5/day', store })
  const errors = []
  limiter.on('storeError', ({ message }) => errors.push(message))
  onTestFinished(() => limiter.close())
  const openIterator = () => {
    const iterator = database.prepare('SELECT id FROM users').iterate()
    iterator.next()
    return iterator
  }
  return { limiter, errors, openIterator }
}

it.each(Object.keys(libraries))(
  'decides without an outage around an open iterator of %s',
  async (library) => {
    const { limiter, errors, openIterator } = createFixture(library, STRICT)
    // The first decision also creates the table.
    for (const remaining of [4, 3]) {
      const iterator = openIterator()
      const decision = limiter.take('k')
      await sleep(20)
      expect([...iterator].map(({ id }) => id)).toEqual([2, 3])
      expect(await decision).toMatchObject({ allowed: true, remaining })
    }
    expect(errors).toEqual([])
  },
)

it('names an iterator that outlasts the timeout, and recovers when it closes', async () => {
  const { limiter, errors, openIterator } = createFixture('better-sqlite3', { timeout: 50, onError: 'deny' })
  const iterator = openIterator()
  expect((await limiter.take('k')).allowed).toBe(false)
  expect(errors).toEqual([expect.stringContaining('iterate()')])
  // Past the batch's deadline, after which it cannot be applied.
  await sleep(200)
  iterator.return()
  await vi.waitUntil(() => !limiter.stats().storeDown, { timeout: 15_000 })
  expect((await limiter.take('k')).remaining).toBe(4)
})
