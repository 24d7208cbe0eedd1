// One process of a fleet. For each message `{ count, inFlight }` it makes so many takes, and replies with the number allowed.
import { createLimiter } from '@spillway/core'
import { redisStore } from '@spillway/redis'

const { library, port, limit, lease, skewMs = 0 } = JSON.parse(process.argv[2])
const host = '127.0.0.1'

const trueNow = Date.now
Date.now = () => trueNow() + skewMs

const client =
  library === 'ioredis'
    ? new (await import('ioredis')).Redis({ host, port })
    : await (await import('redis')).createClient({ socket: { host, port } }).connect()
const limiter = createLimiter({
  ...limit,
  store: redisStore({ client, timeout: '1min', onError: 'deny', lease }),
})

process.on('message', async ({ count, inFlight }) => {
  let allowed = 0
  async function takeInTurn() {
    while (count-- > 0) if ((await limiter.take('everybody')).allowed) allowed++
  }
  await Promise.all(Array.from({ length: inFlight }, takeInTurn))
  process.send(allowed)
})

// The last take finds the client closed, so the limiter is closed in an outage, while it is probing.
process.once('disconnect', async () => {
  await client.quit()
  limiter.on('storeError', () => {})
  await limiter.take('nobody')
  await limiter.close()
})
process.send('ready')
