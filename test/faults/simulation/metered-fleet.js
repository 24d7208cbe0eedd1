// Runs a fleet with a quota and a concurrency cap through seeded traffic and faults, on fake time.
import { createLimiter } from '@spillway/core'
import { sharedStore } from '@spillway/core/driver'
import { vi } from 'vitest'
import { seeded } from '../../soak/random.js'
import { Connection, Server } from './network.js'

const PROCESS_COUNT = 4
const TRAFFIC_MS = 12_000
const MEAN_GAP_MS = 25
const FAULT_COUNT = 8
const MAX_FAULT_MS = 2000
const MAX_WORK_MS = 400
const ROUND_TRIPS_MS = [2, 4, 20]
/** For which the store has to be reachable before a released slot counts as overdue. */
const RELEASE_DEADLINE_MS = 1000

export const ESTIMATED_COST = 40
export const KEYS = Array.from({ length: 8 }, (_, index) => `key${index}`)

const LIMITS = [
  { name: 'monthly', rate: '6000/month' },
  { name: 'slots', concurrent: 6 },
]

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

function startProcess(server, roundTripMs, storeOptions) {
  const connection = new Connection(server, roundTripMs)
  const limiter = createLimiter({ name: 'api', limits: LIMITS, store: sharedStore(connection, storeOptions) })
  const errors = []
  limiter.on('storeError', (error) => void errors.push(error))
  return { connection, limiter, errors, isKilled: false, lastCaughtUpAt: Date.now() }
}

/**
 * `faults` lists the kinds that may occur. Returns each request, the usage of each key at the end, and `slotSamples`:
 * the slots that the server counted for a key at some moment, beside the requests that could account for one.
 */
export async function simulateMeteredFleet({ seed, faults, storeOptions = {} }) {
  const { chance, pick, ...random } = seeded(seed)
  const between = (low, high) => Math.floor(random.between(low, high))
  const server = new Server()
  const processes = []
  const start = () => processes[processes.push(startProcess(server, pick(ROUND_TRIPS_MS), storeOptions)) - 1]
  const running = Array.from({ length: PROCESS_COUNT }, start)
  const requests = []

  let restoringSince = -Infinity
  const hasReturned = ({ connection }) => connection.heardAt > restoringSince + RELEASE_DEADLINE_MS
  server.isRestoring = () => restoringSince > -Infinity && !running.every(hasReturned)

  const onSome = (inject) => (ms) => {
    for (const index of chance(0.5) ? running.keys() : [between(0, PROCESS_COUNT)]) inject(index, ms)
  }
  const injectors = {
    stall: onSome((index, ms) => running[index].connection.stall(ms)),
    refusal: onSome((index, ms) => running[index].connection.refuse(ms)),
    'lost replies': onSome((index, ms) => running[index].connection.loseReplies(ms)),
    resends: onSome((index, ms) => running[index].connection.resendRequests(ms)),
    kill() {
      const index = between(0, PROCESS_COUNT)
      running[index].connection.end()
      running[index].isKilled = true
      running[index] = start()
    },
    rollback(ms) {
      const rollBack = server.createSnapshot()
      setTimeout(() => {
        // One at a time: a process can restore only what it saw before the latest rollback.
        if (server.isRestoring() || Date.now() - ms < restoringSince) return
        rollBack()
        restoringSince = Date.now()
        for (const { connection } of running) connection.refuse(50)
      }, ms)
    },
  }
  for (let count = 0; count < FAULT_COUNT; count++)
    setTimeout(injectors[faults[count % faults.length]], between(500, TRAFFIC_MS), between(100, MAX_FAULT_MS))

  async function serve(process, key, cost, workMs) {
    const request = { process, key, cost, startedAt: Date.now(), endedAt: Infinity, isAdmitted: false }
    requests.push(request)
    const decision = await process.limiter.take(key, ESTIMATED_COST)
    request.isAdmitted = decision.allowed
    if (decision.allowed) {
      await sleep(workMs)
      await Promise.all([decision.settle(cost, 'monthly'), decision.release()])
    }
    request.endedAt = Date.now()
    const { storeDown, pendingWrites } = process.limiter.stats()
    if (!storeDown && pendingWrites === 0) process.lastCaughtUpAt = Date.now()
  }
  const trafficEndsAt = Date.now() + TRAFFIC_MS
  function sendRequest() {
    const key = KEYS[Math.floor(random.between(0, 1) ** 2 * KEYS.length)]
    void serve(pick(running), key, between(0, 2 * ESTIMATED_COST), between(0, MAX_WORK_MS))
    if (Date.now() < trafficEndsAt) setTimeout(sendRequest, between(0, 2 * MEAN_GAP_MS))
  }
  sendRequest()

  // Without receipts, the observer restores nothing itself.
  const observer = startProcess(server, 0, {})
  observer.connection.supportsReceipts = false
  const slotSamples = []
  for (let elapsedMs = 0; elapsedMs < TRAFFIC_MS + 3 * MAX_FAULT_MS; elapsedMs += 250) {
    await vi.advanceTimersByTimeAsync(250)
    const key = pick(KEYS)
    const [, slots] = await observer.limiter.usage(key).catch(() => [])
    const cutoff = Date.now() - RELEASE_DEADLINE_MS
    // A process that cannot reach the store can neither release a slot nor restore a release that was rolled back.
    const mayHoldSlot = ({ process, endedAt }) => Math.max(endedAt, process.connection.faultyUntil) > cutoff
    const holderCount = requests.filter((each) => each.key === key && mayHoldSlot(each)).length
    if (slots) slotSamples.push({ key, used: slots.used, holderCount })
  }

  const usage = new Map(await Promise.all(KEYS.map(async (key) => [key, await observer.limiter.usage(key)])))
  const pendingWrites = running.map(({ limiter }) => limiter.stats().pendingWrites)
  return { processes, requests, usage, slotSamples, pendingWrites, uncertainTerms: server.uncertainTerms }
}
