import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { rateLimit } from '@spillway/express'
import express from 'express'
import { expect, it, onTestFinished } from 'vitest'
import { crawl } from '../../examples/recipes/src/crawler.js'

async function serveSite(limit, pages) {
  const asked = []
  const limiter = rateLimit(limit)
  const app = express().use(limiter)
  app.get('/old', (_request, response) => response.redirect('/b'))
  app.use(({ path }, response) => {
    asked.push(path)
    if (path in pages) response.send(pages[path].map((link) => `<a href="${link}">link</a>`).join(''))
    else response.sendStatus(404)
  })
  const server = app.listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return { url: `http://127.0.0.1:${server.address().port}`, asked }
}

it('crawls each page of a rate-limited site once, and no other site', async () => {
  const other = await serveSite({}, { '/': [] })
  const pages = { '/': ['/a', '/a#top', '/old', other.url], '/a': ['/', 'gone', 'http://['], '/b': ['/a'] }
  const { url, asked } = await serveSite({ rate: '3/s' }, pages)

  const statuses = await crawl(url, { rate: '50/s' })

  const byPath = Object.fromEntries([...statuses].map(([page, status]) => [page.slice(url.length), status]))
  expect(byPath).toEqual({ '/': 200, '/a': 200, '/old': 302, '/b': 200, '/gone': 404 })
  expect(asked.toSorted()).toEqual(['/', '/a', '/b', '/gone'])
  expect(other.asked).toEqual([])
})

it('prints each status from the command line', async () => {
  const { url } = await serveSite({}, { '/': [] })
  const script = join(import.meta.dirname, '../../examples/recipes/dist/crawl.js')
  const { stdout } = await promisify(execFile)(process.execPath, [script, url])
  expect(stdout).toBe(`200 ${url}/\n`)
})

it('stops at maxPages', async () => {
  const { url, asked } = await serveSite({}, { '/': ['/a', '/b', '/c'] })
  await crawl(url, { rate: '50/s', maxPages: 2 })
  expect(asked).toEqual(['/', '/a'])
})
