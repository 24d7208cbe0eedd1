import pg from 'pg'
import { afterAll, beforeAll, onTestFinished } from 'vitest'
import { startPostgres } from './server.js'

/** A server for all the tests of a file. Returns a function that gives it. */
export function filePostgres() {
  let server
  beforeAll(async () => void (server = await startPostgres()), 60_000)
  afterAll(() => server?.stop())
  return () => server
}

/** A pool on its default settings. It is ended with the test, which fails if a connection never comes back. */
export function poolOn({ connection }, options = {}) {
  const pool = new pg.Pool({ ...connection, ...options }).on('error', () => {})
  onTestFinished(() => pool.end())
  return pool
}
