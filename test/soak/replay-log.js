// `node test/soak/replay-log.js <access.log> [redis|postgres|sqlite ...]` replays a log in the Common Log Format through
// four processes while their store fails repeatedly. It exits with 1 unless every client's usage equals the sum of its
// settled costs, and no slot is held. It uses the built packages.
import { fork } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { postgres, redis, sqlite, STRICT } from '../support/backends.js'
import * as library from '../support/full-library.js'
import { startRelay } from '../support/relay-server.js'
import { seeded } from './random.js'

const BACKENDS = { redis, postgres, sqlite }
const WORKER_COUNT = 4
const DURATION_MS = 18_000
const SEED = 1
/** The time within which a released slot must be free once the store is reachable. */
const RELEASE_TIMEOUT_MS = 1000
const LOG_LINE = /^(\S+) \S+ \S+ \[[^\]]+\] ".*?" \d{3} (\d+|-)/

/** A request costs one token for each started kilobyte of its response. */
function readRequests(path) {
  const lines = readFileSync(path, 'utf8').trimEnd().split('\n')
  return lines.map((line, index) => {
    const [, client, byteCount] = LOG_LINE.exec(line) ?? []
    if (client === undefined) throw new Error(`Line ${index + 1} of ${path} is not in the Common Log Format.`)
    return {
      client,
      cost: Math.ceil((Number(byteCount) || 0) / 1000),
      dueMs: (index / lines.length) * DURATION_MS,
    }
  })
}

/** The anchor is a day ago, so that no period ends during the run. */
const createLimiterOptions = () => ({
  name: 'replay',
  limits: [
    { name: 'monthly', rate: '5000/month', anchor: Date.now() - 86_400_000 },
    { name: 'service', key: 'global', concurrent: 64 },
  ],
})

/** Alternates stalls and connection resets for `DURATION_MS`. SQLite has no `relay`, and only stalls. */
async function injectFaults(server, relay) {
  const random = seeded(SEED)
  const counts = { stalls: 0, resets: 0 }
  const endTime = performance.now() + DURATION_MS
  while (performance.now() < endTime) {
    await sleep(random.between(200, 600))
    if (relay === undefined || counts.stalls * 2 <= counts.resets) {
      await (relay ? server.freeze() : server.lock())
      await sleep(random.between(100, 800))
      await (relay ? server.thaw() : server.unlock())
      counts.stalls++
    } else {
      // The server runs the requests in flight, and their replies are lost.
      relay.holdReplies()
      await sleep(random.between(20, 100))
      relay.cut()
      relay.resume()
      counts.resets++
    }
  }
  return counts
}

/** Returns a function that sends the worker a command, and resolves with its reply. */
async function startWorker(settings, stack) {
  const child = fork(join(import.meta.dirname, 'replay-worker.js'), [JSON.stringify(settings)])
  stack.defer(() => void child.kill())
  const exited = once(child, 'exit').then(([code]) =>
    Promise.reject(new Error(`A worker exited with code ${code}.`)),
  )
  const receiveReply = async () => (await Promise.race([once(child, 'message'), exited]))[0]
  await receiveReply()
  return (command, ...args) => (child.send({ command, args }), receiveReply())
}

async function replayRequests(backend, requests) {
  await using stack = new AsyncDisposableStack()
  const adoptServer = (started) => stack.adopt(started, () => started.stop())
  const server = adoptServer(await backend.start())
  const relay = backend === sqlite ? undefined : adoptServer(await startRelay(server.port))
  const options = createLimiterOptions()
  const settings = { backend: backend.name, port: (relay ?? server).port, options }
  const workers = await Promise.all(Array.from({ length: WORKER_COUNT }, () => startWorker(settings, stack)))
  const client = stack.adopt(backend.connect(server.port), backend.disconnect)
  const observer = library.createLimiter({ ...options, store: backend.store(library, client, STRICT) })
  stack.defer(() => observer.close())

  const [faultCounts, ...settledLists] = await Promise.all([
    injectFaults(server, relay),
    ...workers.map((run, workerIndex) =>
      run(
        'replay',
        requests.filter((_, index) => index % WORKER_COUNT === workerIndex),
      ),
    ),
  ])
  await Promise.all(workers.map((run) => run('waitForConnection')))
  await sleep(RELEASE_TIMEOUT_MS)
  // Before the workers close, which would release their slots.
  const [, { used: slotsHeld }] = await observer.usage('observer')
  const reports = await Promise.all(workers.map((run) => run('close')))

  const settledRequests = settledLists.flat()
  const settledSums = new Map(requests.map((request) => [request.client, 0]))
  for (const request of settledRequests)
    settledSums.set(request.client, settledSums.get(request.client) + request.cost)
  const differences = []
  for (const [key, settledSum] of settledSums) {
    const [{ used }] = await observer.usage(key)
    if (used !== settledSum) differences.push({ key, used, settledSum })
  }
  const sumReports = (field) => reports.reduce((sum, report) => sum + report[field], 0)
  const figures = {
    requests: requests.length,
    admitted: settledRequests.length,
    ...faultCounts,
    outages: sumReports('outageCount'),
    lostWrites: sumReports('lostWriteCount'),
    clients: settledSums.size,
    differingClients: differences.length,
    slotsHeld,
  }
  return { figures, differences }
}

const [logPath, ...storeNames] = process.argv.slice(2)
if (logPath === undefined || !storeNames.every((name) => Object.hasOwn(BACKENDS, name))) {
  console.error('Usage: node test/soak/replay-log.js <access.log> [redis|postgres|sqlite ...]')
  process.exit(2)
}
const requests = readRequests(logPath)
const table = {}
for (const name of storeNames.length > 0 ? storeNames : Object.keys(BACKENDS)) {
  const backend = BACKENDS[name]
  const { figures, differences } = await replayRequests(backend, requests)
  table[backend.name] = figures
  for (const { key, used, settledSum } of differences.slice(0, 5))
    console.error(`${backend.name}: usage() of ${key} is ${used}; its settled costs sum to ${settledSum}.`)
  if (figures.differingClients + figures.slotsHeld + figures.lostWrites > 0) process.exitCode = 1
}
console.table(table)
