// A CPU-bound route is offered three times what it can serve, a tenth of that at high priority.
// Every figure covers the whole run, from the sudden start of the load to the last response.
import assert from 'node:assert/strict'
import { once } from 'node:events'
import { connect } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { compare } from '../harness/compare.js'
import { format, mapValues, median, printTable, printTarget } from '../harness/report.js'

export const defaultRounds = 1

const host = '127.0.0.1'
const workMs = 5
const nominalCapacity = 1000 / workMs
const offeredPerSecond = 3 * nominalCapacity
const seconds = 5
const connections = 200
/** The reserve has to hold the high-priority share of the backlog that builds up before the scale has fallen. */
const limit = { rate: `${10 * nominalCapacity}/s`, reserve: 0.5 }
const unlimited = 'no limiter'

async function prepareServer(name) {
  const { default: express } = await import('express')
  const { rateLimit, underLoad } = await import('@spillway/express')
  const priority = (request) => Number(request.headers['x-priority'])

  return async () => {
    const app = express()
    if (name !== unlimited) app.use(rateLimit({ ...limit, key: 'global', scale: underLoad(), priority }))
    app.get('/', (_request, response) => {
      const doneAt = performance.now() + workMs
      while (performance.now() < doneAt);
      response.end()
    })
    const server = app.listen(0, host)
    server.keepAliveTimeout = 0
    await once(server, 'listening')
    const spec = { port: server.address().port }
    const { load } = await compare({ suite: import.meta.url, names: ['load'], spec, rounds: 1 })
    server.close()
    return load[0]
  }
}

/** Returns a function that sends a request, without waiting for earlier ones, and resolves with its status. */
async function openConnection(port) {
  const socket = connect({ host, port, noDelay: true }).setEncoding('latin1')
  await once(socket, 'connect')
  const waiting = []
  let unread = ''
  socket.on('data', (text) => {
    const heads = (unread + text).split('\r\n\r\n')
    unread = heads.pop()
    for (const head of heads) waiting.shift()(Number(/HTTP\/1\.1 (\d+)/.exec(head)[1]))
  })
  return (priority) => {
    socket.write(`GET / HTTP/1.1\r\nHost: ${host}\r\nX-Priority: ${priority}\r\n\r\n`)
    return new Promise((resolve) => waiting.push(resolve))
  }
}

/** Open loop: requests go out on schedule whatever the server does, and latency counts from when each was due. */
async function offerLoad(port) {
  const senders = await Promise.all(Array.from({ length: connections }, () => openConnection(port)))
  const pending = []
  const start = performance.now()
  for (let index = 0; index < offeredPerSecond * seconds; index++) {
    const dueAt = start + (index * 1000) / offeredPerSecond
    while (performance.now() < dueAt) await sleep(1)
    const priority = index % 10 === 0 ? 1 : 0
    const sent = senders[index % connections](priority)
    pending.push(sent.then((status) => ({ priority, status, ms: performance.now() - dueAt })))
  }
  return summarise(await Promise.all(pending), (performance.now() - start) / 1000)
}

function summarise(responses, elapsedSeconds) {
  for (const { status } of responses) assert(status === 200 || status === 429, `A response was a ${status}.`)
  const served = responses.filter(({ status }) => status === 200)
  const latencies = served.map(({ ms }) => ms).sort((a, b) => a - b)
  const countHigh = (some) => some.filter(({ priority }) => priority > 0).length
  return {
    highServed: (100 * countHigh(served)) / countHigh(responses),
    goodput: served.length / elapsedSeconds,
    p50: median(latencies),
    p99: latencies[Math.ceil(latencies.length * 0.99) - 1],
  }
}

export const prepare = ({ name, port }) => (port ? () => offerLoad(port) : prepareServer(name))

export async function run({ rounds }) {
  const results = await compare({ suite: import.meta.url, names: ['spillway', unlimited], rounds })
  const medians = mapValues(results, (all) =>
    Object.fromEntries(
      Object.keys(all[0]).map((figure) => [figure, median(all.map((round) => round[figure]))]),
    ),
  )
  printTable(
    `${offeredPerSecond}/s for ${seconds} s at a ${workMs} ms route; limit ${limit.rate}, reserve ${limit.reserve}`,
    [
      ['', '% of high priority served', 'served a second', 'p50 ms, served', 'p99 ms, served'],
      ...Object.entries(medians).map(([name, figures]) => [
        name,
        ...Object.values(figures).map((figure) => format(figure, 1)),
      ]),
    ],
  )
  // Without a limiter the route is never idle, so what it serves a second is its capacity.
  const { spillway, [unlimited]: baseline } = medians
  printTarget('high priority served', spillway.highServed, { atLeast: 99, unit: '%' })
  printTarget('p99 lower than with no limiter', baseline.p99 / spillway.p99, { atLeast: 5 })
  printTarget('goodput, of capacity', (100 * spillway.goodput) / baseline.goodput, { atLeast: 70, unit: '%' })
}
