// Three routes with buckets of the same size, and three answers to a request that finds its bucket empty.
import { cache, queue, rateLimit } from '@spillway/express'
import { type RequestHandler, Router } from 'express'
import { books } from './books.js'

export const bucket = { rate: { tokens: 1, per: 1000 }, capacity: 5 }

export const limiters = {
  books: rateLimit({ name: 'books', ...bucket }),
  // At most three wait. A browser opens six connections to a host, so the page has some left for its other requests.
  jobs: rateLimit({ name: 'jobs', ...bucket, onLimit: queue({ maxWait: '3s' }) }),
  news: rateLimit({ name: 'news', ...bucket, onLimit: cache({ maxAge: '5min' }) }),
}

export const overTheLimit = Router()

// Reject: a 429 that says when to come back.
overTheLimit.get('/books', limiters.books, (_req, res) => {
  res.json(books)
})

const noteArrival: RequestHandler = (_req, res, next) => {
  res.locals.arrivedAt = performance.now()
  next()
}

// Queue: the job starts when its token is due.
overTheLimit.post('/jobs', noteArrival, limiters.jobs, (_req, res) => {
  res.json({ waitedMs: Math.round(performance.now() - Number(res.locals.arrivedAt)) })
})

let edition = 0

// Cache: the client gets its own last edition again.
overTheLimit.get('/news', limiters.news, (_req, res) => {
  res.json({ edition: ++edition })
})
