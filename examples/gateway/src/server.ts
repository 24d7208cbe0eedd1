// REDIS_URL=redis://127.0.0.1:6379 npm start --prefix examples/gateway
import cluster from 'node:cluster'
import { once } from 'node:events'
import type { AddressInfo } from 'node:net'
import { Redis } from 'ioredis'
import { createApp } from './app.js'

const PROCESS_COUNT = 3
const { REDIS_URL, PORT = '3000' } = process.env

async function startWorkers(): Promise<void> {
  // Workers end with this process.
  cluster.on('exit', () => process.exit(1))
  // The first starts alone, so that a busy port is reported once.
  const [{ port }] = (await once(cluster.fork(), 'listening')) as [AddressInfo]
  await Promise.all(Array.from({ length: PROCESS_COUNT - 1 }, () => once(cluster.fork(), 'listening')))

  console.log(`${PROCESS_COUNT} processes are listening on http://127.0.0.1:${port}`)
  console.log('Six requests pass, whichever process gets them, and the seventh gets a 429:')
  console.log(`  curl -i -H "X-Api-Key: red-1" -H "Connection: close" "http://127.0.0.1:${port}/?n=[1-7]"`)
  console.log('Block a user or a tenant here, and all three refuse it:')
  console.log(`  http://127.0.0.1:${port}/limits`)
}

async function serve(redisUrl: string): Promise<void> {
  const client = new Redis(redisUrl, {
    lazyConnect: true,
    retryStrategy: (attempt) => Math.min(attempt * 50, 500),
    // After a failover, the old primary still answers, as a replica.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  })
  // The limiter reports an outage once; the client would at every attempt.
  client.on('error', () => undefined)
  // The gateway starts without Redis too, and the client keeps trying.
  await client.connect().catch(() => undefined)

  const app = createApp(client, PROCESS_COUNT)
  try {
    await once(app.listen(Number(PORT), '127.0.0.1'), 'listening')
  } catch (error) {
    console.error(
      `Cannot listen (${(error as Error).message}). Set PORT to another port, or to 0 for any free one.`,
    )
    process.exit(1)
  }
}

if (!REDIS_URL) {
  console.error('Set REDIS_URL, as in REDIS_URL=redis://127.0.0.1:6379')
  process.exitCode = 1
} else if (cluster.isPrimary) await startWorkers()
else await serve(REDIS_URL)
