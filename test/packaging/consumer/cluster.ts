import cluster from 'node:cluster'
import { createServer } from 'node:http'
import { clusterStore, serveClusterStore } from '@spillway/cluster'
import { createLimiter, type Decision } from '@spillway/core'

// Under 'deny', only the primary can allow the first request.
const WORKER = `
  const store = require('@spillway/cluster').clusterStore({ timeout: '30s', onError: 'deny' })
  const limiter = require('@spillway/core').createLimiter({ name: 'api', rate: '1/h', store })
  limiter.take('everyone').then(({ allowed }) => process.exit(allowed ? 0 : 29))
`
const STATUSES: Record<number, number> = { 0: 200, 29: 429 }

/** A new worker decides each request. */
export function build() {
  const stop: () => void = serveClusterStore({ maxKeys: 100 })
  cluster.setupPrimary({ execArgv: ['-e', WORKER], exec: 'worker', args: [] })
  return createServer((_request, response) => {
    cluster.fork().on('exit', (code) => response.writeHead(STATUSES[code] ?? 500).end())
  }).on('close', stop)
}

export const promised = (): Promise<Decision> =>
  createLimiter({ name: 'api', store: clusterStore() }).take('alice')

// @ts-expect-error The primary holds the buckets, so it sets their number.
export const misconfigured = () => clusterStore({ maxKeys: 100 })
