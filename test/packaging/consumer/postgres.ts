import { randomUUID } from 'node:crypto'
import { createServer } from 'node:http'
import { createLimiter } from '@spillway/core'
import { postgresSchema, postgresStore } from '@spillway/postgres'
import { type Client, Pool, type PoolConfig } from 'pg'

export function build() {
  const pool = new Pool(JSON.parse(process.env.POSTGRES_CONNECTION!) as PoolConfig)
  // Under 'deny', only PostgreSQL can allow the first request.
  const store = postgresStore({ pool, timeout: '30s', onError: 'deny' })
  const limiter = createLimiter({ name: randomUUID(), rate: '1/h', store })
  return createServer(async (_request, response) => {
    response.writeHead((await limiter.take('everyone')).allowed ? 200 : 429).end()
  }).on('close', () => void pool.end())
}

export const migration: string = postgresSchema('app.limits')

// @ts-expect-error One client is no pool.
export const misconfigured = (client: Client) => postgresStore({ pool: client })
