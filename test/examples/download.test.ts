import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { downloadApp } from '../../examples/recipes/src/download.js'

const data = randomBytes(30_000)

async function serveFile(rate) {
  const directory = await mkdtemp(join(tmpdir(), 'spillway-download-'))
  onTestFinished(() => rm(directory, { recursive: true }))
  const path = join(directory, 'data.bin')
  await writeFile(path, data)
  const server = downloadApp(path, rate).listen(0, '127.0.0.1')
  onTestFinished(() => server.close().closeAllConnections())
  await once(server, 'listening')
  return `http://127.0.0.1:${server.address().port}/download`
}

it("holds a client's parallel downloads to one allowance", async () => {
  const url = await serveFile('10kB/100ms')
  const start = performance.now()
  const copies = await Promise.all([1, 2].map(async () => (await fetch(url)).arrayBuffer()))
  expect(copies.map((copy) => data.equals(Buffer.from(copy)))).toEqual([true, true])
  expect(performance.now() - start).toBeGreaterThanOrEqual(499)
})

it('answers HEAD after a client has left with its allowance spent', async () => {
  const url = await serveFile('1kB/day')
  await (await fetch(url)).body.cancel()
  const { headers } = await fetch(url, { method: 'HEAD' })
  expect(headers.get('content-length')).toBe('30000')
})
