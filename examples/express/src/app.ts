import { createAdmin, dashboard } from '@spillway/admin'
import { rateLimit } from '@spillway/express'
import express, { type Request } from 'express'
import { books } from './books.js'
import { demo } from './demo.js'
import { limiters, overTheLimit } from './over-the-limit.js'
import { Reports } from './reports.js'

export const app = express()

// Each client address may burst 5 requests, and then earns one every 6 seconds.
const limit = rateLimit({ rate: '10/min', capacity: 5 })

// This server listens on loopback alone. A real one would ask who has signed in.
const authorize = (req: Request): boolean => ['127.0.0.1', 'localhost'].includes(req.hostname)
const admins = [limit, ...Object.values(limiters)].map((each) => createAdmin(each))

// These come first, so the app-wide limit does not count them.
app.use('/limits', dashboard(admins, { authorize, readOnly: false }))
app.use('/demo', demo)
app.use(overTheLimit)

app.use(limit)

app.get('/', (req, res) => {
  res.json({ message: 'Hello from Express', remaining: req.rateLimit.remaining })
})

// An export is expensive, so all clients together get two a minute, on top of their own limit.
const exportLimit = rateLimit({ name: 'export', key: 'global', rate: '2/min', status: 503 })

app.get('/books.csv', exportLimit, (_req, res) => {
  res.type('csv').send(books.map(({ id, title }) => `${id},${title}\n`).join(''))
})

const reports = new Reports()

app.get('/reports', reports.all.bind(reports))
app.get('/reports/latest', reports.latest.bind(reports))
app.get('/reports/count', reports.count.bind(reports))
