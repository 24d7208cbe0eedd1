// Fifty clients, each with a fetch of its own, share one limit on a Spillway server. Each sends its
// requests one after another. The contenders run side by side, each against a server of its own.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { setTimeout as sleep } from 'node:timers/promises'
import { rateLimit } from '@spillway/express'
import { limitedFetch } from '@spillway/traffic'
import express from 'express'
import { format, mapValues, median, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 1

const clients = 50
const requestsEach = 6
const limit = { rate: '40/s', key: 'global' }
const tries = 20

/** Exponential backoff with jitter, on the same curve as limitedFetch's own, that reads no header. */
const plainRetry = (backoffMs) => async (url) => {
  for (let tried = 1; ; tried++) {
    const response = await fetch(url)
    if (response.status !== 429 || tried === tries) return response
    await response.body.cancel()
    await sleep((backoffMs * 2 ** (tried - 1) * (1 + Math.random())) / 2)
  }
}

const contenders = {
  spillway: () => limitedFetch({ tries }),
  'plain, from 100 ms': () => plainRetry(100),
  'plain, from 1 s': () => plainRetry(1000),
}

async function measure(createFetch) {
  let received = 0
  const app = express()
  app.use(rateLimit(limit)).get('/', (_request, response) => response.end())
  const server = app.listen(0, '127.0.0.1').on('request', () => received++)
  await once(server, 'listening')
  const url = `http://127.0.0.1:${server.address().port}/`

  async function client() {
    const send = createFetch()
    for (let sent = 0; sent < requestsEach; sent++) {
      const response = await send(url)
      await response.arrayBuffer()
      assert.equal(response.status, 200, 'A client gave up.')
    }
  }
  const start = performance.now()
  try {
    await Promise.all(Array.from({ length: clients }, client))
  } finally {
    server.close().closeAllConnections()
  }
  return { refusals: received - clients * requestsEach, seconds: (performance.now() - start) / 1000 }
}

export async function run({ rounds }) {
  const results = mapValues(contenders, () => [])
  for (let round = 0; round < rounds; round++) {
    await Promise.all(
      Object.entries(contenders).map(async ([name, create]) => results[name].push(await measure(create))),
    )
  }
  const medianOf = (name, figure) => median(results[name].map((result) => result[figure]))
  const names = Object.keys(contenders)
  printTable(
    `${clients} clients, ${requestsEach} requests each, ${limit.rate} in all: every client finished`,
    [
      ['', '429s', 'seconds'],
      ...names.map((name) => [
        name,
        format(medianOf(name, 'refusals')),
        format(medianOf(name, 'seconds'), 1),
      ]),
    ],
  )
  for (const name of names.slice(1)) {
    const ratio = medianOf('spillway', 'refusals') / medianOf(name, 'refusals')
    printTarget(`429s against ${name}`, ratio, { atMost: 0.5 })
  }
}
