// The page, and the readings that it draws. Mount it ahead of any limiter, so that watching costs nothing.
import { join } from 'node:path'
import { rateLimit } from '@spillway/express'
import express, { Router } from 'express'
import { bucket, limiters } from './over-the-limit.js'
import { trial } from './turns.js'

export const demo = Router()

demo.get('/buckets', async (req, res) => {
  const readings = Object.entries(limiters).map(async ([name, limiter]) => {
    const { remaining, resetMs } = await limiter.peek(req.ip ?? '')
    return { name, ...bucket, remaining, resetMs, waiting: limiter.stats().waiting }
  })
  res.set('Cache-Control', 'no-store').json(await Promise.all(readings))
})

demo.post('/turns', rateLimit({ name: 'trials', key: 'global', concurrent: 5 }), async (_req, res) => {
  const [inOrder, inTurns] = await Promise.all([trial(false), trial(true)])
  res.json({ inOrder, inTurns })
})

demo.use(express.static(join(import.meta.dirname, '../public')))
