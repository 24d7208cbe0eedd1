// A throttled download: each client has one allowance of bandwidth, however many files it fetches at once.
import { open } from 'node:fs/promises'
import { pipeline } from 'node:stream/promises'
import { createLimiter } from '@spillway/core'
import { throttleStream } from '@spillway/traffic'
import express, { type Express } from 'express'

export function downloadApp(path: string, rate = '64KiB/s'): Express {
  const app = express()
  const bandwidth = createLimiter({ name: 'download', key: 'ip', rate })

  app.get('/download', async (req, res) => {
    const file = await open(path)
    try {
      const { size } = await file.stat()
      res.attachment(path).set('Content-Length', String(size))
      // Node discards the body of a HEAD response, so it should cost no bandwidth.
      if (req.method === 'HEAD') return void res.end()
      await pipeline(file.createReadStream(), throttleStream(bandwidth, { key: req.ip }), res)
    } catch (error) {
      // A client that leaves is no fault, and the pipeline has given up its place in line.
      if ((error as NodeJS.ErrnoException).code !== 'ERR_STREAM_PREMATURE_CLOSE') throw error
    } finally {
      await file.close()
    }
  })

  return app
}
