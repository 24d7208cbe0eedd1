// Load shedding: the limit shrinks while the event loop lags, and browsing is refused before checkout is.
import { rateLimit, underLoad } from '@spillway/express'
import express, { type Express } from 'express'

export function loadSheddingApp(rate = '200/s', scale = underLoad()): Express {
  const app = express()

  app.use(
    rateLimit({
      name: 'service',
      key: 'global',
      rate,
      scale,
      reserve: 0.2,
      // The server chooses the priority. A header would let every client claim the reserve.
      priority: (req) => (req.method === 'POST' && req.path === '/checkout' ? 1 : 0),
      status: 503,
    }),
  )

  app.get('/catalogue', (_req, res) => {
    res.json(['Moby-Dick', 'Middlemarch'])
  })

  app.post('/checkout', (_req, res) => {
    res.sendStatus(201)
  })

  return app
}
