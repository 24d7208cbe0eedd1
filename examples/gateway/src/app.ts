import { createAdmin, dashboard } from '@spillway/admin'
import { rateLimit } from '@spillway/express'
import { type RedisClient, redisStore } from '@spillway/redis'
import express, { type Express, type Request } from 'express'
import { accountOf, authenticate } from './accounts.js'

export function createApp(client: RedisClient, processCount: number): Express {
  // A request pays all three limits or none. They are small so that curl can reach them.
  const limit = rateLimit({
    name: 'gateway',
    // While Redis is away, each process allows its share of every limit.
    store: redisStore({ client, localShare: 1 / processCount }),
    limits: [
      { name: 'user', key: (req) => accountOf(req)?.user, rate: '6/h' },
      { name: 'tenant', key: (req) => accountOf(req)?.tenant, rate: '9/h' },
      { name: 'service', key: 'global', rate: '12/h', status: 503, headers: false },
    ],
  })
  limit.on('storeError', (error) => console.error(error.message))
  limit.on('storeRecovered', () => console.error('Redis is back.'))

  const app = express()

  app.get('/health', (_req, res) => {
    res.json({ pid: process.pid, storeDown: limit.stats().storeDown })
  })

  // A block made through one process reaches the others within a second.
  // This server listens on loopback alone. A real one would ask who has signed in.
  const authorize = (req: Request): boolean => ['127.0.0.1', 'localhost'].includes(req.hostname)
  app.use('/limits', dashboard([createAdmin(limit)], { authorize, readOnly: false }))

  app.use(authenticate, limit)

  app.get('/', (req, res) => {
    res.json({ pid: process.pid, remaining: req.rateLimit.remaining })
  })

  return app
}
